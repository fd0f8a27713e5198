//! Finds the block that an address is in. A scan asks this for every word that it reads.
//!
//! The address space is cut into leaves of 4 MiB. A look-up has up to three stages:
//!
//! 1. A small filter says whether any block may touch the leaf. Most words fail here.
//! 2. A hash table gives the leaf, which is cut into equal steps with a few blocks in each.
//! 3. A binary search among that step's blocks finds the last that starts at or before the address.
//!
//! A leaf in which no block starts can only be covered by one from further down. Those few blocks
//! have a list of their own.

use super::packed::{Extras, Packed};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A leaf has `1 << LEAF_BITS` addresses, in every process.
const LEAF_BITS: u32 = 22;
/// Little enough to stay in the processor's first cache.
const FILTER_LEN: usize = 1 << 14;

pub struct Index {
    /// Whether any block touches a leaf with this number, modulo the length.
    filter: Box<[bool; FILTER_LEN]>,
    /// The leaves in which any block starts, by number.
    leaves: FxHashMap<u64, Leaf>,
    /// The blocks that reach into another leaf, sorted, and their indices.
    crossing: Vec<(Range<u64>, u32)>,
}

struct Leaf {
    /// A step has `1 << step_bits` addresses.
    step_bits: u32,
    /// For each step, and for the leaf's end, how many of all blocks start before it.
    blocks_before: Box<[u32]>,
}

impl Index {
    /// `blocks` are sorted, and do not overlap.
    pub fn new(blocks: &[Packed], extras: &Extras) -> Self {
        let mut filter = Box::new([false; FILTER_LEN]);
        let mut leaves = FxHashMap::default();
        let mut first_index = 0;
        for in_leaf in blocks.chunk_by(|a, b| leaf_number(a.address) == leaf_number(b.address)) {
            let number = leaf_number(in_leaf[0].address);
            filter[filter_slot(number)] = true;
            leaves.insert(number, Leaf::new(in_leaf, first_index));
            first_index += in_leaf.len() as u32;
        }

        let mut crossing = Vec::new();
        for (block, index) in blocks.iter().zip(0..) {
            let range = block.address..block.address + extras.size(*block);
            let first_leaf = leaf_number(range.start);
            let last_leaf = leaf_number(range.end);
            if first_leaf != last_leaf {
                // More leaves than that would only set the same slots again.
                for number in (first_leaf..=last_leaf).take(FILTER_LEN) {
                    filter[filter_slot(number)] = true;
                }
                crossing.push((range, index));
            }
        }
        Index {
            filter,
            leaves,
            crossing,
        }
    }

    /// Whether `address` may be in a block. Its highest bits do not matter.
    #[inline(always)]
    pub fn may_have(&self, address: u64) -> bool {
        self.filter[filter_slot(leaf_number(address))]
    }

    /// The index of the only block that `address` can be in. It starts there or before.
    /// `blocks` are those that the index was made from.
    #[inline]
    pub fn candidate(&self, blocks: &[Packed], address: u64) -> Option<u32> {
        let Some(leaf) = self.leaves.get(&leaf_number(address)) else {
            return self.crossing_block(address);
        };
        let step = leaf.step(address);
        let first = leaf.blocks_before[step] as usize;
        let end = leaf.blocks_before[step + 1] as usize;
        let up_to_address = blocks[first..end].partition_point(|block| block.address <= address);
        let last = (first + up_to_address).checked_sub(1)?;
        Some(last as u32)
    }

    fn crossing_block(&self, address: u64) -> Option<u32> {
        let crossing = &self.crossing;
        let below = crossing.partition_point(|(range, _)| range.end <= address);
        let (range, index) = crossing.get(below)?;
        range.contains(&address).then_some(*index)
    }
}

impl Leaf {
    /// `blocks` are all that start in one leaf, and `first_index` is that of the first.
    fn new(blocks: &[Packed], first_index: u32) -> Self {
        // That gives two to four blocks for each step.
        let count_bits = blocks.len().ilog2().saturating_sub(1);
        let mut leaf = Leaf {
            step_bits: LEAF_BITS - count_bits,
            blocks_before: vec![0; (1 << count_bits) + 1].into(),
        };
        // Each step's own count goes into the next entry, and running sums then replace the counts.
        for block in blocks {
            leaf.blocks_before[leaf.step(block.address) + 1] += 1;
        }
        let mut sum = first_index;
        for count in &mut leaf.blocks_before {
            sum += *count;
            *count = sum;
        }
        leaf
    }

    #[inline]
    fn step(&self, address: u64) -> usize {
        let in_leaf = address as usize & ((1 << LEAF_BITS) - 1);
        in_leaf >> self.step_bits
    }
}

#[inline(always)]
fn leaf_number(address: u64) -> u64 {
    address >> LEAF_BITS
}

#[inline(always)]
fn filter_slot(leaf_number: u64) -> usize {
    leaf_number as usize % FILTER_LEN
}
