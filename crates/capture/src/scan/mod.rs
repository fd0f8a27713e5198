//! A conservative mark of a process's heap, from outside.
//!
//! It reads the agent's table into sorted `blocks`, streams their contents once to build a `graph`
//! of pointers, and then works on the graph alone: `mark` finds what the roots reach, and `losses`
//! groups the rest under the blocks that hold them, once `weak` has looked again for pointers in
//! unusual `forms`. The classes are valgrind's. For a large process
//! the two passes that read its memory run in `parallel`.

mod blocks;
mod breakdown;
mod forms;
mod graph;
mod holders;
mod interior;
mod losses;
mod mappings;
mod mark;
mod parallel;
mod reader;
pub mod samples;
mod table;
#[cfg(test)]
mod tests;
mod weak;

pub use blocks::{Block, Blocks};
pub use breakdown::{Uses, split};

use graph::Graph;
use mark::Reach;
use rangemap::{RangeMap, RangeSet};
use recording::{Amount, Classes, Frame, FrameId, Holder, Reached, Scan, SiteId};
use std::ops::Range;

/// Programs keep tags in the bits of a pointer above these.
pub const ADDRESS: u64 = (1 << 48) - 1;
/// A root of this size is left out of a first trial, which may cost this fraction of reading those.
const LARGE_ROOT: u64 = 1 << 20;
const TRIAL_SHARE: u64 = 8;
/// A block costs as much as this many bytes besides its own.
const BLOCK_WORK: u64 = 256;

/// The memory of a process that is not changing.
pub trait Memory: Sync {
    /// Reads the cells of eight bytes at `address`. Those that cannot be read become zero.
    fn read(&self, address: u64, cells: &mut [u64]);
    /// The pages that the process has written to. No other can hold a pointer to a block.
    fn written(&self) -> &RangeSet<u64>;
    /// Whether `address` is in a module's constant data.
    fn is_constant(&self, address: u64) -> bool;
    /// Whether `address` is in a module's code.
    fn is_code(&self, address: u64) -> bool;

    /// The bytes of one of the process's pointers, and so of a word: eight or four.
    fn word_len(&self) -> u64 {
        8
    }

    /// The size of a block that is in no table, if the allocator keeps it in a known place.
    fn block_size(&self, _address: u64) -> Option<u64> {
        None
    }

    /// How many bytes at the block's start and end are a debugging allocator's own. All blocks of a
    /// site are taken to be alike.
    fn wrapping(&self, _block: Block) -> Option<(u64, u64)> {
        None
    }

    /// Whether an allocator that aligns blocks may have handed out this one as `pointer`.
    fn is_aligned_start(&self, _block: Block, _pointer: u64) -> bool {
        false
    }

    /// Whether the word at `place` is a stack pointer that a switch to another stack has saved there.
    fn is_saved_stack_pointer(&self, _place: u64, _stack_pointer: u64) -> bool {
        false
    }

    /// Reads the words at `address`.
    fn read_words(&self, address: u64, words: &mut [u64]) {
        if self.word_len() == 8 {
            return self.read(address, words);
        }
        let cells = words.len().div_ceil(2);
        self.read(address, &mut words[..cells]);
        for index in (0..words.len()).rev() {
            words[index] = u64::from((words[index / 2] >> (index % 2 * 32)) as u32);
        }
    }

    /// The `N` words at `address`.
    fn words<const N: usize>(&self, address: u64) -> [u64; N] {
        let mut words = [0; N];
        self.read_words(address, &mut words);
        words
    }
}

/// What keeps blocks alive.
#[derive(Default)]
pub struct Roots {
    /// Memory outside any block.
    pub ranges: RangeSet<u64>,
    /// Registers and other single values, each after the address to credit it to.
    pub values: Vec<(u64, u64)>,
    /// Whose the memory is. What is not listed is the runtime's, or a module's globals.
    pub owners: RangeMap<u64, Holder>,
    /// What the process's memory is used for.
    pub uses: Uses,
    /// The control blocks of the threads that have not ended.
    pub threads: Vec<u64>,
    /// The site of the blocks that a forked child has from its parent. They are never its loss.
    pub inherited: Option<SiteId>,
    /// The pieces of each mapping that may be lost.
    pub mappings: Vec<Vec<Range<u64>>>,
    /// The parts of blocks that hold nothing, such as the storage of a thread that has ended.
    pub dead: RangeSet<u64>,
    /// The stack below each thread's pointer. It is dead, unless the thread is on a fiber further up.
    pub below_stack_pointers: Vec<Range<u64>>,
    pub in_flight: InFlight,
}

/// Requests that the kernel is working on, each with a pointer that it shows to nobody.
#[derive(Clone, Default)]
pub struct InFlight {
    pub count: u64,
    /// The words of the latest requests, whether those have ended or not.
    pub recent: Vec<u64>,
    /// Whether some may be older than those.
    pub has_older: bool,
}

