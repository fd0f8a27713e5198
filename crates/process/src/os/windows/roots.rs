//! Decides which memory keeps blocks alive.
//!
//! It starts from all committed memory, and takes away what is known not to be the program's.
//! Memory of unknown use stays in, so a mistake hides a leak and never invents one.

use super::encoded;
use super::freeze::Frozen;
use super::memory::ProcessMemory;
use super::process::thread_name;
use super::stop::Thread;
use crate::knowledge::Knowledge;
use rangemap::{RangeMap, RangeSet};
use recording::{Holder, Origin, SiteId};
use scan::ranges::remove;
use scan::{Roots, Target, Uses};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::System::Memory::{MEM_IMAGE, MEM_PRIVATE};

/// In words: the length of a thread's environment block, and where it has the list of each module's
/// thread-local variables.
const ENVIRONMENT_LEN: u64 = 1024;
const STORAGE_LIST: u64 = 11;
const MAX_STORAGES: u64 = 4096;
/// What the third word of each segment of an NT heap begins with.
const SEGMENT_SIGNATURE: u32 = 0xffee_ffee;

/// The memory and the registers that keep blocks alive.
pub fn roots(frozen: &Frozen, known: &Knowledge) -> Roots {
    let (layout, memory) = (known.layout, &frozen.memory);
    let regions = layout.taken_regions();
    let mut ranges = memory.written().clone();
    let agent: Vec<_> = regions
        .chain([&layout.agent, &layout.ledger])
        .map(|span| span.get())
        .collect();
    remove(&mut ranges, agent.iter().cloned());

    let stacks: Vec<_> = frozen
        .threads
        .iter()
        .map(|thread| stack(memory, known, thread))
        .collect();
    let mut unexplained: RangeSet<u64> = memory
        .allocations()
        .filter(|(_, kind)| *kind != MEM_IMAGE)
        .map(|(range, _)| range)
        .collect();
    remove(&mut unexplained, stacks.iter().flatten().cloned());
    let dead = frozen
        .threads
        .iter()
        .zip(&stacks)
        .filter_map(|(thread, stack)| {
            stack
                .as_ref()
                .map(|stack| stack.start..thread.stack_pointer.unwrap_or(stack.end))
        });
    remove(&mut ranges, dead);

    let heaps = heap_memory(memory, known, &unexplained);
    remove(&mut unexplained, heaps.iter().cloned());
    if known.all_blocks_known {
        remove(&mut ranges, heaps.iter().cloned());
    }
    // A block that a thread is resizing is in no table.
    let moved: RangeSet<u64> = known
        .moving
        .iter()
        .filter_map(|start| known.blocks.gap_from(*start))
        .collect();
    ranges.extend(moved.intersection(&heaps.iter().cloned().collect()));
    known.blocks.remove_from(&mut ranges);

    let mut private = memory.written().clone();
    remove(
        &mut private,
        memory
            .allocations()
            .filter(|(_, kind)| *kind != MEM_PRIVATE)
            .map(|(range, _)| range),
    );
    let own = known.program_mappings.clone();
    let uses = Uses {
        private,
        agent,
        allocator: heaps.clone(),
        stacks: stacks.iter().flatten().cloned().collect(),
        mappings: own,
    };

    let mappings = memory
        .allocations()
        .filter(|(range, _)| unexplained.contains(&range.start));
    let mut owners: RangeMap<u64, Holder> = mappings
        .map(|(range, _)| {
            (
                range.clone(),
                Holder::Mapping(String::new(), range.end - range.start),
            )
        })
        .chain(heaps.into_iter().map(|range| (range, Holder::OlderBlock)))
        .collect();
    let mut values = encoded::pointers(memory, known);
    for (thread, stack) in frozen.threads.iter().zip(stacks) {
        let name =
            thread_name(memory.process.pid, thread.id).unwrap_or_else(|| thread.id.to_string());
        let storage = storage(memory, known, thread);
        ranges.extend(storage.iter().cloned());
        let environment = thread.environment
            ..thread
                .environment
                .saturating_add(ENVIRONMENT_LEN * memory.word_len());
        owners.extend(
            storage
                .into_iter()
                .chain([environment])
                .filter(|range| !range.is_empty())
                .map(|range| (range, Holder::ThreadLocal(name.clone()))),
        );
        if let Some(pointer) = thread
            .stack_pointer
            .filter(|pointer| *pointer < u64::MAX - 8)
        {
            owners.insert(
                pointer..stack.map_or(pointer + 8, |stack| stack.end),
                Holder::Stack(name),
            );
            values.extend(
                thread
                    .values
                    .iter()
                    .chain([&pointer])
                    .map(|value| (pointer, *value)),
            );
        }
    }
    values.extend(systems_own(known).map(|block| (0, block)));
    Roots {
        ranges,
        values,
        owners,
        uses,
        ..Roots::default()
    }
}

