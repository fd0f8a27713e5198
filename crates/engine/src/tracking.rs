//! Asks and steers the recorder of a process, whichever unbury that is.

use crate::error::{Error, Result};
use crate::judge::Judge;
use crate::output::{self, Output};
use crate::progress::{Notice, Progress};
use crate::recorded::Recorded;
use capture::{Rate, Running};
use recording::Recording;
use std::path::PathBuf;
use std::time::Duration;

/// How often [`detach`] looks whether a recorder has completed its file.
const WAIT_STEP: Duration = Duration::from_millis(10);

/// The recording so far of a process that some unbury is recording. With `scan`, the process is
/// paused briefly, to find what is lost and what holds the rest.
///
/// [`background::Recorder::snapshot`](crate::background::Recorder::snapshot) also begins tracking.
///
/// ```
/// use unbury_engine::Error;
///
/// let untracked = std::process::id();
/// let answer = unbury_engine::snapshot(untracked, false);
/// assert!(matches!(answer, Err(Error::NotRecorded { .. })));
/// ```
pub fn snapshot(pid: u32, scan: bool) -> Result<Recorded> {
    let recording = ask_for_recording(pid, scan)?.ok_or(Error::NotRecorded { pid })?;
    Ok(recording.into())
}

/// The same, with `None` if the process has no recorder.
pub(crate) fn ask_for_recording(pid: u32, scan: bool) -> Result<Option<Recording>> {
    Ok(capture::snapshot(pid, scan)?)
}

/// Changes how many of a sampled process's allocations are tracked, while it runs.
pub fn set_rate(pid: u32, rate: Rate) -> Result<()> {
    let is_recorded = capture::set_rate(pid, rate)?;
    if !is_recorded {
        return Err(Error::NotSampled { pid });
    }
    Ok(())
}

/// What becomes of a recording when its process is let go.
enum Aftermath {
    /// Its recorder, if there is one, has a user to tell.
    Told,
    /// A recorder in the background completes this file, and has nobody to tell.
    Completed { recorder: u32, path: PathBuf },
    /// It would be lost or late, so a copy is saved.
    NeedsCopy,
}

/// Tells by the recorder's command line which of the `unbury` program's commands it runs.
fn aftermath(pid: u32) -> Aftermath {
    let recorder = capture::recorder_of(pid);
    let Some(recorder) = recorder.and_then(|id| capture::matching(&id.to_string()).pop()) else {
        return Aftermath::Told;
    };
    match recorder.command.get(1).map(String::as_str) {
        Some("record") => match capture::file_of(pid) {
            Some(path) => Aftermath::Completed {
                recorder: recorder.pid,
                path,
            },
            None => Aftermath::NeedsCopy,
        },
        // It stands in for its program, so it completes its own file only when that ends.
        Some("launch") => Aftermath::NeedsCopy,
        _ => Aftermath::Told,
    }
}

/// Stops tracking a process, even if its recorder has died, and gives the memory back. If the
/// recorder ran in the background, returns the file that has the recording.
pub fn detach(process: &Running, progress: &Progress) -> Result<Option<PathBuf>> {
    let pid = process.pid;
    match aftermath(pid) {
        Aftermath::Told => {
            let_go(pid, progress)?;
            Ok(None)
        }
        Aftermath::Completed { recorder, path } => {
            let_go(pid, progress)?;
            progress.during("saving the recording", || await_end(recorder));
            Ok(Some(output::from_here(&path).into()))
        }
        Aftermath::NeedsCopy => {
            let copy = progress.during("taking the recording", || ask_for_recording(pid, false));
            // The process is let go also if there is no copy.
            let_go(pid, progress)?;
            match copy? {
                Some(recording) => save_copy(recording, process, progress).map(Some),
                None => Ok(None),
            }
        }
    }
}

fn let_go(pid: u32, progress: &Progress) -> Result<()> {
    let detached = progress.during("detaching", || capture::detach(pid));
    let was_tracked = detached?;
    if !was_tracked {
        return Err(Error::NotTracked { pid });
    }
    progress.notice(Notice::Detached { pid });
    Ok(())
}

fn await_end(pid: u32) {
    while !capture::matching(&pid.to_string()).is_empty() {
        std::thread::sleep(WAIT_STEP);
    }
}

fn save_copy(recording: Recording, process: &Running, progress: &Progress) -> Result<PathBuf> {
    let file = Output::here_or_temporary(&output::usual_name(process), progress)?;
    let judge = Judge::default().with_progress(progress);
    judge.judge(recording.into()).save_recording(file)
}
