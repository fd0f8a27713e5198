//! Sets of addresses.

use rangemap::RangeSet;
use std::ops::Range;

/// How many addresses `set` has.
pub fn total(set: &RangeSet<u64>) -> u64 {
    set.iter().map(|range| range.end - range.start).sum()
}

/// Takes `ranges` out of `set`. They may be empty.
pub fn remove(set: &mut RangeSet<u64>, ranges: impl IntoIterator<Item = Range<u64>>) {
    ranges
        .into_iter()
        .filter(|range| !range.is_empty())
        .for_each(|range| set.remove(range));
}
