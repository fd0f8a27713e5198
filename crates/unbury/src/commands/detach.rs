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
use std::time::Duration;

const WAIT_STEP: Duration = Duration::from_millis(10);

/// Stop tracking a process and give the memory back; names the recording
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

fn await_end(recorder: u32) {
    while !capture::matching(&recorder.to_string()).is_empty() {
        std::thread::sleep(WAIT_STEP);
    }
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let process = target::require(&arguments.target)?;
    let pid = process.pid;
    let progress = Progress::default();
    record::replace_if_killed(pid, &progress);
    // A recorder in the background has nobody to tell where its file is.
    let recorder = record::recorder_of(pid);
    let (file, needs_copy) = match recorder.as_ref().map(|(command, _)| command.as_str()) {
        Some("record") => {
            let file = capture::file_of(pid);
            let has_none = file.is_none();
            (file, has_none)
        }
        // It stands in for its program, so it completes its own file only when that ends.
        Some("launch") => (None, true),
        _ => (None, false),
    };
    let take = || {
        progress
            .during("taking the recording", || capture::snapshot(pid, false))
            .map_err(Failure::new)
    };
    let copy = if needs_copy { take() } else { Ok(None) };
    if !progress
        .during("detaching", || capture::detach(pid))
        .map_err(Failure::new)?
    {
        return Err(Failure::new(format!(
            "process {pid} is not tracked; `unbury list` shows those that are"
        )));
    }
    output::say(&format!("process {pid} is no longer tracked"));
    if let Some(recording) = copy? {
        save(recording, &process, &progress)?;
    }
    if let Some((file, (_, recorder))) = file.zip(recorder) {
        progress.during("saving the recording", || await_end(recorder));
        output::announce(record::from_here(&file));
    }
    Ok(ExitCode::SUCCESS)
}