/// The whole of the stack that the system made for a thread or its fiber, if it is on that.
fn stack(memory: &ProcessMemory, known: &Knowledge, thread: &Thread) -> Option<Range<u64>> {
    let [top, limit] = memory.words(thread.environment.wrapping_add(memory.word_len()));
    let whole = memory
        .area(top.wrapping_sub(8))
        .filter(|area| area.kind == MEM_PRIVATE)?
        .allocation..top;
    // A library of coroutines may point the block at memory of its own, among other things.
    let is_systems = whole.start < limit
        && memory
            .area(whole.start)
            .is_none_or(|area| !memory.written().contains(&area.range.start));
    let is_on_it = thread
        .stack_pointer
        .is_none_or(|pointer| (whole.start..whole.end).contains(&pointer));
    (is_systems && is_on_it && known.blocks.within(whole.clone()).next().is_none()).then_some(whole)
}

/// The blocks in which the loader keeps a thread's `thread_local` variables.
fn storage(memory: &ProcessMemory, known: &Knowledge, thread: &Thread) -> Vec<Range<u64>> {
    let block = |pointer: u64| {
        known
            .blocks
            .find(pointer)
            .map(|(index, _)| known.blocks.get(index).range())
    };
    let [list] = memory.words(
        thread
            .environment
            .wrapping_add(STORAGE_LIST * memory.word_len()),
    );
    let mut pointers = vec![
        0;
        block(list).map_or(0, |range| ((range.end - list) / memory.word_len())
            .min(MAX_STORAGES)) as usize
    ];
    memory.read_words(list, &mut pointers);
    pointers
        .into_iter()
        .filter_map(block)
        .filter(|range| !range.is_empty())
        .collect()
}

/// The allocations that blocks are carved from.
fn heap_memory(
    memory: &ProcessMemory,
    known: &Knowledge,
    unexplained: &RangeSet<u64>,
) -> Vec<Range<u64>> {
    let handles: Vec<u64> = known
        .heaps
        .iter()
        .map(|heap| heap.handle.load(Relaxed))
        .take_while(|handle| *handle != 0)
        .collect();
    let is_heap = |range: &Range<u64>| {
        known.blocks.within(range.clone()).next().is_some()
            || handles.contains(&range.start)
            || memory.words::<1>(range.start + 2 * memory.word_len())[0] as u32 == SEGMENT_SIGNATURE
    };
    let private = memory
        .allocations()
        .filter(|(range, kind)| *kind == MEM_PRIVATE && unexplained.contains(&range.start));
    private.map(|(range, _)| range).filter(is_heap).collect()
}

/// The blocks that Windows allocated for itself: in ntdll, or in a system library that ntdll had
/// called, as when it loads one. It holds some of these only through the kernel, and loses a few
/// for good. If they pile up, that still shows as growth.
fn systems_own<'a>(known: &'a Knowledge) -> impl Iterator<Item = u64> + 'a {
    let (recording, ntdll) = (known.recording, known.layout.libc.get().start);
    let is_windows_own = |module: &&recording::Module| {
        module.origin != Origin::Program
            && !Origin::is_in_a_package(&String::from_utf8_lossy(&module.path).to_lowercase())
    };
    let is_own = |site: SiteId| {
        let modules = recording
            .frames_of(known.process.stack(site))
            .map(|frame| recording.module_of(frame));
        let mut system = modules.map_while(|module| module.filter(is_windows_own));
        system.any(|module| module.bias == ntdll)
    };
    let sites: Vec<bool> = known.process.site_ids().map(is_own).collect();
    known
        .blocks
        .iter()
        .filter(move |block| block.site.is_some_and(|site| sites[site.index()]))
        .map(|block| block.address)
}
