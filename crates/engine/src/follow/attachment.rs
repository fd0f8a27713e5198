//! Records a process on a thread of the caller.

use crate::error::{Error, Result};
use crate::judge::Judge;
use crate::output::{self, Output};
use crate::progress::{Notice, Progress};
use crate::recorded::Recorded;
use crate::session::{RecordOptions, Session};
use crate::targets::Running;
use crate::threads;
use recording::Recording;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

/// A process that the caller records on a thread, and asks as it would ask any other unbury.
///
/// The file has the usual name and is written as it goes, so that however the caller or the process
/// ends, the recording is kept. Notices to the judge's progress say where.
pub struct Attachment {
    pid: u32,
    thread: JoinHandle<Option<Outcome>>,
}

/// What there is once the process has ended or was let go.
pub struct Outcome {
    /// The whole recording.
    pub recording: Recording,
    /// Whether its file is complete.
    pub is_saved: bool,
}

impl Attachment {
    /// Whether a process needs one, since no unbury is recording it.
    pub fn is_needed(pid: u32) -> bool {
        capture::recorder_of(pid).is_none()
    }

    /// Attaches to the process. `judge` names what is saved.
    pub fn start(process: &Running, judge: Judge) -> Result<Self> {
        let pid = process.pid;
        let progress = judge.progress().clone();
        let file = Output::here_or_temporary(&output::usual_name(process), &progress)?;
        let judge = judge.with_progress(&progress.unattended());
        let (attached, answer) = channel();
        let thread = threads::spawn(move || record(pid, file, judge, attached))?;
        // Only a thread that has panicked gives no answer.
        let answer = progress.during("attaching", || answer.recv());
        answer.unwrap_or(Err(Error::Bug))?;
        Ok(Attachment { pid, thread })
    }

    /// Whether the process has ended or was let go, and the file is complete.
    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Lets the process go, if it still runs, and waits for the file.
    pub fn stop(self) -> Result<Outcome> {
        // After Ctrl-C, the session lets go by itself.
        if !self.has_ended() && !capture::interrupted() {
            // If this fails, the process has just ended.
            let _ = capture::detach(self.pid);
        }
        self.thread.join().ok().flatten().ok_or(Error::Bug)
    }
}

/// The thread's work. Its starter waits for the answer on `attached`, so sending that cannot fail.
fn record(pid: u32, file: Output, judge: Judge, attached: Sender<Result<()>>) -> Option<Outcome> {
    let progress = judge.progress().clone();
    let session = match Session::attach(pid, &RecordOptions::for_snapshots(), &progress) {
        Ok(session) => session,
        Err(error) => {
            let _ = attached.send(Err(error));
            return None;
        }
    };
    let mut recorded = Recorded::in_file(file, judge.redacts(), &progress);
    if let Some(path) = recorded.path() {
        let path = path.into();
        progress.notice(Notice::Recording { pid, path });
    }
    let _ = attached.send(Ok(()));
    session.record(&mut recorded, &progress);
    Some(save(recorded, judge, &progress))
}

/// Completes the file, and says where it is or why not.
fn save(recorded: Recorded, judge: Judge, progress: &Progress) -> Outcome {
    let mut judged = judge.judge(recorded);
    let report = judged.unredacted();
    for spot in &report.analysis.blind_spots {
        // No report follows that would say that the process could not be let go.
        if spot.code() == "still_hooked" {
            let sentence = report::wording::note(report.recording, spot);
            progress.notice(Notice::BlindSpot(sentence));
        }
    }
    let saved = judged.finish();
    let is_saved = saved.is_ok();
    match saved {
        Ok(Some(path)) => progress.notice(Notice::Saved(path)),
        Ok(None) => {}
        Err(error) => progress.notice(Notice::Failed(error)),
    }
    let (_, recording, _) = judged.into_parts();
    Outcome {
        recording,
        is_saved,
    }
}
