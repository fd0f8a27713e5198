//! How long to go on with the processes that outlive the one that the user named.

use super::member::Member;
use super::observer::Observer;
use super::options::Options;
use crate::blind;
use recording::{End, Entry, Writer};
use std::time::{Duration, Instant};

/// How long children may take to end after the program has. Even the system's programs may yet
/// start the user's.
const GRACE: Duration = Duration::from_secs(2);
/// A shorter wait for a daemon is not worth a word.
const SILENT_WAIT: Duration = Duration::from_millis(300);
/// A program that ends this soon may have been run only to start a daemon.
const LAUNCH: Duration = Duration::from_secs(10);

/// The time after the end of the process that the user named.
pub struct Lingering {
    /// How that ended.
    pub end: End,
    since: Instant,
    was_launch: bool,
    /// Whether the observer was told that the recording goes on.
    pub is_announced: bool,
}

impl Lingering {
    /// Begins now, after the `end` of a program that was watched from `start`.
    pub fn after(end: End, start: Instant) -> Self {
        Lingering {
            end,
            since: Instant::now(),
            was_launch: start.elapsed() < LAUNCH,
            is_announced: false,
        }
    }

    /// Whether these `survivors` are still worth waiting for.
    pub fn goes_on(
        &mut self,
        survivors: &[Member],
        options: &Options,
        observer: &impl Observer,
    ) -> bool {
        let waited = self.since.elapsed();
        if survivors.is_empty() || options.linger.is_some_and(|limit| waited >= limit) {
            return false;
        }
        let awaited = match options.linger {
            Some(_) => survivors.first(),
            None => survivors.iter().find(|member| self.is_daemon(member)),
        };
        let Some(awaited) = awaited else {
            return waited < GRACE;
        };
        if waited > SILENT_WAIT && !self.is_announced {
            self.is_announced = true;
            observer.waiting(&awaited.execution.image.program.name(), awaited.pid);
        }
        true
    }

    /// Whether the program ended in order to leave this process running.
    fn is_daemon(&self, member: &Member) -> bool {
        let program = &member.execution.image.program;
        if self.end != End::Exited(0) || program.is_shell {
            return false;
        }
        member.is_original || self.was_launch && process::is_daemon(member.pid, program.is_systems)
    }
}

/// Names the processes that are let go without anybody having waited for them.
pub fn note_survivors(survivors: &[Member], writer: &mut Writer) {
    for member in survivors {
        let program = &member.execution.image.program;
        // What a shell goes on to run is not known.
        let may_hide_a_leak = !program.is_systems || program.is_shell;
        let spot = blind::outlived(&program.name(), member.pid, may_hide_a_leak);
        writer.push(Entry::BlindSpot(spot));
    }
}
