//! Splits a process's private memory by what it is used for.

use crate::block::Block;
use crate::blocks::Blocks;
use crate::ranges;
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
        ranges::total_within(&self.private, range)
    }

    /// How many bytes count of the blocks that `block` stands for.
    fn used_by(&self, block: Block) -> u64 {
        let bytes = if block.size < SPARSE {
            block.size
        } else {
            self.used(&block.range())
        };
        bytes.saturating_mul(block.weight.into())
    }
}

/// How many private bytes go to each use.
pub fn split(uses: &Uses, blocks: &Blocks) -> Breakdown {
    // Where uses overlap, the first one here gets the bytes. So a stack that the program gave to a
    // thread counts as the block or the mapping that it is.
    let mut rest = uses.private.clone();
    let agent = take(&mut rest, &uses.agent);
    let allocator = take(&mut rest, &uses.allocator);
    let mappings = take(&mut rest, &uses.mappings);
    let stacks = take(&mut rest, &uses.stacks);

    let mut block_bytes: u64 = 0;
    let mut block_count = 0;
    for block in blocks.iter() {
        block_bytes = block_bytes.saturating_add(uses.used_by(block));
        block_count += u64::from(block.weight);
    }
    let heap = block_bytes.min(allocator);
    Breakdown {
        heap,
        blocks: block_count,
        allocator: allocator - heap,
        mappings,
        stacks,
        agent,
        other: ranges::total(&rest),
        ..Breakdown::default()
    }
}

/// Takes `parts` out of `set`, and returns how many addresses that removed.
fn take(set: &mut RangeSet<u64>, parts: &[Range<u64>]) -> u64 {
    let before = ranges::total(set);
    ranges::remove(set, parts.iter().cloned());
    before - ranges::total(set)
}
