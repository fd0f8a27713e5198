//! Which blocks point to which.
//!
//! A heap can have hundreds of millions of pointers, so all of them are in one table, in the order
//! of the blocks that have them. Most point to the start of a block, and take four bytes there.

mod build;
mod offsets;

use crate::blocks::Blocks;
use offsets::Steps;
use std::hint::black_box;
use std::ops::BitXor;

/// How many blocks are worth fetching into the processor's cache at once.
pub const PREFETCH: usize = 64;
/// Set in the entry of a pointer into the middle of a block.
const INTERIOR: u32 = 1 << 31;

/// A pointer to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The index of the block among the [`Blocks`].
    pub target: u32,
    /// How far into the block it points, saturated.
    pub target_offset: u32,
}

/// The pointers from each block to the others, and from the roots, each with where it is kept.
#[derive(Default)]
#[cfg_attr(test, derive(PartialEq))]
pub struct Graph {
    /// Where each block's edges start in `edges`, then where the roots' do, and then the end.
    starts: Vec<u32>,
    /// A target, or [`INTERIOR`] and a place in `interior`.
    edges: Vec<u32>,
    interior: Vec<Edge>,
    /// Where each of the blocks' edges is in its block. They are apart from `edges`, so that they
    /// take none of the processor's cache during a mark.
    steps: Steps,
    /// A word has `1 << word_shift` bytes.
    word_shift: u32,
    /// For each of the roots' edges, the address that it is credited to.
    origins: Vec<u64>,
}

impl Graph {
    /// The index that stands for the roots in [`Graph::edges`].
    pub(crate) fn roots(&self) -> u32 {
        self.starts.len() as u32 - 2
    }

    /// Fetches what [`Graph::edges`] will need for these blocks, and what `load` reads for the
    /// first target of each.
    ///
    /// Loops that only load let their cache misses overlap. Each loop here goes one table further
    /// than the one before, and its result only keeps the compiler from dropping it.
    pub(crate) fn prefetch(
        &self,
        blocks: impl Iterator<Item = u32> + Clone,
        load: impl Fn(u32) -> u32,
    ) {
        let starts = blocks.map(|block| self.starts[block as usize]);
        black_box(starts.clone().fold(0, BitXor::bitxor));

        let first_edges = starts.filter_map(|start| self.edges.get(start as usize).copied());
        black_box(first_edges.clone().fold(0, BitXor::bitxor));

        let first_targets = first_edges.filter(|edge| edge & INTERIOR == 0);
        black_box(first_targets.map(load).fold(0, BitXor::bitxor));
    }

    /// The pointers in a block.
    #[inline]
    pub(crate) fn edges(&self, block: u32) -> impl Iterator<Item = Edge> {
        let start = self.starts[block as usize] as usize;
        let end = self.starts[block as usize + 1] as usize;
        self.edges[start..end].iter().map(|edge| self.unpack(*edge))
    }

    /// The blocks that a block points into.
    #[inline]
    pub(crate) fn targets(&self, block: u32) -> impl Iterator<Item = u32> {
        self.edges(block).map(|edge| edge.target)
    }

    #[inline]
    fn unpack(&self, edge: u32) -> Edge {
        if edge & INTERIOR == 0 {
            Edge {
                target: edge,
                target_offset: 0,
            }
        } else {
            self.interior[(edge & !INTERIOR) as usize]
        }
    }

    /// The pointers in the block with this index, each after its offset in that block, in rising
    /// order. Those to the block itself are left out. `blocks` are those that it was built from.
    pub fn block_edges(&self, blocks: &Blocks, index: u32) -> impl Iterator<Item = (u64, Edge)> {
        let address = blocks.get(index).address;
        let first = self.starts[index as usize] as usize;
        let mut place = address >> self.word_shift;
        self.edges(index).zip(first..).map(move |(edge, number)| {
            place += self.steps.get(number);
            ((place << self.word_shift) - address, edge)
        })
    }

    /// The pointers in the roots, each after the address that holds it. For one of
    /// [`Roots::values`](crate::Roots::values), such as a register, that is the address which it is
    /// credited to.
    pub fn root_edges(&self) -> impl Iterator<Item = (u64, Edge)> {
        self.origins.iter().copied().zip(self.edges(self.roots()))
    }
}
