//! The threads' stacks, from the C library's own records of how it made them.
//!
//! The list of mappings cannot tell them: stacks without a guard page merge into one mapping, and
//! from glibc 2.42 a guard is no mapping of its own. A thread's descriptor has its stack's start
//! and size, and glibc links all descriptors, also those of the stacks that it keeps for later
//! threads.

use super::freeze::Frozen;
use super::glibc;
use super::maps::Area;
use super::memory::{PAGE, ProcessMemory};
use super::processor::Processor;
use crate::root_hints::RootHints;
use ledger::table::address_of;
use rangemap::RangeSet;
use rustc_hash::FxHashSet;
use scan::{Blocks, Target};
use std::ops::Range;

/// A descriptor is shorter than this many words.
pub const DESCRIPTOR_WORDS: usize = 320;
/// Between a descriptor and its stack's end there is at most this, besides the modules'
/// thread-local storage.
const TOP_SLACK: u64 = 64 << 10;
/// No true list is longer, so a damaged one ends here.
const MOST_THREADS: usize = 1 << 20;
/// The loader's and the thread library's variables are within this many bytes.
const LARGEST_DATA: u64 = 64 << 10;
/// No program has this many modules with thread-local storage.
const MOST_MODULES: u64 = 4096;

/// The part of a `stack` above any guard of the program's own, as a JVM has. `None` unless all of
/// it is mapped.
fn usable(areas: &[Area], stack: Range<u64>) -> Option<Range<u64>> {
    let first = areas.partition_point(|area| area.range.end <= stack.start);
    let overlapping = areas[first..]
        .iter()
        .take_while(|area| area.range.start < stack.end);
    let mut start = stack.start;
    let mut mapped_end = stack.start;
    for area in overlapping {
        if area.range.start > mapped_end {
            return None;
        }
        mapped_end = area.range.end;
        if !area.writable {
            start = mapped_end;
        }
    }
    (mapped_end >= stack.end).then_some(start..stack.end)
}

/// The stack that the `words` of the descriptor at `address` name, without its guard.
pub fn named_by(
    address: u64,
    words: &[u64],
    storage_len: u64,
    areas: &[Area],
) -> Option<Range<u64>> {
    words.windows(4).find_map(|record| {
        let &[start, size, third, fourth] = record else {
            return None;
        };
        let end = start.checked_add(size)?;
        let holds_descriptor = start != 0 && start < address && address < end;
        if !holds_descriptor || end - address > storage_len + TOP_SLACK {
            return None;
        }
        // glibc goes on with the guard's size, and musl with the stack's top and its usable size.
        let above_guard = if third < size {
            start + third
        } else {
            third.checked_sub(fourth)?
        };
        if !(start..address).contains(&above_guard) {
            return None;
        }
        // A thread-specific key's count and value can add up to such an end too, from a start that
        // is not mapped.
        usable(areas, above_guard..end).filter(|stack| stack.start < address)
    })
}

#[derive(Default)]
pub struct Stacks {
    /// Every stack, in use or not.
    pub whole: Vec<Range<u64>>,
    /// What lies below the stack pointers of the threads that run.
    pub below: Vec<Range<u64>>,
    /// What the threads that have ended left behind.
    pub left: Vec<Range<u64>>,
    /// Where the blocks and stacks are that the C library keeps for those, and will use again.
    pub kept: Vec<u64>,
    /// The pointers of the threads of both kinds.
    pub thread_pointers: Vec<u64>,
}

impl Stacks {
    /// The parts that no frame is using.
    pub fn dead(&self) -> RangeSet<u64> {
        let parts = self.below.iter().chain(&self.left);
        parts.filter(|range| !range.is_empty()).cloned().collect()
    }
}

/// The stack pointers of the threads that run, in order.
struct StackPointers(Vec<u64>);

impl StackPointers {
    fn of(frozen: &Frozen) -> Self {
        let mut all: Vec<_> = frozen
            .threads
            .iter()
            .map(|thread| thread.stack_pointer)
            .collect();
        all.sort_unstable();
        StackPointers(all)
    }

    /// A thread may have been given a part of another's stack.
    fn any_in(&self, range: &Range<u64>) -> bool {
        let first = self.0.partition_point(|pointer| *pointer < range.start);
        self.0
            .get(first)
            .is_some_and(|pointer| *pointer < range.end)
    }
}

struct Finder<'a> {
    memory: &'a ProcessMemory,
    processor: Processor,
}

