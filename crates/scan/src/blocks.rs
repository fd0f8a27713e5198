//! The live blocks of a process, sorted by address.

use crate::block::Block;
use crate::error::Error;
use crate::host::Host;
use crate::packed::{Extras, LAST_SITE, Packed};
use crate::ranges;
use crate::source::BlockSource;
use crate::target::Target;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// An edge of the graph has 31 bits for the index of a block.
const MOST_BLOCKS: usize = i32::MAX as usize;
/// The index here has leaves of its own, which are the same for every process.
const LEAF_BITS: u32 = 22;
const FILTER_LEN: usize = 1 << 14;

/// For each equal step of one leaf's worth of addresses, and for its end, how many blocks start
/// before it. There is a step for every few blocks.
struct Index {
    shift: u32,
    counts: Box<[u32]>,
}

impl Index {
    #[inline]
    fn step(&self, address: u64) -> usize {
        (address as usize & ((1 << LEAF_BITS) - 1)) >> self.shift
    }
}

/// The live blocks of a target. They do not overlap, and their indices follow their addresses.
pub struct Blocks {
    packed: Vec<Packed>,
    extras: Extras,
    index: FxHashMap<u64, Index>,
    /// The blocks that reach into another leaf, and their indices.
    crossing: Vec<(Range<u64>, u32)>,
    /// Whether any block touches a leaf with this number, modulo the length. Most words fail here.
    filter: Box<[bool; FILTER_LEN]>,
    /// The bits of a pointer that the processor ignores.
    pub tags: u64,
}

impl Blocks {
    /// Takes the blocks of `target` from a `source`.
    pub fn read<S: BlockSource>(
        target: &impl Target,
        source: &mut S,
        host: &impl Host,
    ) -> Result<Self, S::Error> {
        // A sixteenth to spare, since a table that grows is copied.
        let expected = source.expected().min(MOST_BLOCKS as u64) as usize;
        let mut packed = host.large_table(expected / 16 * 17);
        let mut extras = Extras::default();
        let mut has_too_many_sites = false;
        source.list(target, host, |block| {
            has_too_many_sites |= block.site > Some(LAST_SITE);
            packed.push(extras.pack(block));
        })?;
        if has_too_many_sites {
            return Err(Error::TooManySites.into());
        }
        if packed.len() > MOST_BLOCKS {
            return Err(Error::TooManyBlocks.into());
        }
        Ok(Self::new(packed, extras))
    }

    fn new(mut packed: Vec<Packed>, extras: Extras) -> Self {
        // A source gives long sorted runs. This sort makes use of them, but takes memory to merge.
        if !packed.is_sorted_by_key(|block| block.address) {
            packed.sort_by_key(|block| block.address);
        }
        // A block that was freed behind a tracker's back may overlap a newer one.
        packed.dedup_by(|next, kept| {
            let overlap = next.address < kept.address + extras.size(*kept).max(1);
            if overlap && next.born() >= kept.born() {
                *kept = *next;
            }
            overlap
        });
        let mut index = FxHashMap::default();
        let mut before = 0;
        for leaf in packed.chunk_by(|a, b| a.address >> LEAF_BITS == b.address >> LEAF_BITS) {
            let bits = leaf.len().ilog2().saturating_sub(1);
            let mut steps = Index {
                shift: LEAF_BITS - bits,
                counts: vec![0; (1 << bits) + 1].into(),
            };
            for block in leaf {
                steps.counts[steps.step(block.address) + 1] += 1;
            }
            for count in &mut steps.counts {
                before += *count;
                *count = before;
            }
            index.insert(leaf[0].address >> LEAF_BITS, steps);
        }
        let ranges = packed
            .iter()
            .map(|block| block.address..block.address + extras.size(*block))
            .zip(0..);
        let crossing: Vec<(Range<u64>, u32)> = ranges
            .filter(|(range, _)| range.start >> LEAF_BITS != range.end >> LEAF_BITS)
            .collect();
        let mut filter = Box::new([false; FILTER_LEN]);
        let crossed = crossing.iter().flat_map(|(range, _)| {
            (range.start >> LEAF_BITS..=range.end >> LEAF_BITS).take(FILTER_LEN)
        });
        index
            .keys()
            .copied()
            .chain(crossed)
            .for_each(|leaf| filter[leaf as usize % FILTER_LEN] = true);
        Blocks {
            packed,
            extras,
            index,
            crossing,
            filter,
            tags: 0,
        }
    }

