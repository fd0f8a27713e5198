//! Decides which memory keeps blocks alive.
//!
//! It starts from all committed memory, and takes away what is known not to be the program's.
//! Memory of unknown use stays in, so a mistake hides a leak and never invents one.

use super::encoded;
use super::freeze::Frozen;
use super::memory::ProcessMemory;
use super::process::thread_name;
use super::stop::Thread;
use crate::root_hints::RootHints;
use rangemap::{RangeMap, RangeSet};
use recording::{Holder, Module, Origin, SiteId};
use scan::ranges::remove;
use scan::{Roots, Target, Uses};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::System::Memory::{MEM_IMAGE, MEM_PRIVATE};

/// The length of a thread's environment block, in words.
const ENVIRONMENT_LEN: u64 = 1024;
/// The word in that block that has the top of the thread's stack. The next has its limit.
const STACK_TOP: u64 = 1;
/// The word in that block that points to the list of each module's thread-local variables.
const STORAGE_LIST: u64 = 11;
/// The most of that list that is read.
const MAX_STORAGES: u64 = 4096;
/// What the third word of each segment of an NT heap begins with.
const SEGMENT_SIGNATURE: u32 = 0xffee_ffee;

/// The memory and the registers that keep blocks alive.
pub fn roots(frozen: &Frozen, hints: &RootHints) -> Roots {
    let memory = &frozen.memory;
    let agent = agent_memory(hints);
    let mut stacks = Vec::new();
    for thread in &frozen.threads {
        stacks.push(stack(memory, hints, thread));
    }
    let known_stacks: Vec<_> = stacks.iter().flatten().cloned().collect();

    // What is no module, stack or heap is taken for a mapping of the program's.
    let mut unexplained: RangeSet<u64> = allocations_but(memory, MEM_IMAGE).collect();
    remove(&mut unexplained, known_stacks.iter().cloned());
    let heaps = heap_memory(memory, hints, &unexplained);
    remove(&mut unexplained, heaps.iter().cloned());

    let mut ranges = memory.written().clone();
    remove(&mut ranges, agent.iter().cloned());
    for (thread, stack) in frozen.threads.iter().zip(&stacks) {
        if let Some(stack) = stack {
            let dead = stack.start..thread.stack_pointer.unwrap_or(stack.end);
            remove(&mut ranges, [dead]);
        }
    }
    // Otherwise the heaps may have older blocks, which nothing tells from free memory.
    if hints.all_blocks_known {
        remove(&mut ranges, heaps.iter().cloned());
    }
    ranges.extend(moving_blocks(hints, &heaps));
    hints.blocks.remove_from(&mut ranges);

    let mut private = memory.written().clone();
    remove(&mut private, allocations_but(memory, MEM_PRIVATE));
    let mut roots = Roots {
        ranges,
        values: encoded::pointers(memory, hints),
        owners: owners(memory, &unexplained, &heaps),
        uses: Uses {
            private,
            agent,
            allocator: heaps,
            stacks: known_stacks,
            mappings: hints.program_mappings.clone(),
        },
        ..Roots::default()
    };
    for (thread, stack) in frozen.threads.iter().zip(stacks) {
        add_thread(&mut roots, memory, hints, thread, stack);
    }
    // No root has the address zero, so these are credited to the runtime.
    let held_by_windows = systems_own(hints).map(|block| (0, block));
    roots.values.extend(held_by_windows);
    roots
}

/// The agent's tables, its image and its ledger.
fn agent_memory(hints: &RootHints) -> Vec<Range<u64>> {
    let layout = hints.layout;
    let tables = layout.taken_regions();
    let spans = tables.chain([&layout.agent, &layout.ledger]);
    spans.map(|span| span.get()).collect()
}

/// The allocations of all other kinds than this.
fn allocations_but(memory: &ProcessMemory, unwanted: u32) -> impl Iterator<Item = Range<u64>> {
    let all = memory.allocations();
    let others = all.filter(move |(_, kind)| *kind != unwanted);
    others.map(|(range, _)| range)
}

/// A block that a thread is resizing is in no table. It is a root as far as it may reach.
fn moving_blocks(hints: &RootHints, heaps: &[Range<u64>]) -> Vec<Range<u64>> {
    let starts = hints.moving.iter();
    let gaps = RangeSet::from_iter(starts.filter_map(|start| hints.blocks.gap_from(*start)));
    let heaps = RangeSet::from_iter(heaps.iter().cloned());
    gaps.intersection(&heaps).collect()
}

/// Whose the mappings and the heaps are.
fn owners(
    memory: &ProcessMemory,
    unexplained: &RangeSet<u64>,
    heaps: &[Range<u64>],
) -> RangeMap<u64, Holder> {
    let mut owners = RangeMap::new();
    for (range, _) in memory.allocations() {
        if unexplained.contains(&range.start) {
            let size = range.end - range.start;
            owners.insert(range, Holder::Mapping(String::new(), size));
        }
    }
    for heap in heaps {
        owners.insert(heap.clone(), Holder::OlderBlock);
    }
    owners
}

