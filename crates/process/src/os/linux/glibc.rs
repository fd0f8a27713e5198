//! Recognises glibc's own structures by their shape: it maps them unseen, and may be stripped.

use super::memory::{PAGE, ProcessMemory};
use scan::Target;
use std::ops::Range;

/// The value of one of glibc's locks while a thread waits for it.
pub const CONTENDED_LOCK: u32 = 2;

/// A secondary arena's heaps have this size and alignment.
const HEAP_SIZE: u64 = 64 << 20;
/// An arena lives right behind the header of its first heap, within this many bytes of its start.
const HEAP_HEADER_ROOM: u64 = 128;
/// `struct malloc_state` has this many bins, each a pair of links. Before them come the top chunk
/// and the last remainder, and before those the fast bins, which glibc has up to 2.42.
const BINS: u64 = 127;
const POINTERS_BEFORE_BINS: u64 = 2;
const FAST_BINS: usize = 10;
/// A chunk starts this far before its block, and before its links while it is free.
const CHUNK_HEADER: u64 = 16;
/// The sizes of chunks begin here, and go up in these steps.
const SMALLEST_CHUNK: u64 = 32;
const CHUNK_STEP: u64 = 16;
/// The low bits of a chunk's size are flags. One says that the chunk before it is in use.
const FLAGS: u64 = 7;
const PREVIOUS_IN_USE: u64 = 1;
/// glibc's variables are within this many bytes.
const LARGEST_DATA: u64 = 1 << 20;

/// The secondary heaps that start in `range`.
pub fn heaps(memory: &ProcessMemory, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let starts = (range.start.next_multiple_of(HEAP_SIZE)..range.end).step_by(HEAP_SIZE as usize);
    starts
        .filter(|start| memory.written().contains(start) && is_heap(memory, *start))
        .map(|start| start..start + HEAP_SIZE)
}

fn is_heap(memory: &ProcessMemory, start: u64) -> bool {
    let [arena, previous, size, usable] = memory.words(start);
    let has_arena = arena != 0 && arena % HEAP_SIZE < HEAP_HEADER_ROOM;
    let is_arenas_first = arena & !(HEAP_HEADER_ROOM - 1) == start;
    let is_linked = previous % HEAP_SIZE == 0 && (previous == 0) == is_arenas_first;
    let has_sizes = size % PAGE == 0 && 0 < size && size <= usable && usable <= HEAP_SIZE;
    has_arena && is_linked && has_sizes
}

/// The pointers of the main arena, if it is in `range`. Its last bin is never used, and an empty
/// bin points to itself.
pub fn main_arena(memory: &ProcessMemory, range: &Range<u64>) -> Option<Range<u64>> {
    let mut words = vec![0; (range.end - range.start).min(LARGEST_DATA) as usize / 8];
    memory.read(range.start, &mut words);
    let last_bin = words
        .windows(2)
        .enumerate()
        .rev()
        .find_map(|(index, links)| {
            let address = range.start + 8 * index as u64;
            (links == [address - CHUNK_HEADER; 2]).then_some(address)
        })?;
    let end = last_bin + 2 * 8;
    let top = end - 8 * (2 * BINS + POINTERS_BEFORE_BINS);
    // Without fast bins, other variables are there.
    let fast = top - 8 * FAST_BINS as u64;
    let start = if are_fast_bins(memory, fast) {
        fast
    } else {
        top
    };
    Some(start..end)
}

/// A fast bin is empty, or leads to a chunk of just its own size.
fn are_fast_bins(memory: &ProcessMemory, address: u64) -> bool {
    let chunks = memory.words::<FAST_BINS>(address);
    chunks.into_iter().zip(0..).all(|(chunk, index)| {
        chunk == 0 || memory.words::<2>(chunk)[1] & !FLAGS == SMALLEST_CHUNK + CHUNK_STEP * index
    })
}

/// On x86-64, the control block of the thread whose stack ends at `end`. It starts with pointers to
/// itself.
pub fn thread_at_top(memory: &ProcessMemory, end: u64) -> Option<u64> {
    /// It is within this many words of the end.
    const WORDS: usize = 1024;
    const GLIBC_ALIGNMENT: u64 = 64;
    let start = end.checked_sub(8 * WORDS as u64)?;
    let words = memory.words::<WORDS>(start);
    for (address, block) in (start..).step_by(8).zip(words.windows(4)) {
        let points_to_itself = block[0] == address && block[2] == address;
        // musl's is less aligned. Once the thread has ended, both of its links are such pointers.
        if points_to_itself && (address % GLIBC_ALIGNMENT == 0 || block[3] == address) {
            return Some(address);
        }
    }
    None
}

/// The size and the flags of the chunk whose block is at `address`.
fn size_field(memory: &ProcessMemory, address: u64) -> Option<u64> {
    let [field] = memory.words(address.checked_sub(8)?);
    Some(field)
}

/// The usable size of the block at `address`, if its header and the next one's say that it is in
/// use.
pub fn block_size(memory: &ProcessMemory, address: u64) -> Option<u64> {
    let size = size_field(memory, address)? & !FLAGS;
    let is_plausible = address.is_multiple_of(CHUNK_STEP)
        && size.is_multiple_of(CHUNK_STEP)
        && (SMALLEST_CHUNK..HEAP_SIZE).contains(&size);
    if !is_plausible {
        return None;
    }
    let is_in_use = size_field(memory, address + size)? & PREVIOUS_IN_USE != 0;
    // A block may use all of its chunk but the size field.
    is_in_use.then_some(size - 8)
}
