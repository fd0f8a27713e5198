//! Counts the children that were forked and have not told the recorder of themselves yet.

use crate::mailbox::linux::is_absent;
use crate::os::linux::threads;
use crate::tracking::{Tracker, current};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use ledger::Header;

/// How long a process that is about to end waits for them, and how often it looks.
const LONGEST_WAIT_NANOSECONDS: i64 = 1_000_000_000;
const STEP_NANOSECONDS: i64 = 100_000;

/// Counts a child of the tracker's process, and says whether it is to be followed.
pub fn announce(tracker: &Tracker) -> bool {
    let header = tracker.header();
    // A signal handler may fork in the middle of a hook.
    let is_followed = header.follow.load(Relaxed) != 0 && !current::is_in_hook();
    if is_followed {
        header.unborn.fetch_add(1, AcqRel);
    } else {
        header.counts.unseen_children.fetch_add(1, Relaxed);
    }
    is_followed
}

/// Call it in a child that was announced, once it has asked for its ledger.
pub fn complete(parent: &Header) {
    parent.unborn.fetch_sub(1, AcqRel);
}

/// A process that ended now would leave the recorder unaware of a daemon that it has just forked.
pub fn await_all(header: &Header) {
    for _ in 0..LONGEST_WAIT_NANOSECONDS / STEP_NANOSECONDS {
        if header.unborn.load(Acquire) == 0 || is_absent(header) {
            return;
        }
        threads::sleep(STEP_NANOSECONDS);
    }
}
