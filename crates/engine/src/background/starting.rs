//! Starts a recorder in the background, and replaces one that was killed.

use crate::error::{Error, Result};
use crate::output;
use crate::progress::{Notice, Progress};
use crate::recorded::Recorded;
use crate::tracking::ask_for_recording;
use std::io;
use std::process::{Command, Stdio};

/// How to start a recorder in the background.
pub struct Recorder {
    /// The command that calls [`record`](super::record) for a process id, as `unbury record PID`
    /// does. If that fails, it must say why on stderr.
    pub command: fn(u32) -> io::Result<Command>,
}

/// A process's recording so far.
pub struct Snapshot {
    /// The recording.
    pub recorded: Recorded,
    /// Whether tracking had to be started for it.
    pub is_first: bool,
}

impl Recorder {
    /// As [`snapshot`](crate::snapshot), and starts tracking the process if it must.
    pub fn snapshot(&self, pid: u32, scan: bool, progress: &Progress) -> Result<Snapshot> {
        let began_afresh = self.replace_if_killed(pid, progress);
        if let Some(recorded) = take_snapshot(pid, scan, progress)? {
            return Ok(Snapshot {
                recorded,
                is_first: began_afresh,
            });
        }
        let started = self.start(pid, progress);
        // Even if that failed, another snapshot may have started a recorder, and that one will do.
        let Some(recorded) = take_snapshot(pid, scan, progress)? else {
            started?;
            return Err(Error::EndedBeforeSnapshot { pid });
        };
        Ok(Snapshot {
            recorded,
            is_first: true,
        })
    }

    /// If the process's background recorder was killed, starts another. True if that had to begin
    /// afresh.
    pub fn replace_if_killed(&self, pid: u32, progress: &Progress) -> bool {
        let Some(old_file) = capture::orphaned_file(pid) else {
            return false;
        };
        let is_started = self.start(pid, progress).is_ok();
        // A recorder names its file as text, which may have lost bytes that are not UTF-8.
        let old_name = old_file.to_string_lossy();
        let is_resumed =
            is_started && capture::file_of(pid).is_some_and(|new| new.as_os_str() == &*old_name);
        progress.notice(Notice::RecorderKilled {
            pid,
            path: output::from_here(&old_file).into(),
            is_resumed,
        });
        is_started && !is_resumed
    }

    /// Starts a recorder for the process, and waits until it has attached.
    fn start(&self, pid: u32, progress: &Progress) -> Result<()> {
        let stderr = progress.during("attaching", || self.spawn_and_read_stderr(pid));
        match stderr.map_err(Error::BackgroundRecorder)?.trim_end() {
            "" => Ok(()),
            complaint => Err(Error::BackgroundAttach {
                pid,
                why: complaint.trim_start_matches("unbury: ").into(),
            }),
        }
    }

    /// A recorder closes its stderr once it has attached.
    fn spawn_and_read_stderr(&self, pid: u32) -> io::Result<String> {
        let mut command = (self.command)(pid)?;
        let recorder = capture::in_background(&mut command)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        io::read_to_string(recorder.stderr.ok_or(io::ErrorKind::BrokenPipe)?)
    }
}

fn take_snapshot(pid: u32, scan: bool, progress: &Progress) -> Result<Option<Recorded>> {
    let recording = progress.during("taking the snapshot", || ask_for_recording(pid, scan))?;
    Ok(recording.map(Recorded::from))
}
