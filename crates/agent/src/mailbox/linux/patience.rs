//! How long to wait for the recorder: while it is at work, and not at all once it is stopped or
//! dead.

use super::death;
use super::futex::ring;
use crate::os::linux::procfs;
use crate::os::{now, process_id, thread_has_ended};
use core::sync::atomic::Ordering::{Relaxed, Release};
use ledger::Header;

/// How often a wait asks whether the recorder is still there.
pub const STEP_NANOSECONDS: u64 = 20_000_000;
/// For how many steps its bell may go unheard, if its state cannot be seen, as from a container.
const UNHEARD_STEPS: u32 = 50;
/// For how many steps it may run without getting on with its work.
const IDLE_STEPS: u32 = 500;

/// A word that a live recorder keeps changing.
struct Sign {
    value: u32,
    /// For how many steps it has not.
    missed: u32,
}

impl Sign {
    /// Notes its value in this step, and returns for how many steps it has not changed.
    fn note(&mut self, value: u32) -> u32 {
        if value == self.value {
            self.missed += 1;
        } else {
            *self = Sign { value, missed: 0 };
        }
        self.missed
    }
}

/// It counts steps and not time, because the program may be stopped along with the recorder.
pub struct Patience<'a> {
    header: &'a Header,
    last_step: u64,
    echo: Sign,
    heartbeat: Sign,
}

/// Whether the recorder has said that it will not answer, or was found not to.
pub fn is_absent(header: &Header) -> bool {
    header.abandoned.load(Relaxed) != 0 || header.mailbox.absent.load(Relaxed) != 0
}

/// Whether this is a child in a PID namespace of its own, where the ledger's ids mean nothing. It
/// cannot see its parent then.
pub fn is_in_other_namespace(header: &Header) -> bool {
    let owner = header.pid.load(Relaxed);
    owner != process_id() && thread_has_ended(owner, owner)
}

/// Whether the recorder can run, if that can be found out.
fn can_run(header: &Header) -> Option<bool> {
    let recorder = header.recorder.load(Relaxed);
    if recorder == 0 || is_in_other_namespace(header) {
        return None;
    }
    if thread_has_ended(recorder, recorder) {
        return Some(false);
    }
    match procfs::state(recorder)? {
        // Stopped, a zombie, or dead.
        b'T' | b'Z' | b'X' => Some(false),
        // A debugger may hold it for a moment or for good.
        b't' => None,
        _ => Some(true),
    }
}

impl<'a> Patience<'a> {
    pub fn new(header: &'a Header) -> Self {
        let sign = |value| Sign { value, missed: 0 };
        let echo = sign(header.mailbox.echo.load(Relaxed));
        let heartbeat = sign(header.mailbox.heartbeat.load(Relaxed));
        Patience {
            header,
            last_step: now(),
            echo,
            heartbeat,
        }
    }

    /// Whether to wait on. Once it is not, no thread waits until the recorder is back.
    pub fn lasts(&mut self) -> bool {
        let mailbox = &self.header.mailbox;
        if is_absent(self.header) {
            return false;
        }
        if now() - self.last_step < STEP_NANOSECONDS {
            return true;
        }
        if death::is_overdue() {
            return false;
        }
        self.last_step = now();
        let unheard = self.echo.note(mailbox.echo.load(Relaxed));
        let idle = self.heartbeat.note(mailbox.heartbeat.load(Relaxed));
        let is_there = unheard == 0 || can_run(self.header).unwrap_or(unheard < UNHEARD_STEPS);
        if !is_there || idle > IDLE_STEPS {
            mailbox.absent.store(1, Release);
            return false;
        }
        ring(mailbox);
        true
    }
}
