//! The threads' stacks, from the C library's own records of how it made them.
//!
//! The list of mappings cannot tell them: stacks without a guard page merge into one mapping, and from
//! glibc 2.42 a guard is no mapping of its own. A thread's descriptor has its stack's start and size,
//! and glibc links all descriptors, also those of the stacks that it keeps for later threads.

use super::freeze::Frozen;
use super::glibc;
use super::maps::Area;
use super::memory::{PAGE, ProcessMemory};
use super::processor::Processor;
use crate::knowledge::Knowledge;
use ledger::table::address_of;
use rustc_hash::FxHashSet;
use scan::{Blocks, Target};
use std::ops::Range;

/// A descriptor is shorter than this many words.
pub const DESCRIPTOR_WORDS: usize = 320;
/// Between a descriptor and its stack's end there is at most this, besides the modules' thread-local storage.
const TOP_SLACK: u64 = 64 << 10;
/// No true list is longer, so a damaged one ends here.
const MOST_THREADS: usize = 1 << 20;
/// The loader's and the thread library's variables are within this many bytes.
const LARGEST_DATA: u64 = 64 << 10;
/// No program has this many modules with thread-local storage.
const MOST_MODULES: u64 = 4096;

/// The part of a `stack` above any guard of the program's own, as a JVM has. `None` unless all of it is mapped.
fn usable(areas: &[Area], stack: Range<u64>) -> Option<Range<u64>> {
    let from_first = &areas[areas.partition_point(|area| area.range.end <= stack.start)..];
    let (mut start, mut mapped) = (stack.start, stack.start);
    for area in from_first
        .iter()
        .take_while(|area| area.range.start < stack.end)
    {
        (area.range.start <= mapped).then_some(())?;
        mapped = area.range.end;
        if !area.writable {
            start = mapped;
        }
    }
    (mapped >= stack.end).then_some(start..stack.end)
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
        (start != 0
            && start < address
            && address < end
            && end - address <= storage_len + TOP_SLACK)
            .then_some(())?;
        // glibc goes on with the guard's size, and musl with the stack's top and its usable size.
        let first = if third < size {
            start + third
        } else {
            third.checked_sub(fourth)?
        };
        // A thread-specific key's count and value can add up to such an end too, from a start that is not mapped.
        (start..address)
            .contains(&first)
            .then(|| usable(areas, first..end))?
            .filter(|stack| stack.start < address)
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

    /// Whether `node` is in a ring of two or more, each with the address of the next and of the one before.
    fn is_linked(&self, node: u64, [next, previous]: [u64; 2]) -> bool {
        let is_other = |link: u64| link != node && self.memory.written().contains(&link);
        is_other(next) && is_other(previous) && self.memory.words::<2>(next)[1] == node
    }

    /// Such nodes among the `words` at `start`.
    fn nodes(&self, start: u64, words: &[u64]) -> Vec<u64> {
        let pairs = (start..).step_by(8).zip(words.windows(2));
        pairs
            .filter(|(node, pair)| self.is_linked(*node, [pair[0], pair[1]]))
            .map(|(node, _)| node)
            .collect()
    }

    /// The pointers of the threads in glibc's lists, whose heads are among the loader's variables, or
    /// before 2.34 among the thread library's. Any `running` thread shows where a descriptor has its links.
    fn listed(&self, running: u64) -> Vec<u64> {
        let descriptor = self.processor.descriptor(running);
        let links = self.nodes(
            descriptor,
            &self.memory.words::<{ DESCRIPTOR_WORDS / 2 }>(descriptor),
        );
        let Some(distance) = links.first().map(|node| node.wrapping_sub(running)) else {
            return Vec::new();
        };
        let has_heads = |area: &&Area| area.writable && (area.is_loader() || area.is_libpthread());
        let mut found = Vec::new();
        for data in self.memory.areas.iter().filter(has_heads) {
            let mut words =
                vec![0; (data.range.end - data.range.start).min(LARGEST_DATA) as usize / 8];
            self.memory.read(data.range.start, &mut words);
            for head in self.nodes(data.range.start, &words) {
                let next = |node: &u64| {
                    Some(self.memory.words::<1>(*node)[0]).filter(|next| ![head, 0].contains(next))
                };
                let ring = std::iter::successors(next(&head), next).take(MOST_THREADS);
                found.extend(ring.map(|node| node.wrapping_sub(distance)));
            }
        }
        found
    }

    /// musl unlinks a thread that has ended. Unless it is to be joined, its stack is gone by then.
    fn guarded(&self) -> impl Iterator<Item = u64> {
        let pairs = self
            .memory
            .areas
            .windows(2)
            .filter_map(<[Area]>::first_chunk);
        let stacks = pairs
            .filter(|[guard, stack]| !guard.readable && stack.writable && stack.is_anonymous());
        stacks.filter_map(|[_, stack]| glibc::thread_at_top(self.memory, stack.range.end))
    }

    /// The blocks of a thread's table of storage, and of the storage of the libraries that were loaded late.
    fn storage_blocks(&self, thread_pointer: u64, blocks: &Blocks) -> Vec<Range<u64>> {
        let block = |pointer: u64| {
            blocks
                .find(pointer)
                .map(|(index, _)| blocks.get(index).range())
        };
        let [table] = self
            .memory
            .words(self.processor.storage_table(thread_pointer));
        let Some(table) = block(table) else {
            return Vec::new();
        };
        // Each module has two words in it.
        let mut pointers = vec![0; ((table.end - table.start) / 8).min(2 * MOST_MODULES) as usize];
        self.memory.read(table.start, &mut pointers);
        pointers
            .into_iter()
            .filter_map(block)
            .chain([table])
            .collect()
    }
}

