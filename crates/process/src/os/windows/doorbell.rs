//! Wakes the recorder when any agent rings. All of them set the same event.

use super::handle;
use super::shared::{DOORBELL, SharedLedger, beat};
use std::time::Duration;

/// Stands for the one event that all agents ring, which needs no listener.
pub struct Doorbell;

impl Doorbell {
    /// Does nothing, since every ledger has the event from the start.
    pub fn listen(_: &SharedLedger) -> Self {
        Doorbell
    }
}

/// The event remembers a ring, so there is nothing to count.
pub fn rings() -> u32 {
    beat();
    0
}

/// Sleeps until any agent rings or the time is up.
pub fn sleep(_rings: u32, timeout: Duration) {
    match &*DOORBELL {
        Some(doorbell) => _ = handle::wait(doorbell, timeout),
        None => std::thread::sleep(timeout),
    }
}
