//! Decides which memory keeps blocks alive.
//!
//! It starts from every page that the process has written, and takes away what is known not to be
//! the program's. Memory of unknown use stays in, so a mistake hides a leak and never invents one.

use super::freeze::Frozen;
use super::maps::{self, Area};
use super::memory::{PAGE, ProcessMemory};
use super::process::thread_name;
use super::processor::Processor;
use super::{glibc, musl, namespace, stacks};
use crate::knowledge::Knowledge;
use rangemap::{RangeMap, RangeSet};
use recording::Holder;
use scan::ranges::remove;
use scan::{Roots, Target, Uses};
use std::ops::Range;

/// glibc gives a large block a mapping of its own, with this much header.
const CHUNK_HEADER: u64 = 16;
/// The address that the kernel's pointers are credited to. Nothing can be mapped there.
const KERNEL: u64 = 1;

/// The memory and the registers that keep blocks alive.
pub fn roots(frozen: &Frozen, known: &Knowledge) -> Roots {
    let (layout, memory, processor) = (known.layout, &frozen.memory, Processor::of(known.layout));
    let regions = layout.taken_regions();
    let agent: Vec<_> = regions
        .chain([&layout.agent])
        .map(|span| processor.whole_pages(span.get()))
        .collect();
    let program: RangeSet<u64> = known.program_mappings.iter().cloned().collect();

    // What glibc, the loader and raw system calls mapped. The kernel merges neighbours, so the
    // pieces are told apart by taking the known ones away.
    let anonymous = memory
        .areas
        .iter()
        .filter(|area| area.is_anonymous() && area.writable);
    let mut unknown: RangeSet<u64> = anonymous.map(|area| area.range.clone()).collect();
    remove(
        &mut unknown,
        agent
            .iter()
            .chain(program.iter())
            .cloned()
            .chain(known.allocator_mappings.iter().cloned()),
    );

    let mut ranges = memory.written().clone();
    remove(&mut ranges, agent.iter().cloned());
    let musl = musl::heap(memory, layout.libc.get(), known.blocks);
    remove(&mut unknown, musl.memory.iter().cloned());
    let stacks = stacks::find(frozen, known, !musl.memory.is_empty());
    remove(&mut unknown, stacks.whole.iter().cloned());
    let mut allocator = allocator_memory(memory, known, &program, &mut unknown);
    allocator.extend(musl.memory.iter().cloned());
    if known.all_blocks_known {
        remove(&mut ranges, allocator.iter().cloned());
    }
    remove(&mut ranges, musl.memory);
    ranges.extend(musl.unknown.intersection(memory.written()));
    let dead: RangeSet<u64> = stacks
        .below
        .iter()
        .chain(&stacks.left)
        .filter(|range| !range.is_empty())
        .cloned()
        .collect();
    remove(&mut ranges, dead.iter().cloned());
    remove(
        &mut ranges,
        allocator_globals(memory, known, &stacks.thread_pointers),
    );
    ranges.extend(being_moved(frozen, known, &allocator).intersection(memory.written()));
    known.blocks.remove_from(&mut ranges);

    let mut private = memory.written().clone();
    remove(
        &mut private,
        memory
            .areas
            .iter()
            .filter(|area| area.shared)
            .map(|area| area.range.clone()),
    );
    let registers = frozen.threads.iter().flat_map(|thread| {
        let values = thread.values.iter().chain([&thread.stack_pointer]);
        values.map(|value| (thread.stack_pointer, *value))
    });
    let values = registers
        .chain(super::generated::pointers(
            processor,
            memory,
            &ranges,
            known.blocks,
        ))
        .chain(in_kernel(frozen, known).map(|value| (KERNEL, value)))
        .chain(stacks.kept.iter().map(|block| (0, *block)));
    Roots {
        threads: frozen
            .threads
            .iter()
            .map(|thread| thread.thread_pointer)
            .collect(),
        values: values.collect(),
        owners: owners(
            frozen,
            memory,
            known,
            &program,
            allocator.clone(),
            &stacks.whole,
        ),
        uses: Uses {
            private,
            agent,
            allocator,
            stacks: stacks.whole,
            mappings: program.into_iter().collect(),
        },
        ranges,
        dead: dead
            .into_iter()
            .filter(|range| known.blocks.within(range.clone()).next().is_some())
            .collect(),
        below_stack_pointers: stacks.below,
        in_flight: frozen.kernel.in_flight.clone(),
        ..Roots::default()
    }
}