/// What a scan found.
pub struct Classified {
    pub scan: Scan,
    /// For each of the roots' mappings, whether it is reached.
    pub mappings: Vec<bool>,
    /// The blocks that would be lost but for pointers in unusual forms.
    pub weakly_held: Amount,
}

impl Roots {
    /// The globals, stacks and other small roots, if reading them and the blocks is a small part of a scan.
    fn without_large(&self, memory: &impl Memory, blocks: &Blocks) -> Option<Roots> {
        let len = |range: &Range<u64>| -> u64 {
            reader::written(memory, range.clone())
                .iter()
                .map(|part| part.end - part.start)
                .sum()
        };
        let (large, small): (Vec<_>, Vec<_>) = self
            .ranges
            .iter()
            .cloned()
            .partition(|range| len(range) >= LARGE_ROOT);
        let mut left = large.iter().map(len).sum::<u64>() / TRIAL_SHARE;
        let mut work = small
            .iter()
            .map(len)
            .chain(blocks.iter().map(|block| block.size + BLOCK_WORK));
        work.try_for_each(|bytes| left.checked_sub(bytes).map(|rest| left = rest))?;
        let (values, dead) = (self.values.clone(), self.dead.clone());
        Some(Roots {
            ranges: small.into_iter().collect(),
            values,
            dead,
            ..Roots::default()
        })
    }
}

/// How many addresses `set` has.
pub fn total(set: &RangeSet<u64>) -> u64 {
    set.iter().map(|range| range.end - range.start).sum()
}

/// Takes `ranges` out of `set`. They may be empty.
pub fn remove(set: &mut RangeSet<u64>, ranges: impl IntoIterator<Item = Range<u64>>) {
    ranges
        .into_iter()
        .filter(|range| !range.is_empty())
        .for_each(|range| set.remove(range));
}

/// Why there is no scan, as the end of a sentence, with the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScanError(pub String);

/// What the recorder can add to a scan.
pub trait Context {
    /// When a block was allocated, if that is known more exactly than by its tick.
    fn order(&self, block: u64) -> Option<u32>;
    /// Whether `address` is in a module.
    fn in_module(&self, address: u64) -> bool;
    /// The frame that stands for an address in a module.
    fn frame(&mut self, address: u64) -> Option<FrameId>;
    /// The innermost frame of a site's stack.
    fn call_site(&self, _site: SiteId) -> Option<Frame> {
        None
    }
    /// Takes the blocks that are not lost, by site, if it wants them.
    fn reached(&mut self, _count: impl FnOnce() -> Vec<Reached>) {}
}

/// Puts each block in one of the four classes, and if asked, finds what holds the reachable ones.
/// The pointers between blocks may take `room` bytes.
pub fn classify(
    memory: &impl Memory,
    blocks: &Blocks,
    roots: &Roots,
    with_holders: bool,
    room: u64,
    context: &mut impl Context,
) -> Result<Classified, ScanError> {
    let is_own = |block: &Block| Some(block.site) != roots.inherited;
    let mark_from = |from: &Roots| {
        let threads = parallel::threads_for(reader::written_bytes(memory));
        let graph = Graph::build(memory, blocks, from, threads, room)?;
        let mut reach = mark::mark(memory, blocks, &graph);
        if roots.inherited.is_some() {
            let inherited = blocks
                .iter()
                .zip(&mut reach)
                .filter(|(block, _)| !is_own(block));
            inherited.for_each(|(_, reach)| *reach = Reach::Definite);
        }
        Ok((graph, reach))
    };
    // More roots cannot change that every block is reached.
    let few = (!with_holders)
        .then(|| roots.without_large(memory, blocks))
        .flatten();
    let (graph, mut reach) = match few.map(|few| mark_from(&few)).transpose()? {
        Some((graph, reach)) if reach.iter().all(|reach| *reach == Reach::Definite) => {
            (graph, reach)
        }
        _ => mark_from(roots)?,
    };
    let weakly_held = weak::excuse(memory, blocks, &graph, roots, &mut reach, context);
    let mappings = mappings::reached(memory, blocks, &reach, roots);
    let (definitely_lost, losses) = losses::group(memory, blocks, &graph, &reach, context);
    context.reached(|| {
        losses::reached(blocks, &reach)
            .into_iter()
            .filter(|one| Some(one.site) != roots.inherited)
            .collect()
    });
    let mut classes = Classes {
        definitely_lost,
        ..Classes::default()
    };
    for (block, reach) in blocks.iter().zip(reach).filter(|(block, _)| is_own(block)) {
        *match reach {
            Reach::Definite => &mut classes.still_reachable,
            Reach::Possible => &mut classes.possibly_lost,
            Reach::None => &mut classes.indirectly_lost,
        } += block.amount();
    }
    classes.indirectly_lost = classes.indirectly_lost - definitely_lost;
    let holdings = if with_holders {
        holders::find(memory, blocks, &graph, roots, context)
    } else {
        Vec::new()
    };
    Ok(Classified {
        scan: Scan {
            classes,
            losses,
            holdings,
            ..Scan::default()
        },
        mappings,
        weakly_held,
    })
}
