//! Ends the tracking of a process that goes on running.

use super::{ledger_file, signals};
use crate::os::linux::memory;
use crate::tracking::Tracker;
use crate::tracking::linux::settle;

/// Retires a tracker and gives its memory back. The hooks then pass every call through.
pub fn end_tracking(tracker: &Tracker) {
    signals::spare(signals::ALL);
    if tracker.retire() {
        // SAFETY: no thread is inside the agent, and none can enter it.
        unsafe { release_memory(tracker) };
    }
    settle(None);
}

/// # Safety
/// No thread may be inside the agent, or enter it with this tracker.
unsafe fn release_memory(tracker: &Tracker) {
    for region in tracker.arena().tables.regions() {
        // SAFETY: only a thread inside the agent uses these.
        unsafe { memory::unmap(region) };
    }
    for region in tracker.arena().lasting.regions() {
        // SAFETY: zero is valid for all that is lasting, except the tracker in a first page.
        unsafe { memory::discard(region.start + memory::PAGE..region.end) };
    }
    // SAFETY: only a thread inside the agent uses its rings and records.
    unsafe { ledger_file::release(&tracker.storage.ledger) };
}
