//! Which figures a source can give. One that it cannot give is left out, and never shown as zero.

use analysis::Place;
use recording::{Frame, Process, Source};

/// Whether the source saw each allocation and free, and not only lists of live blocks.
pub fn sees_each_call(process: &Process) -> bool {
    !process.source.is_census()
}

/// Whether the source says how many blocks its stacks hold.
pub fn counts_blocks(process: &Process) -> bool {
    process.source != Source::Comparison { counted: false }
}

/// A process that the agent never entered has no figures.
pub fn has_heap(process: &Process) -> bool {
    process.heap.scan.is_some() || !process.heap.sites.is_empty()
}

/// A comparison leaves out the stacks that did not change.
pub fn has_only_changes(process: &Process) -> bool {
    matches!(process.source, Source::Comparison { .. })
}

/// Whether the source shows the whole heap.
pub fn has_totals(process: &Process) -> bool {
    has_heap(process) && !has_only_changes(process)
}

/// When the process's figures were taken, in nanoseconds since 1970.
pub fn time(process: &Process) -> Option<u64> {
    let began = process.identity.began;
    (began != 0).then(|| began.saturating_add(process.duration()))
}

/// A place's address in its module, unless another tool named it and gave none.
pub fn address(place: &Place) -> Option<u64> {
    let counts_from_function = place.module.is_some() && place.offset & Frame::IN_FUNCTION != 0;
    (!counts_from_function).then_some(place.offset)
}

/// How far into its function a place is that has no [`address`].
pub fn offset_in_function(place: &Place) -> u64 {
    place.offset & !Frame::IN_FUNCTION
}