impl Finder<'_> {
    fn stack(&self, thread_pointer: u64) -> Option<Range<u64>> {
        let descriptor = self.processor.descriptor(thread_pointer);
        let words = self.memory.words::<DESCRIPTOR_WORDS>(descriptor);
        named_by(
            descriptor,
            &words,
            self.processor.static_tls,
            &self.memory.areas,
        )
    }

    /// Whether `node` is in a ring of two or more, each with the address of the next and of the one
    /// before.
    fn is_linked(&self, node: u64, links: [u64; 2]) -> bool {
        let lead_to_others = links
            .iter()
            .all(|link| *link != node && self.memory.written().contains(link));
        if !lead_to_others {
            return false;
        }
        let [_, before_next] = self.memory.words(links[0]);
        before_next == node
    }

    /// Such nodes among the `words` at `start`.
    fn nodes(&self, start: u64, words: &[u64]) -> Vec<u64> {
        let pairs = (start..).step_by(8).zip(words.windows(2));
        pairs
            .filter(|(node, pair)| self.is_linked(*node, [pair[0], pair[1]]))
            .map(|(node, _)| node)
            .collect()
    }

    /// The nodes of a ring, without its `head`.
    fn ring(&self, head: u64) -> impl Iterator<Item = u64> {
        let after = move |node: &u64| {
            let [next] = self.memory.words(*node);
            (next != head && next != 0).then_some(next)
        };
        std::iter::successors(after(&head), after).take(MOST_THREADS)
    }

    /// The pointers of the threads in glibc's lists, whose heads are among the loader's variables,
    /// or before 2.34 among the thread library's. Any `running` thread shows where a descriptor has
    /// its links.
    fn listed(&self, running: u64) -> Vec<u64> {
        let descriptor = self.processor.descriptor(running);
        let first_half = self.memory.words::<{ DESCRIPTOR_WORDS / 2 }>(descriptor);
        let Some(&own_node) = self.nodes(descriptor, &first_half).first() else {
            return Vec::new();
        };
        let distance = own_node.wrapping_sub(running);
        let has_heads = |area: &&Area| area.writable && (area.is_loader() || area.is_libpthread());
        let mut found = Vec::new();
        for data in self.memory.areas.iter().filter(has_heads) {
            let mut words = vec![0; data.size().min(LARGEST_DATA) as usize / 8];
            self.memory.read(data.range.start, &mut words);
            for head in self.nodes(data.range.start, &words) {
                found.extend(self.ring(head).map(|node| node.wrapping_sub(distance)));
            }
        }
        found
    }

    /// The pointers of the threads whose stacks follow a guard. musl unlinks a thread that has
    /// ended. Unless it is to be joined, its stack is gone by then.
    fn guarded(&self) -> Vec<u64> {
        let areas = &self.memory.areas;
        let mut found = Vec::new();
        for (guard, stack) in areas.iter().zip(areas.iter().skip(1)) {
            if !guard.readable && stack.writable && stack.is_anonymous() {
                found.extend(glibc::thread_at_top(self.memory, stack.range.end));
            }
        }
        found
    }

    /// The blocks of a thread's table of storage, and of the storage of the libraries that were
    /// loaded late.
    fn storage_blocks(&self, thread_pointer: u64, blocks: &Blocks) -> Vec<Range<u64>> {
        let [table] = self
            .memory
            .words(self.processor.storage_table(thread_pointer));
        let Some(table) = block_at(blocks, table) else {
            return Vec::new();
        };
        // Each module has two words in it.
        let mut pointers = vec![0; ((table.end - table.start) / 8).min(2 * MOST_MODULES) as usize];
        self.memory.read(table.start, &mut pointers);
        pointers
            .into_iter()
            .filter_map(|pointer| block_at(blocks, pointer))
            .chain([table])
            .collect()
    }
}

fn block_at(blocks: &Blocks, pointer: u64) -> Option<Range<u64>> {
    let (index, _) = blocks.find(pointer)?;
    Some(blocks.get(index).range())
}

fn may_be_joined(hints: &RootHints, thread_pointer: u64) -> bool {
    let key = address_of(ledger::Resource::Thread, thread_pointer / PAGE);
    hints
        .joinable
        .is_none_or(|joinable| joinable.binary_search(&key).is_ok())
}

/// The stacks of the threads that run, and of those that have ended.
pub fn find(frozen: &Frozen, hints: &RootHints, is_musl: bool) -> Stacks {
    let memory = &frozen.memory;
    let processor = Processor::of(hints.layout);
    let finder = Finder { memory, processor };
    let in_use = StackPointers::of(frozen);
    let mut stacks = Stacks::default();

    let first = memory.areas.iter().find(|area| area.is_first_stack());
    let first = first.map(|area| area.range.clone());
    stacks.whole.extend(first.clone());
    for thread in &frozen.threads {
        let made = finder.stack(thread.thread_pointer);
        stacks.whole.extend(made.clone());
        // On a fiber's stack or an alternate one, it may have anything anywhere on its own.
        if let Some(own) = made.or(first.clone())
            && own.contains(&thread.stack_pointer)
        {
            let below = own.start..thread.stack_pointer;
            if !in_use.any_in(&below) {
                stacks.below.push(below);
            }
        }
        stacks.thread_pointers.push(thread.thread_pointer);
    }

    let mut seen: FxHashSet<u64> = stacks.thread_pointers.iter().copied().collect();
    let candidates = if is_musl {
        finder.guarded()
    } else if let Some(running) = frozen.threads.first() {
        finder.listed(running.thread_pointer)
    } else {
        Vec::new()
    };
    for ended in candidates
        .into_iter()
        .filter(|pointer| seen.insert(*pointer))
    {
        let Some(stack) = finder.stack(ended).filter(|stack| !in_use.any_in(stack)) else {
            continue;
        };
        let descriptor = processor.descriptor(ended);
        if may_be_joined(hints, ended) {
            // Its descriptor has its result, until that is asked for.
            stacks.left.push(stack.start..descriptor);
            stacks.left.push(processor.variables(ended));
        } else {
            stacks.left.push(stack.clone());
        }
        let storage = finder.storage_blocks(ended, hints.blocks);
        stacks.kept.extend(storage.iter().map(|block| block.start));
        // Before glibc 2.34, a stack is a mapping like any other, and the links to it are in other
        // dead stacks.
        if !is_musl {
            stacks.kept.push(descriptor);
        }
        stacks.left.extend(storage);
        stacks.whole.push(stack);
        stacks.thread_pointers.push(ended);
    }
    stacks
}
