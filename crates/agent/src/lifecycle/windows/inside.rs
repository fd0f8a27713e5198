//! Keeps the tracker for work that calls the system.

use crate::os::windows::threads::keeping_last_error;
use crate::tracking::{Call, place};
use ledger::Header;

/// Runs `work` inside the agent, so that the tracker stays, unless nothing is being tracked. What
/// the system allocates meanwhile is not the program's.
pub fn inside_agent(work: impl FnOnce(&Header)) {
    let Some(call) = Call::enter() else { return };
    call.move_to(place::ALLOCATOR);
    keeping_last_error(|| work(call.tracker.header()));
    call.leave();
}
