//! Where the current tracker is on Windows.

use crate::memory::Slot;
use crate::tracking::tracker::Tracker;

/// It is exported so that `unbury list` can tell whether the process is tracked.
#[cfg_attr(feature = "standalone", unsafe(export_name = "unbury_tracker"))]
static CURRENT: Slot<Tracker> = Slot::empty();

#[inline(always)]
pub fn tracker_slot() -> &'static Slot<Tracker> {
    &CURRENT
}