pub fn find(frozen: &Frozen, known: &Knowledge, is_musl: bool) -> Stacks {
    let (memory, processor) = (&frozen.memory, Processor::of(known.layout));
    let finder = Finder { memory, processor };
    let mut stacks = Stacks::default();
    let mut in_use: Vec<u64> = frozen
        .threads
        .iter()
        .map(|thread| thread.stack_pointer)
        .collect();
    in_use.sort_unstable();
    // A thread may have been given a part of another's stack.
    let is_unused = |range: &Range<u64>| {
        in_use
            .get(in_use.partition_point(|at| *at < range.start))
            .is_none_or(|at| *at >= range.end)
    };
    let first = memory
        .areas
        .iter()
        .find(|area| area.name == b"[stack]")
        .map(|area| area.range.clone());
    stacks.whole.extend(first.clone());
    for thread in &frozen.threads {
        let made = finder.stack(thread.thread_pointer);
        stacks.whole.extend(made.clone());
        // On a fiber's stack or an alternate one, it may have anything anywhere on its own.
        let current = made
            .or(first.clone())
            .filter(|stack| stack.contains(&thread.stack_pointer));
        stacks.below.extend(
            current
                .map(|stack| stack.start..thread.stack_pointer)
                .filter(is_unused),
        );
        stacks.thread_pointers.push(thread.thread_pointer);
    }
    let mut seen: FxHashSet<u64> = stacks.thread_pointers.iter().copied().collect();
    let candidates = match is_musl {
        true => finder.guarded().collect(),
        false => frozen
            .threads
            .first()
            .map(|thread| finder.listed(thread.thread_pointer))
            .unwrap_or_default(),
    };
    for ended in candidates
        .into_iter()
        .filter(|pointer| seen.insert(*pointer))
    {
        let Some(stack) = finder.stack(ended).filter(is_unused) else {
            continue;
        };
        let key = address_of(ledger::Resource::Thread, ended / PAGE);
        // Its descriptor has its result, until that is asked for.
        let descriptor = processor.descriptor(ended);
        let may_be_joined = known
            .joinable
            .is_none_or(|joinable| joinable.binary_search(&key).is_ok());
        match may_be_joined {
            true => stacks
                .left
                .extend([stack.start..descriptor, processor.variables(ended)]),
            false => stacks.left.push(stack.clone()),
        }
        let storage = finder.storage_blocks(ended, known.blocks);
        stacks.kept.extend(storage.iter().map(|block| block.start));
        // Before glibc 2.34, a stack is a mapping like any other, and the links to it are in other dead stacks.
        stacks.kept.extend((!is_musl).then_some(descriptor));
        stacks.left.extend(storage);
        stacks.whole.push(stack);
        stacks.thread_pointers.push(ended);
    }
    stacks
}
