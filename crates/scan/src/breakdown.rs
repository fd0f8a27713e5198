//! Splits a process's private memory by what it is used for.

use crate::blocks::Blocks;
use crate::ranges::{remove, total};
use rangemap::RangeSet;
use recording::Breakdown;
use std::ops::Range;

/// A block of this size may have pages that were never used.
const SPARSE: u64 = 16 << 10;

/// Where the uses lie. They may overlap, and may cover pages that are not private.
#[derive(Default)]
pub struct Uses {
    /// The pages that count.
    pub private: RangeSet<u64>,
    /// What a tracker inside the process has mapped for itself.
    pub agent: Vec<Range<u64>>,
    /// The memory that blocks are carved from.
    pub allocator: Vec<Range<u64>>,
    /// The threads' whole stacks.
    pub stacks: Vec<Range<u64>>,
    /// What the program has mapped itself.
    pub mappings: Vec<Range<u64>>,
}

impl Uses {
    /// How many bytes of `range` count.
    pub fn used(&self, range: &Range<u64>) -> u64 {
        let parts = self.private.overlapping(range);
        parts
            .map(|part| part.end.min(range.end) - part.start.max(range.start))
            .sum()
    }
}

/// How many private bytes go to each use.
pub fn split(uses: &Uses, blocks: &Blocks) -> Breakdown {
    let mut rest = uses.private.clone();
    // A stack that the program gave to a thread counts as the block or the mapping that it is.
    let [agent, allocator, mappings, stacks] =
        [&uses.agent, &uses.allocator, &uses.mappings, &uses.stacks].map(|ranges| {
            let before = total(&rest);
            remove(&mut rest, ranges.iter().cloned());
            before - total(&rest)
        });
    let used = |range: Range<u64>| match range.end - range.start {
        size @ ..SPARSE => size,
        _ => uses.used(&range),
    };
    let heap = blocks
        .iter()
        .map(|block| used(block.range()).saturating_mul(block.weight.into()))
        .fold(0, u64::saturating_add)
        .min(allocator);
    let (blocks, other) = (
        blocks.iter().map(|block| u64::from(block.weight)).sum(),
        total(&rest),
    );
    Breakdown {
        heap,
        blocks,
        allocator: allocator - heap,
        mappings,
        stacks,
        agent,
        other,
        ..Breakdown::default()
    }
}
