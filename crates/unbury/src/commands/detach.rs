//! `unbury detach`.

use crate::progress::Progress;
use crate::status::Failure;
use crate::{output, target};
use std::process::ExitCode;

/// Stop tracking a process and give the memory back
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury detach mariadbd")]
pub struct Arguments {
    /// A process id or a program's name
    target: String,
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let pid = target::require(&arguments.target)?.pid;
    if !Progress::default().during("detaching", || capture::detach(pid)).map_err(Failure::new)? {
        return Err(Failure::new(format!(
            "process {pid} is not tracked; `unbury list` shows those that are"
        )));
    }
    output::say(&format!("process {pid} is no longer tracked"));
    Ok(ExitCode::SUCCESS)
}
