//! Decides which memory keeps blocks alive.
//!
//! It starts from every page that the process has written, and takes away what is known not to be
//! the program's. Memory of unknown use stays in, so a mistake hides a leak and never invents one.

use super::freeze::Frozen;
use super::memory::{PAGE, ProcessMemory};
use super::process::thread_name;
use super::processor::Processor;
use super::{glibc, musl};
use crate::os::Knowledge;
use crate::recorder::Owner;
use crate::scan::{Memory, Roots, Uses, remove};
use rangemap::{RangeMap, RangeSet};
use recording::Holder;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// glibc gives a large block a mapping of its own, with this much header.
const CHUNK_HEADER: u64 = 16;

pub fn roots(frozen: &Frozen, known: &Knowledge) -> Roots {
    let (layout, memory, processor) = (known.layout, &frozen.memory, Processor::of(known.layout));
    let regions = layout.regions.iter().take(layout.region_count.load(Relaxed) as usize);
    let agent: Vec<_> =
        regions.chain([&layout.agent]).map(|span| processor.whole_pages(span.get())).collect();
    let program: RangeSet<u64> = known.mappings.owned_by(Owner::Program).collect();

    // What glibc, the loader and raw system calls mapped. The kernel merges neighbours, so the
    // pieces are told apart by taking the known ones away.
    let anonymous = memory.areas.iter().filter(|area| area.is_anonymous() && area.writable);
    let mut unknown: RangeSet<u64> = anonymous.map(|area| area.range.clone()).collect();
    remove(
        &mut unknown,
        agent.iter().chain(program.iter()).cloned().chain(known.mappings.owned_by(Owner::Allocator)),
    );

    let mut ranges = memory.written().clone();
    remove(&mut ranges, agent.iter().cloned());
    let musl = musl::heap(memory, layout.libc.get(), known.blocks);
    remove(&mut unknown, musl.memory.iter().cloned());
    let mut allocator = allocator_memory(memory, known, &program, &mut unknown);
    allocator.extend(musl.memory.iter().cloned());
    let (dead_stacks, thread_pointers) = dead_stacks(frozen, memory, known, &unknown);
    remove(&mut ranges, dead_stacks.iter().cloned());
    if known.all_blocks_known {
        remove(&mut ranges, allocator.iter().cloned());
    }
    remove(&mut ranges, musl.memory);
    ranges.extend(musl.unknown.intersection(memory.written()));
    remove(&mut ranges, allocator_globals(memory, known, &thread_pointers));
    known.blocks.remove_from(&mut ranges);

    let mut private = memory.written().clone();
    remove(&mut private, memory.areas.iter().filter(|area| area.shared).map(|area| area.range.clone()));
    // Each dead stretch is the lower end of a stack.
    let whole = |dead: &Range<u64>| {
        unknown.get(&dead.start).or(memory.area(dead.start).map(|area| &area.range)).cloned()
    };
    let (stacks, mappings) =
        (dead_stacks.iter().filter_map(whole).collect(), program.iter().cloned().collect());
    Roots {
        uses: Uses { private, agent, allocator: allocator.clone(), stacks, mappings },
        threads: frozen.threads.iter().map(|thread| thread.thread_pointer).collect(),
        values: frozen
            .threads
            .iter()
            .flat_map(|thread| {
                thread
                    .values
                    .iter()
                    .chain([&thread.stack_pointer])
                    .map(|value| (thread.stack_pointer, *value))
            })
            .chain(super::generated::pointers(processor, memory, &ranges, known.blocks))
            .collect(),
        owners: owners(frozen, memory, known, &program, allocator),
        ranges,
        ..Roots::default()
    }
}

/// Whose each stretch of the roots is.
fn owners(
    frozen: &Frozen,
    memory: &ProcessMemory,
    known: &Knowledge,
    program: &RangeSet<u64>,
    allocator: Vec<Range<u64>>,
) -> RangeMap<u64, Holder> {
    let mapping = |range: &Range<u64>| {
        let file = memory.area(range.start).filter(|area| area.is_file()).map(|area| area.file_name());
        (range.clone(), Holder::Mapping(file.unwrap_or_default(), range.end - range.start))
    };
    // After a late attach, nobody saw who made the anonymous mappings.
    let unseen =
        memory.areas.iter().filter(|area| area.is_file() || !known.all_blocks_known).map(|area| &area.range);
    let older = allocator.into_iter().map(|range| (range, Holder::OlderBlock));
    let threads = frozen.threads.iter().flat_map(|thread| {
        let (name, base) = (
            thread_name(frozen.pid, thread.id).unwrap_or_else(|| thread.id.to_string()),
            thread.thread_pointer,
        );
        let stack = memory
            .area(thread.stack_pointer)
            .filter(|area| area.name == b"[stack]" || area.range.contains(&base));
        let top = stack.map_or(thread.stack_pointer.saturating_add(8), |area| area.range.end);
        let storage = Processor::of(known.layout).storage(base);
        [(thread.stack_pointer..top, Holder::Stack(name.clone())), (storage, Holder::ThreadLocal(name))]
    });
    unseen
        .chain(program.iter())
        .map(mapping)
        .chain(older)
        .chain(threads)
        .filter(|(range, _)| !range.is_empty())
        .collect()
}

