//! The program's limits.

/// Windows limits what a job may commit, and a process cannot ask how much of that is left.
#[inline(always)]
pub fn make_room(_needed: core::ops::RangeInclusive<usize>) {}
