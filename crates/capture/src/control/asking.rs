//! The side of the unbury that asks.

use super::{Command, DONE};
use process::{AttachError, ChannelError, DetachError, Rate};
use recording::Recording;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

/// The longest error or path in an answer.
const MAX_TEXT: u64 = 4096;
/// How often to look whether a recorder that is stopped has gone on.
const STOPPED_STEP: Duration = Duration::from_millis(100);

/// Why a tracked process or its recorder did not do what was asked. Each text has the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The recorder cannot be asked.
    #[error(transparent)]
    Channel(#[from] ChannelError),
    /// It is there, and hung up.
    #[error(
        "the unbury that records process {pid} did not answer; \
         if it is another user's, ask as that user or as root"
    )]
    NoAnswer {
        /// The process that is recorded.
        pid: u32,
    },
    /// It could not do it, and sent this text.
    #[error("{0}")]
    Declined(String),
    /// What it sent is no recording.
    #[error("the recorder of process {pid} sent a bad answer: {source}")]
    BadAnswer {
        /// The process that is recorded.
        pid: u32,
        /// What is wrong with the answer.
        source: recording::file::Error,
    },
    /// The recorder has died, and the process cannot be entered to stop its agent.
    #[error(transparent)]
    Attach(#[from] AttachError),
    /// The recorder has died, and the agent could not be stopped.
    #[error(transparent)]
    Detach(#[from] DetachError),
}

/// The rest of the answer, or `None` if nothing is recording the process.
fn ask(pid: u32, command: Command) -> Result<Option<impl Read>, ControlError> {
    let Some(mut connection) = process::connect(pid)? else {
        return Ok(None);
    };
    let is_sent = connection.write_all(&command.bytes()).is_ok();
    if is_sent {
        process::await_answer(&connection, pid)?;
    }
    let mut status = [0];
    if !is_sent || connection.read_exact(&mut status).is_err() {
        // The recording may have ended while this waited its turn.
        return match process::recorder_of(pid) {
            None => Ok(None),
            Some(_) => Err(ControlError::NoAnswer { pid }),
        };
    }
    if status != [DONE] {
        let why = io::read_to_string(connection.take(MAX_TEXT)).unwrap_or_default();
        return Err(ControlError::Declined(why));
    }
    Ok(Some(BufReader::new(connection)))
}

/// The recording of a tracked process so far, after a scan if `scan` is set. `None` if nothing is
/// recording it.
pub fn snapshot(pid: u32, scan: bool) -> Result<Option<Recording>, ControlError> {
    let command = if scan {
        Command::Scan
    } else {
        Command::Snapshot
    };
    let Some(answer) = ask(pid, command)? else {
        return Ok(None);
    };
    match recording::file::read(answer) {
        Ok(recording) => Ok(Some(recording)),
        Err(source) => Err(ControlError::BadAnswer { pid, source }),
    }
}

/// Waits for as long as the recorder of a process is stopped. Says whether it was.
pub fn await_recorder(pid: u32) -> bool {
    let Some(recorder) = process::recorder_of(pid) else {
        return false;
    };
    if !process::is_stopped(recorder) {
        return false;
    }
    while process::is_stopped(recorder) {
        std::thread::sleep(STOPPED_STEP);
    }
    true
}

/// The absolute path of the file that a process is being recorded to, for a message.
pub fn file_of(pid: u32) -> Option<PathBuf> {
    let answer = ask(pid, Command::File).ok().flatten()?;
    let path = io::read_to_string(answer.take(MAX_TEXT)).ok()?;
    // A recorder that has no file sends no path.
    (!path.is_empty()).then(|| path.into())
}

/// Changes how many of a sampled process's allocations are tracked. False if nothing is recording
/// it.
pub fn set_rate(pid: u32, rate: Rate) -> Result<bool, ControlError> {
    Ok(ask(pid, Command::Rate(rate))?.is_some())
}

/// Stops tracking a process, even if its recorder has died. False if it was not tracked.
pub fn detach(pid: u32) -> Result<bool, ControlError> {
    if ask(pid, Command::Detach)?.is_some() {
        return Ok(true);
    }
    if !process::is_tracked(pid) {
        return Ok(false);
    }
    process::check_attachable(pid)?;
    process::eject(pid)?;
    Ok(true)
}