/// The memory that blocks are carved from. It is taken out of `unknown` too.
fn allocator_memory(
    memory: &ProcessMemory,
    known: &Knowledge,
    program: &RangeSet<u64>,
    unknown: &mut RangeSet<u64>,
) -> Vec<Range<u64>> {
    let processor = Processor::of(known.layout);
    let mut found: Vec<_> = known.mappings.owned_by(Owner::Allocator).collect();
    for area in memory.areas.iter().filter(|area| area.name == b"[heap]") {
        // Without address randomisation the heap shares a mapping with the executable's globals.
        let start = area.range.start.max(memory.break_start.unwrap_or(0));
        found.extend(program.gaps(&(start..area.range.end.max(start))));
    }
    found.extend(unknown.iter().flat_map(|piece| glibc::heaps(memory, piece)));
    remove(unknown, found.iter().cloned());
    let blocks = unknown.iter().flat_map(|piece| known.blocks.within(piece.clone()));
    found.extend(
        blocks
            .filter(|block| block.address % processor.page == CHUNK_HEADER || block.size >= 16 * PAGE)
            .map(|block| processor.whole_pages(block.range())),
    );
    remove(unknown, found.iter().cloned());
    // An allocator that maps with raw system calls is given away by its blocks.
    found.extend(unknown.iter().filter_map(|piece| {
        let mut blocks = known.blocks.within(piece.clone());
        Some(processor.whole_pages(blocks.next()?.address..blocks.next_back()?.range().end))
    }));
    remove(unknown, found.iter().cloned());
    found
}

/// The allocator's own variables, which point at free memory and so into the blocks around it.
fn allocator_globals(memory: &ProcessMemory, known: &Knowledge, thread_pointers: &[u64]) -> Vec<Range<u64>> {
    let libc = known.layout.libc.get();
    let libc_data = memory
        .areas
        .iter()
        .filter(|area| area.writable && area.is_file() && libc.contains(&area.range.start));
    let mut found: Vec<_> = libc_data.filter_map(|area| glibc::main_arena(memory, &area.range)).collect();
    if known.dedicated_allocator {
        let storage = known.layout.allocator_tls.get();
        found.push(known.layout.allocator.get());
        found.extend(
            thread_pointers
                .iter()
                .map(|base| base.wrapping_add(storage.start)..base.wrapping_add(storage.end)),
        );
    }
    found
}

/// The stack below each live thread's pointer, and all of an ended thread's. Also returns the
/// thread pointers of both kinds.
fn dead_stacks(
    frozen: &Frozen,
    memory: &ProcessMemory,
    known: &Knowledge,
    unknown: &RangeSet<u64>,
) -> (Vec<Range<u64>>, Vec<u64>) {
    let mut in_use: Vec<u64> =
        frozen.threads.iter().flat_map(|thread| [thread.stack_pointer, thread.thread_pointer]).collect();
    in_use.sort_unstable();
    let is_unused = |range: &Range<u64>| {
        in_use.get(in_use.partition_point(|at| *at < range.start)).is_none_or(|at| *at >= range.end)
    };
    // Only a guard page shows where a stack begins.
    let guarded =
        |piece: &&Range<u64>| memory.area(piece.start.wrapping_sub(1)).is_some_and(|area| !area.readable);
    let (mut dead, processor) = (Vec::new(), Processor::of(known.layout));
    for thread in &frozen.threads {
        let first =
            memory.area(thread.stack_pointer).filter(|area| area.name == b"[stack]").map(|area| &area.range);
        let other = || {
            unknown
                .get(&thread.stack_pointer)
                .filter(guarded)
                .filter(|piece| piece.contains(&thread.thread_pointer))
        };
        dead.extend(first.or_else(other).map(|stack| stack.start..thread.stack_pointer).filter(is_unused));
    }
    let mut thread_pointers: Vec<u64> = frozen.threads.iter().map(|thread| thread.thread_pointer).collect();
    for piece in unknown.iter().filter(guarded).filter(|piece| is_unused(piece)) {
        if let Some(ended) = processor.thread_at_top(memory, piece.end) {
            dead.push(piece.start..processor.storage(ended).start);
            thread_pointers.push(ended);
        }
    }
    (dead, thread_pointers)
}
