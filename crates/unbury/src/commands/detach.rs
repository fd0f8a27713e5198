//! `unbury detach`.

use crate::status::Failure;
use crate::{itself, progress, terminal};
use engine::targets;
use std::process::ExitCode;

/// Stop tracking a process and give the memory back; names the recording
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury detach mariadbd")]
pub struct Arguments {
    /// A process id or a program's name
    target: String,
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let process = targets::require(&arguments.target)?;
    let progress = progress::shown();
    // Another recorder completes the file of one that was killed.
    itself::RECORDER.replace_if_killed(process.pid, &progress);
    if let Some(recording) = engine::detach(&process, &progress)? {
        terminal::announce(&recording);
    }
    Ok(ExitCode::SUCCESS)
}
