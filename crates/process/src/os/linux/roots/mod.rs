//! Decides which memory keeps blocks alive.
//!
//! It starts from every page that the process has written, and takes away what is known not to be
//! the program's. Memory of unknown use stays in, so a mistake hides a leak and never invents one.

mod allocator;
mod owners;

use super::freeze::Frozen;
use super::maps;
use super::memory::ProcessMemory;
use super::processor::Processor;
use super::stop::Thread;
use super::{generated, musl, namespace, stacks};
use crate::root_hints::RootHints;
use rangemap::RangeSet;
use scan::ranges::remove;
use scan::{Roots, Target, Uses};
use std::ops::Range;

/// The address that the kernel's pointers are credited to. Nothing can be mapped there.
const KERNEL: u64 = 1;
/// The address that pointers are credited to which have no holder to show.
const NOWHERE: u64 = 0;

/// The memory and the registers that keep blocks alive.
pub fn roots(frozen: &Frozen, hints: &RootHints) -> Roots {
    let memory = &frozen.memory;
    let processor = Processor::of(hints.layout);
    let agent: Vec<_> = hints
        .layout
        .taken_regions()
        .chain([&hints.layout.agent])
        .map(|span| processor.whole_pages(span.get()))
        .collect();
    let program: RangeSet<u64> = hints.program_mappings.iter().cloned().collect();
    let musl = musl::heap(memory, hints.layout.libc.get(), hints.blocks);
    let is_musl = !musl.memory.is_empty();
    let stacks = stacks::find(frozen, hints, is_musl);

    // What glibc, the loader and raw system calls mapped. The kernel merges neighbours, so the
    // pieces are told apart by taking the known ones away.
    let mut unknown = writable_anonymous(memory);
    remove(&mut unknown, agent.iter().cloned());
    remove(&mut unknown, program.iter().cloned());
    remove(&mut unknown, hints.allocator_mappings.iter().cloned());
    remove(&mut unknown, musl.memory.iter().cloned());
    remove(&mut unknown, stacks.whole.iter().cloned());
    let mut allocator = allocator::heaps(memory, hints, &program, unknown);
    allocator.extend(musl.memory.iter().cloned());

    let mut ranges = memory.written().clone();
    remove(&mut ranges, agent.iter().cloned());
    // After a late attach, the allocator's memory has blocks that the agent never saw.
    if hints.all_blocks_known {
        remove(&mut ranges, allocator.iter().cloned());
    }
    remove(&mut ranges, musl.memory);
    ranges.extend(musl.unknown.intersection(memory.written()));
    let dead = stacks.dead();
    remove(&mut ranges, dead.iter().cloned());
    remove(
        &mut ranges,
        allocator::globals(memory, hints, &stacks.thread_pointers),
    );
    let being_moved = allocator::being_moved(frozen, hints, &allocator);
    ranges.extend(being_moved.intersection(memory.written()));
    hints.blocks.remove_from(&mut ranges);

    // Pointers that are in none of these ranges, each after the address that it is credited to.
    let mut values: Vec<(u64, u64)> = frozen.threads.iter().flat_map(registers).collect();
    values.extend(generated::pointers(
        processor,
        memory,
        &ranges,
        hints.blocks,
    ));
    values.extend(in_kernel(frozen, hints).map(|value| (KERNEL, value)));
    values.extend(stacks.kept.iter().map(|block| (NOWHERE, *block)));

    let has_blocks = |range: &Range<u64>| hints.blocks.within(range.clone()).next().is_some();
    Roots {
        threads: frozen
            .threads
            .iter()
            .map(|thread| thread.thread_pointer)
            .collect(),
        values,
        owners: owners::of(frozen, hints, &program, &allocator, &stacks.whole),
        uses: Uses {
            private: written_privately(memory),
            agent,
            allocator,
            stacks: stacks.whole,
            mappings: program.into_iter().collect(),
        },
        ranges,
        dead: dead.into_iter().filter(has_blocks).collect(),
        below_stack_pointers: stacks.below,
        in_flight: frozen.kernel.in_flight.clone(),
        ..Roots::default()
    }
}

fn writable_anonymous(memory: &ProcessMemory) -> RangeSet<u64> {
    let areas = memory.areas.iter();
    let wanted = areas.filter(|area| area.is_anonymous() && area.writable);
    wanted.map(|area| area.range.clone()).collect()
}

fn written_privately(memory: &ProcessMemory) -> RangeSet<u64> {
    let mut private = memory.written().clone();
    let shared = memory.areas.iter().filter(|area| area.shared);
    remove(&mut private, shared.map(|area| area.range.clone()));
    private
}

/// A thread's registers, which are credited to its stack.
fn registers(thread: &Thread) -> impl Iterator<Item = (u64, u64)> {
    let values = thread.values.iter().chain([&thread.stack_pointer]);
    values.map(|value| (thread.stack_pointer, *value))
}

/// The pointers that the kernel showed, and those that the agent saw go there.
fn in_kernel<'a>(frozen: &'a Frozen, hints: &'a RootHints) -> impl Iterator<Item = u64> + 'a {
    // What no thread has is a request for asynchronous I/O. Those end with their ring.
    let has_requests =
        hints.holds.iter().any(|hold| hold.thread.is_none()) && may_have_ring(frozen);
    let holds = hints.holds.iter().filter(move |hold| match hold.thread {
        Some(thread) => is_running(frozen, thread),
        None => has_requests,
    });
    let shown = frozen.kernel.pointers.iter().copied();
    shown.chain(holds.flat_map(|hold| hold.pointers))
}

/// Whether the process has the thread that it calls `inner`.
fn is_running(frozen: &Frozen, inner: u32) -> bool {
    let id = namespace::outer_thread(frozen.pid, inner);
    frozen.threads.iter().any(|thread| thread.id == id)
}

/// A copy lacks the ring for asynchronous I/O, so this looks at the process itself.
fn may_have_ring(frozen: &Frozen) -> bool {
    let areas = maps::read(frozen.threads[0].id).unwrap_or_default();
    areas.is_empty() || areas.iter().any(|area| area.name.starts_with(b"/[aio]"))
}