/// The pointers that the kernel showed, and those that the agent saw go there.
fn in_kernel<'a>(frozen: &'a Frozen, known: &'a Knowledge) -> impl Iterator<Item = u64> + 'a {
    let is_running = |inner: u32| {
        let id = namespace::outer_thread(frozen.pid, inner);
        frozen.threads.iter().any(|thread| thread.id == id)
    };
    // What no thread has is a request for asynchronous I/O. Those end with their ring, which a copy lacks.
    let has_ring = |areas: Vec<Area>| {
        areas.is_empty() || areas.iter().any(|area| area.name.starts_with(b"/[aio]"))
    };
    let has_requests = known.holds.iter().any(|hold| hold.thread.is_none())
        && has_ring(maps::read(frozen.threads[0].id).unwrap_or_default());
    let holds = known
        .holds
        .iter()
        .filter(move |hold| hold.thread.map_or(has_requests, is_running));
    frozen
        .kernel
        .pointers
        .iter()
        .copied()
        .chain(holds.flat_map(|hold| hold.pointers))
}

/// Where the blocks may be that threads are resizing. Each is at its old address, or at one that its thread has at hand.
fn being_moved(frozen: &Frozen, known: &Knowledge, allocator: &[Range<u64>]) -> RangeSet<u64> {
    /// The allocator's frames are within this many words of the stack pointer.
    const FRAMES: usize = 96;
    if known.moving.is_empty() {
        return RangeSet::new();
    }
    let at_hand = frozen.threads.iter().flat_map(|thread| {
        thread
            .values
            .iter()
            .copied()
            .chain(frozen.memory.words::<FRAMES>(thread.stack_pointer & !7))
    });
    let gaps: RangeSet<u64> = known
        .moving
        .iter()
        .copied()
        .chain(at_hand)
        .filter_map(|start| known.blocks.gap_from(start))
        .collect();
    gaps.intersection(
        &allocator
            .iter()
            .filter(|range| !range.is_empty())
            .cloned()
            .collect(),
    )
    .collect()
}

/// Whose each stretch of the roots is.
fn owners(
    frozen: &Frozen,
    memory: &ProcessMemory,
    known: &Knowledge,
    program: &RangeSet<u64>,
    allocator: Vec<Range<u64>>,
    stacks: &[Range<u64>],
) -> RangeMap<u64, Holder> {
    let mapping = |range: &Range<u64>| {
        let file = memory
            .area(range.start)
            .filter(|area| area.is_file())
            .map(|area| area.file_name());
        (
            range.clone(),
            Holder::Mapping(file.unwrap_or_default(), range.end - range.start),
        )
    };
    // After a late attach, nobody saw who made the anonymous mappings.
    let unseen = memory
        .areas
        .iter()
        .filter(|area| area.is_file() || !known.all_blocks_known)
        .map(|area| &area.range);
    let older = allocator
        .into_iter()
        .map(|range| (range, Holder::OlderBlock));
    let threads = frozen.threads.iter().flat_map(|thread| {
        let (name, base) = (
            thread_name(frozen.pid, thread.id).unwrap_or_else(|| thread.id.to_string()),
            thread.thread_pointer,
        );
        let stack = stacks
            .iter()
            .find(|stack| stack.contains(&thread.stack_pointer));
        let top = stack.map_or(thread.stack_pointer.saturating_add(8), |stack| stack.end);
        let storage = Processor::of(known.layout).storage(base);
        [
            (thread.stack_pointer..top, Holder::Stack(name.clone())),
            (storage, Holder::ThreadLocal(name)),
        ]
    });
    unseen
        .chain(program.iter())
        .map(mapping)
        .chain(older)
        .chain(threads)
        .chain([(KERNEL..KERNEL + 1, Holder::Kernel)])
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
    let mut found: Vec<_> = known.allocator_mappings.clone();
    for area in memory.areas.iter().filter(|area| area.name == b"[heap]") {
        // Without address randomisation the heap shares a mapping with the executable's globals.
        let start = area.range.start.max(memory.break_start.unwrap_or(0));
        found.extend(program.gaps(&(start..area.range.end.max(start))));
    }
    found.extend(unknown.iter().flat_map(|piece| glibc::heaps(memory, piece)));
    remove(unknown, found.iter().cloned());
    let blocks = unknown
        .iter()
        .flat_map(|piece| known.blocks.within(piece.clone()));
    found.extend(
        blocks
            .filter(|block| {
                block.address % processor.page == CHUNK_HEADER || block.size >= 16 * PAGE
            })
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
fn allocator_globals(
    memory: &ProcessMemory,
    known: &Knowledge,
    thread_pointers: &[u64],
) -> Vec<Range<u64>> {
    let libc = known.layout.libc.get();
    // Each namespace of the loader's has a C library of its own.
    let is_libc =
        |area: &&Area| area.is_file() && (libc.contains(&area.range.start) || area.is_libc());
    let libc_data = memory
        .areas
        .iter()
        .filter(|area| area.writable)
        .filter(is_libc);
    let mut found: Vec<_> = libc_data
        .filter_map(|area| glibc::main_arena(memory, &area.range))
        .collect();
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
