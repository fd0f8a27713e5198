//! A recording, or the latest state of a process.

use super::began;
use crate::error::{Error, Result};
use crate::judge::{Judge, Judged};
use crate::recorded::Recorded;
use crate::tracking::ask_for_recording;
use recording::Recording;
use report::Report;
use report::html::Live;

/// A recording with every stack named, or the same for the latest state of a process.
pub struct Subject {
    judged: Judged,
    /// The process, while it is tracked.
    pid: Option<u32>,
    live: Live,
}

impl Subject {
    /// A recording that stays as it is.
    pub fn of_recording(judge: Judge, recorded: Recorded) -> Self {
        let mut judged = judge.judge(recorded);
        judged.name_every_stack();
        // Only this first verdict is waited for.
        judged.leave_unattended();
        Subject {
            judged,
            pid: None,
            live: Live::No,
        }
    }

    /// A process that some unbury is recording.
    pub fn of_process(judge: Judge, pid: u32) -> Result<Self> {
        let progress = judge.progress();
        let answer = progress.during("taking the snapshot", || ask_for_recording(pid, false))?;
        let recording = answer.ok_or(Error::NoLongerTracked { pid })?;
        Ok(Subject {
            pid: Some(pid),
            live: Live::Running,
            ..Subject::of_recording(judge, recording.into())
        })
    }

    /// The latest verdict.
    pub fn report(&self) -> Report<'_> {
        self.judged.report()
    }

    /// Whether it is a process, and whether that is still tracked.
    pub fn live(&self) -> Live {
        self.live
    }

    /// Judges the process's present state, if it is still tracked. With `scan`, it is paused
    /// briefly.
    pub fn refresh(&mut self, scan: bool) -> Result<()> {
        let Some(pid) = self.pid else {
            return Ok(());
        };
        let own_tracking = began(self.judged.unredacted().recording);
        match ask_for_recording(pid, scan)? {
            Some(recording) if began(&recording) == own_tracking => self.show(recording),
            _ => self.end(),
        }
        Ok(())
    }

    /// Judges the whole recording of the process, which has ended or was let go.
    pub fn show_last(&mut self, recording: Recording) {
        self.end();
        self.show(recording);
    }

    fn end(&mut self) {
        self.pid = None;
        self.live = Live::Ended;
    }

    fn show(&mut self, recording: Recording) {
        self.judged.update(recording);
        self.judged.name_every_stack();
    }
}
