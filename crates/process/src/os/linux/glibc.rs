//! Recognises glibc's own structures by their shape, since it maps them unseen and may be stripped.

use super::memory::{PAGE, ProcessMemory};
use scan::Target;
use std::ops::Range;

/// A secondary arena's heaps have this size and alignment.
const HEAP_SIZE: u64 = 64 << 20;
/// `struct malloc_state` has this many bins, each a pair of links. Before them come the top chunk and the
/// last remainder, and before those the fast bins, which glibc has up to 2.42.
const BINS: u64 = 127;
const POINTERS_BEFORE_BINS: u64 = 2;
const FAST_BINS: usize = 10;

/// The secondary heaps that start in `range`.
pub fn heaps(memory: &ProcessMemory, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let starts = (range.start.next_multiple_of(HEAP_SIZE)..range.end).step_by(HEAP_SIZE as usize);
    starts
        .filter(|start| memory.written().contains(start))
        .filter_map(|start| {
            let [arena, previous, size, usable] = memory.words(start);
            // An arena lives right behind the header of its first heap.
            let linked = arena % HEAP_SIZE < 128
                && previous % HEAP_SIZE == 0
                && (previous == 0) == (arena & !127 == start);
            (arena != 0
                && linked
                && size % PAGE == 0
                && 0 < size
                && size <= usable
                && usable <= HEAP_SIZE)
                .then_some(start..start + HEAP_SIZE)
        })
}

/// The pointers of the main arena, if it is in `range`. Its last bin is never used, and an empty
/// bin points to itself.
pub fn main_arena(memory: &ProcessMemory, range: &Range<u64>) -> Option<Range<u64>> {
    let mut words = vec![0; (range.end - range.start).min(1 << 20) as usize / 8];
    memory.read(range.start, &mut words);
    let address = |index: usize| range.start + 8 * index as u64;
    let last = (0..words.len().saturating_sub(1))
        .rfind(|index| words[*index..][..2] == [address(*index) - 16; 2])?;
    let end = address(last + 2);
    let top = end - 8 * (2 * BINS + POINTERS_BEFORE_BINS);
    // Without fast bins, other variables are there. A fast bin leads to a chunk of just its own size.
    let fast = top - 8 * FAST_BINS as u64;
    let is_bin = |(chunk, index): (u64, u64)| {
        chunk == 0 || memory.words::<2>(chunk)[1] & !7 == 32 + 16 * index
    };
    let has_fast_bins = memory
        .words::<FAST_BINS>(fast)
        .into_iter()
        .zip(0..)
        .all(is_bin);
    Some(if has_fast_bins { fast..end } else { top..end })
}

/// On x86-64, the control block of the thread whose stack ends at `end`. It starts with pointers to itself.
pub fn thread_at_top(memory: &ProcessMemory, end: u64) -> Option<u64> {
    const WORDS: usize = 1024;
    let start = end.checked_sub(8 * WORDS as u64)?;
    let words = memory.words::<WORDS>(start);
    // musl's is less aligned, and once the thread has ended, both of its links are such pointers.
    (start..)
        .step_by(8)
        .zip(words.windows(4))
        .find(|(at, words)| words[0] == *at && words[2] == *at && (at % 64 == 0 || words[3] == *at))
        .map(|(at, _)| at)
}

/// The usable size of the block at `address`, if its header and the next one's say that it is in use.
pub fn block_size(memory: &ProcessMemory, address: u64) -> Option<u64> {
    let header = |address: u64| Some(memory.words::<1>(address.checked_sub(8)?)[0]);
    let size = header(address)? & !7;
    let plausible =
        address.is_multiple_of(16) && size.is_multiple_of(16) && (32..HEAP_SIZE).contains(&size);
    (plausible && header(address + size)? & 1 == 1).then(|| size - 8)
}
