//! The blocks together with what the mark found.

use crate::block::Group;
use crate::blocks::Blocks;
use crate::mark::Reach;
use rustc_hash::FxHashMap;

/// A number of blocks for each group.
pub type Counts = FxHashMap<Group, u64>;

#[derive(Clone, Copy)]
pub struct Marked<'a> {
    pub blocks: &'a Blocks,
    /// For each block, by its index.
    pub reach: &'a [Reach],
}

impl Marked<'_> {
    #[inline]
    pub fn is_unreachable(self, block: u32) -> bool {
        self.reach[block as usize] == Reach::None
    }

    #[inline]
    pub fn group(self, block: u32) -> Group {
        self.blocks.get(block).group()
    }

    /// The indices of all unreachable blocks.
    pub fn unreachable(self) -> impl Iterator<Item = u32> {
        let all = self.blocks.indices();
        all.filter(move |block| self.is_unreachable(*block))
    }

    /// The unreachable blocks that `words` point into, as ordinary pointers.
    pub fn unreachable_from(self, words: &[u64]) -> impl Iterator<Item = u32> {
        let pointers = words.iter().filter_map(|word| self.blocks.find(*word));
        let targets = pointers.map(|(target, _)| target);
        targets.filter(move |target| self.is_unreachable(*target))
    }

    pub fn count_by_group(self, blocks: impl Iterator<Item = u32>) -> Counts {
        let mut counts = Counts::default();
        for block in blocks {
            *counts.entry(self.group(block)).or_default() += 1;
        }
        counts
    }
}
