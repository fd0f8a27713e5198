//! `unbury detach`.

use super::record;
use crate::output::{self, Output};
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::target;
use capture::Running;
use recording::{Recording, Writer};
use std::process::ExitCode;

/// Stop tracking a process and give the memory back; saves what a background recorder has
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury detach mariadbd")]
pub struct Arguments {
    /// A process id or a program's name
    target: String,
}

fn save(recording: Recording, process: &Running, progress: &Progress) -> Result<(), Failure> {
    let file = Output::here_or_temporary(&record::usual_name(process))?;
    let path = Analyser::default().save(&mut Writer::from(recording), file, progress)?;
    output::announce(&path);
    Ok(())
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let process = target::require(&arguments.target)?;
    let pid = process.pid;
    let progress = Progress::default();
    // A recorder in the background has the only copy, and nobody to tell where it would put that.
    let take =
        || progress.during("taking the recording", || capture::snapshot(pid, false)).map_err(Failure::new);
    let recording = if record::is_in_background(pid) { take() } else { Ok(None) };
    if !progress.during("detaching", || capture::detach(pid)).map_err(Failure::new)? {
        return Err(Failure::new(format!(
            "process {pid} is not tracked; `unbury list` shows those that are"
        )));
    }
    output::say(&format!("process {pid} is no longer tracked"));
    if let Some(recording) = recording? {
        save(recording, &process, &progress)?;
    }
    Ok(ExitCode::SUCCESS)
}