/// Adds a thread's variables and registers, and names it as the owner of those and of its `stack`.
fn add_thread(
    roots: &mut Roots,
    memory: &ProcessMemory,
    hints: &RootHints,
    thread: &Thread,
    stack: Option<Range<u64>>,
) {
    let name = thread_name(memory.process.pid, thread.id).unwrap_or_else(|| thread.id.to_string());
    let storage = storage(memory, hints, thread);
    roots.ranges.extend(storage.iter().cloned());
    let environment_len = ENVIRONMENT_LEN * memory.word_len();
    let environment = thread.environment..thread.environment.saturating_add(environment_len);
    for range in storage.into_iter().chain([environment]) {
        if !range.is_empty() {
            let owner = Holder::ThreadLocal(name.clone());
            roots.owners.insert(range, owner);
        }
    }

    // An exiting thread's pointer comes from the ledger, which the program may have overwritten.
    let is_plausible = |pointer: &u64| *pointer < u64::MAX - 8;
    let Some(pointer) = thread.stack_pointer.filter(is_plausible) else {
        return;
    };
    // The registers are credited to the stack pointer, so that address needs an owner in any case.
    let end = stack.map_or(pointer + 8, |stack| stack.end);
    roots.owners.insert(pointer..end, Holder::Stack(name));
    for value in thread.values.iter().chain([&pointer]) {
        roots.values.push((pointer, *value));
    }
}

/// The address of the word with this index in a thread's environment block.
fn environment_field(memory: &ProcessMemory, thread: &Thread, index: u64) -> u64 {
    thread.environment.wrapping_add(index * memory.word_len())
}

/// The whole of the stack that the system made for a thread or its fiber, if it is on that.
fn stack(memory: &ProcessMemory, hints: &RootHints, thread: &Thread) -> Option<Range<u64>> {
    let [top, limit] = memory.words(environment_field(memory, thread, STACK_TOP));
    let highest = memory.area(top.wrapping_sub(8))?;
    if highest.kind != MEM_PRIVATE {
        return None;
    }
    let whole = highest.allocation..top;

    // A library of coroutines may point the block at memory of its own, among other things. The
    // system's stacks begin below their limit, with pages that cannot be used.
    let lowest = memory.area(whole.start);
    let starts_unusable = lowest.is_none_or(|area| !memory.written().contains(&area.range.start));
    let is_systems = whole.start < limit && starts_unusable;
    let stack_pointer = thread.stack_pointer;
    let is_on_it = stack_pointer.is_none_or(|pointer| whole.contains(&pointer));
    (is_systems && is_on_it && !has_blocks(hints, &whole)).then_some(whole)
}

fn has_blocks(hints: &RootHints, range: &Range<u64>) -> bool {
    hints.blocks.within(range.clone()).next().is_some()
}

/// The addresses of the block that `pointer` points into.
fn block_around(hints: &RootHints, pointer: u64) -> Option<Range<u64>> {
    let (index, _) = hints.blocks.find(pointer)?;
    Some(hints.blocks.get(index).range())
}

/// The blocks in which the loader keeps a thread's `thread_local` variables.
fn storage(memory: &ProcessMemory, hints: &RootHints, thread: &Thread) -> Vec<Range<u64>> {
    let [list] = memory.words(environment_field(memory, thread, STORAGE_LIST));
    // The list is a block itself, which tells how long it is.
    let Some(list_block) = block_around(hints, list) else {
        return Vec::new();
    };
    let len = (list_block.end - list) / memory.word_len();
    let mut pointers = vec![0; len.min(MAX_STORAGES) as usize];
    memory.read_words(list, &mut pointers);
    pointers
        .into_iter()
        .filter_map(|pointer| block_around(hints, pointer))
        .filter(|block| !block.is_empty())
        .collect()
}

/// The allocations that blocks are carved from.
fn heap_memory(
    memory: &ProcessMemory,
    hints: &RootHints,
    unexplained: &RangeSet<u64>,
) -> Vec<Range<u64>> {
    // A heap's handle is the address of its first segment.
    let handles = hints.heaps.iter().map(|heap| heap.handle.load(Relaxed));
    let handles: Vec<u64> = handles.take_while(|handle| *handle != 0).collect();
    let mut heaps = Vec::new();
    for (range, kind) in memory.allocations() {
        if kind != MEM_PRIVATE || !unexplained.contains(&range.start) {
            continue;
        }
        let is_heap = has_blocks(hints, &range)
            || handles.contains(&range.start)
            || has_segment_signature(memory, range.start);
        if is_heap {
            heaps.push(range);
        }
    }
    heaps
}

fn has_segment_signature(memory: &ProcessMemory, start: u64) -> bool {
    let [third_word] = memory.words(start + 2 * memory.word_len());
    third_word as u32 == SEGMENT_SIGNATURE
}

/// The blocks that Windows allocated for itself. It holds some of these only through the kernel,
/// and loses a few for good. If they pile up, that still shows as growth.
fn systems_own<'a>(hints: &'a RootHints) -> impl Iterator<Item = u64> + 'a {
    let sites = hints.process.heap.site_ids();
    let is_systems: Vec<bool> = sites.map(|site| is_systems_site(hints, site)).collect();
    let blocks = hints.blocks.iter();
    blocks
        .filter(move |block| block.site.is_some_and(|site| is_systems[site.index()]))
        .map(|block| block.address)
}

/// Whether a site is in ntdll, or in a system library that ntdll had called, as when it loads one.
fn is_systems_site(hints: &RootHints, site: SiteId) -> bool {
    let recording = hints.recording;
    let ntdll = hints.layout.libc.get().start;
    for frame in recording.frames_of(hints.process.heap.stack(site)) {
        let Some(module) = recording.module_of(frame) else {
            return false;
        };
        if !is_part_of_windows(module) {
            return false;
        }
        if module.bias == ntdll {
            return true;
        }
    }
    false
}

fn is_part_of_windows(module: &Module) -> bool {
    if module.origin == Origin::Program {
        return false;
    }
    let path = String::from_utf8_lossy(&module.path).to_lowercase();
    !Origin::is_in_a_package(&path)
}
