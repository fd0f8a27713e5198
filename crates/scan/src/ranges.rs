//! Sets of addresses.

use rangemap::RangeSet;
use std::ops::Range;

/// How many addresses `set` has.
pub fn total(set: &RangeSet<u64>) -> u64 {
    set.iter().map(|range| range.end - range.start).sum()
}

/// Takes `ranges` out of `set`. They may be empty.
pub fn remove(set: &mut RangeSet<u64>, ranges: impl IntoIterator<Item = Range<u64>>) {
    for range in ranges {
        // The set panics on an empty range.
        if !range.is_empty() {
            set.remove(range);
        }
    }
}

/// The parts of `set` that are in `range`.
pub(crate) fn within(set: &RangeSet<u64>, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let overlapping = set.overlapping(range);
    overlapping.map(|part| part.start.max(range.start)..part.end.min(range.end))
}

/// How many addresses of `set` are in `range`.
pub(crate) fn total_within(set: &RangeSet<u64>, range: &Range<u64>) -> u64 {
    within(set, range).map(|part| part.end - part.start).sum()
}