    /// Cuts each block down to the part that the program was given. A debugging allocator links all
    /// blocks by their headers, which would keep every one alive.
    pub fn unwrapped(self, target: &impl Target) -> Self {
        let mut wrappings = Wrappings::default();
        if self
            .iter()
            .all(|block| wrappings.of(block, target).is_none())
        {
            return self;
        }
        let mut extras = Extras::default();
        let mut packed = Vec::with_capacity(self.len());
        for mut block in self.iter() {
            if let Some((before, after)) = wrappings.of(block, target)
                && before + after <= block.size
            {
                block.address += before;
                block.size -= before + after;
            }
            packed.push(extras.pack(block));
        }
        Self::new(packed, extras)
    }

    /// Adds the blocks of pools, in place of those that they were carved from. Returns where those
    /// were.
    pub fn with_pools(mut self, pooled: Blocks) -> (Self, Vec<Range<u64>>) {
        if pooled.is_empty() {
            return (self, Vec::new());
        }
        let mut carved = Vec::new();
        self.packed.retain(|block| {
            let range = self.extras.unpack(*block).range();
            let is_carved = !range.is_empty() && pooled.within(range.clone()).next().is_some();
            if is_carved {
                carved.push(range);
            }
            !is_carved
        });
        self.packed.extend(pooled.packed);
        self.extras.extend(pooled.extras);
        (Self::new(self.packed, self.extras), carved)
    }

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.packed.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.packed.is_empty()
    }

    /// The block with this index.
    #[inline]
    pub fn get(&self, index: u32) -> Block {
        self.extras.unpack(self.packed[index as usize])
    }

    /// All of them, in the order of their addresses.
    pub fn iter(&self) -> impl Iterator<Item = Block> + '_ {
        self.packed.iter().map(|block| self.extras.unpack(*block))
    }

    /// How many blocks start below `limit`.
    pub fn before(&self, limit: u64) -> u32 {
        self.packed.partition_point(|block| block.address < limit) as u32
    }

    /// The blocks that overlap `range`.
    pub fn within(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Block> + '_ {
        let first = self
            .find(range.start)
            .map_or_else(|| self.before(range.start), |(index, _)| index);
        (first..self.before(range.end)).map(|index| self.get(index))
    }

    /// From `address` to the next block, unless it is in one.
    pub fn gap_from(&self, address: u64) -> Option<Range<u64>> {
        let next = self
            .packed
            .get(self.before(address) as usize)
            .map_or(u64::MAX, |block| block.address);
        Some(address..next).filter(|gap| !gap.is_empty() && self.find(address).is_none())
    }

    /// The blocks of 8 KiB and more, in no order. Some smaller ones may be among them.
    pub fn large(&self) -> impl Iterator<Item = Block> + '_ {
        let starts = self
            .extras
            .large_addresses()
            .filter_map(|address| self.find(address));
        starts
            .filter(|(_, offset)| *offset == 0)
            .map(|(index, _)| self.get(index))
    }

    /// Takes the blocks out of `set`.
    pub fn remove_from(&self, set: &mut RangeSet<u64>) {
        let inside: Vec<_> = set
            .iter()
            .flat_map(|range| self.within(range.clone()))
            .map(Block::range)
            .collect();
        ranges::remove(set, inside);
    }

    /// The index of the block that `pointer` points into, and how far into it.
    #[inline(always)]
    pub fn find(&self, pointer: u64) -> Option<(u32, u64)> {
        self.filter[(pointer >> LEAF_BITS) as usize % FILTER_LEN]
            .then(|| self.search(pointer & !self.tags))?
    }

    fn search(&self, pointer: u64) -> Option<(u32, u64)> {
        let Some(steps) = self.index.get(&(pointer >> LEAF_BITS)) else {
            let (range, index) = self.crossing.get(
                self.crossing
                    .partition_point(|(range, _)| range.end <= pointer),
            )?;
            return range
                .contains(&pointer)
                .then(|| (*index, pointer - range.start));
        };
        let step = steps.step(pointer);
        let near = steps.counts[step] as usize..steps.counts[step + 1] as usize;
        let index = (near.start
            + self.packed[near].partition_point(|block| block.address <= pointer))
        .checked_sub(1)? as u32;
        let block = self.packed[index as usize];
        let offset = pointer - block.address;
        (offset < self.extras.size(block).max(1)).then_some((index, offset))
    }
}

/// What [`Target::wrapping`] says of each site, once it has been asked.
#[derive(Default)]
struct Wrappings(Vec<Option<Option<(u64, u64)>>>);

impl Wrappings {
    #[inline]
    fn of(&mut self, block: Block, target: &impl Target) -> Option<(u64, u64)> {
        let Some(site) = block.site else {
            return target.wrapping(block);
        };
        if self.0.len() <= site.index() {
            self.0.resize(site.index() + 1, None);
        }
        *self.0[site.index()].get_or_insert_with(|| target.wrapping(block))
    }
}
