//! Finds the memory that is the allocator's own, and so holds nothing for the program.

use crate::os::linux::freeze::Frozen;
use crate::os::linux::glibc;
use crate::os::linux::memory::{PAGE, ProcessMemory};
use crate::os::linux::processor::Processor;
use crate::root_hints::RootHints;
use rangemap::RangeSet;
use scan::Target;
use scan::ranges::remove;
use std::ops::Range;

/// glibc gives a large block a mapping of its own, with this much header.
const CHUNK_HEADER: u64 = 16;
/// A block this large is taken to have its pages to itself, wherever on the first it starts.
const LARGE_BLOCK: u64 = 16 * PAGE;
/// The allocator's frames are within this many words of the stack pointer.
const FRAME_WORDS: usize = 96;

/// The memory that blocks are carved from. `program` is what the program mapped itself, and
/// `unknown` the anonymous memory that nobody is known to have mapped.
pub fn heaps(
    memory: &ProcessMemory,
    hints: &RootHints,
    program: &RangeSet<u64>,
    mut unknown: RangeSet<u64>,
) -> Vec<Range<u64>> {
    let processor = Processor::of(hints.layout);
    let mut found = hints.allocator_mappings.clone();
    for area in memory.areas.iter().filter(|area| area.is_break_heap()) {
        // Without address randomisation the heap shares a mapping with the executable's globals.
        let start = area.range.start.max(memory.break_start.unwrap_or(0));
        found.extend(program.gaps(&(start..area.range.end.max(start))));
    }
    for piece in unknown.iter() {
        found.extend(glibc::heaps(memory, piece));
    }

    remove(&mut unknown, found.iter().cloned());
    for piece in unknown.iter() {
        for block in hints.blocks.within(piece.clone()) {
            let starts_a_mapping = block.address % processor.page == CHUNK_HEADER;
            if starts_a_mapping || block.size >= LARGE_BLOCK {
                found.push(processor.whole_pages(block.range()));
            }
        }
    }

    // An allocator that maps with raw system calls is given away by its blocks.
    remove(&mut unknown, found.iter().cloned());
    for piece in unknown.iter() {
        let mut blocks = hints.blocks.within(piece.clone());
        if let Some(first) = blocks.next()
            && let Some(last) = blocks.next_back()
        {
            found.push(processor.whole_pages(first.address..last.range().end));
        }
    }
    found
}

/// The allocator's own variables, which point at free memory and so into the blocks around it.
pub fn globals(
    memory: &ProcessMemory,
    hints: &RootHints,
    thread_pointers: &[u64],
) -> Vec<Range<u64>> {
    let libc = hints.layout.libc.get();
    let mut found = Vec::new();
    for area in memory
        .areas
        .iter()
        .filter(|area| area.writable && area.is_file())
    {
        // Each namespace of the loader's has a C library of its own.
        if libc.contains(&area.range.start) || area.is_libc() {
            found.extend(glibc::main_arena(memory, &area.range));
        }
    }
    if hints.dedicated_allocator {
        found.push(hints.layout.allocator.get());
        let storage = hints.layout.allocator_tls.get();
        for base in thread_pointers {
            found.push(base.wrapping_add(storage.start)..base.wrapping_add(storage.end));
        }
    }
    found
}

/// Where in the `heaps` the blocks may be that threads are resizing. Each is at its old address, or
/// at one that its thread has at hand.
pub fn being_moved(frozen: &Frozen, hints: &RootHints, heaps: &[Range<u64>]) -> RangeSet<u64> {
    if hints.moving.is_empty() {
        return RangeSet::new();
    }
    let mut starts = hints.moving.to_vec();
    for thread in &frozen.threads {
        starts.extend(&thread.values);
        starts.extend(
            frozen
                .memory
                .words::<FRAME_WORDS>(thread.stack_pointer & !7),
        );
    }
    let gaps: RangeSet<u64> = starts
        .into_iter()
        .filter_map(|start| hints.blocks.gap_from(start))
        .collect();
    let heaps: RangeSet<u64> = heaps
        .iter()
        .filter(|range| !range.is_empty())
        .cloned()
        .collect();
    gaps.intersection(&heaps).collect()
}
