//! The live blocks of a process, sorted by address.

mod index;
mod packed;

use crate::block::Block;
use crate::error::Error;
use crate::host::Host;
use crate::ranges;
use crate::source::BlockSource;
use crate::target::Target;
use index::Index;
use packed::{Extras, LAST_SITE, Packed};
use rangemap::RangeSet;
use std::ops::Range;

/// An edge of the graph has 31 bits for the index of a block.
const MOST_BLOCKS: usize = i32::MAX as usize;

/// The live blocks of a target. They do not overlap, and their indices follow their addresses.
pub struct Blocks {
    packed: Vec<Packed>,
    extras: Extras,
    index: Index,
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
            let overlaps = next.address < kept.address + extras.extent(*kept);
            if overlaps && next.born() >= kept.born() {
                *kept = *next;
            }
            overlaps
        });
        Blocks {
            index: Index::new(&packed, &extras),
            packed,
            extras,
            tags: 0,
        }
    }

    /// Cuts each block down to the part that the program was given. A debugging allocator links all
    /// blocks by their headers, which would keep every one alive.
    pub fn unwrapped(self, target: &impl Target) -> Self {
        let mut wrappings = Wrappings::default();
        let has_wrapping = |block| wrappings.of(block, target).is_some();
        if !self.iter().any(has_wrapping) {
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

    /// The indices of all of them.
    #[inline]
    pub(crate) fn indices(&self) -> Range<u32> {
        0..self.len() as u32
    }

    /// How many blocks start below `limit`.
    pub fn before(&self, limit: u64) -> u32 {
        self.packed.partition_point(|block| block.address < limit) as u32
    }

    /// The blocks that overlap `range`.
    pub fn within(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Block> + '_ {
        let first = match self.find(range.start) {
            Some((around_start, _)) => around_start,
            None => self.before(range.start),
        };
        (first..self.before(range.end)).map(|index| self.get(index))
    }

    /// From `address` to the next block, unless it is in one.
    pub fn gap_from(&self, address: u64) -> Option<Range<u64>> {
        if self.find(address).is_some() {
            return None;
        }
        let next = self.packed.get(self.before(address) as usize);
        let end = next.map_or(u64::MAX, |block| block.address);
        (address < end).then_some(address..end)
    }

    /// The blocks of 8 KiB and more, in no order. Some smaller ones may be among them.
    pub fn large(&self) -> impl Iterator<Item = Block> + '_ {
        // The addresses include those of blocks that were dropped for overlapping others.
        let addresses = self.extras.large_addresses();
        let indices = addresses.filter_map(|address| self.starting_at(address));
        indices.map(|index| self.get(index))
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
        if !self.index.may_have(pointer) {
            return None;
        }
        self.search(pointer & !self.tags)
    }

    /// The index of the block that starts at `address`.
    #[inline]
    pub(crate) fn starting_at(&self, address: u64) -> Option<u32> {
        let (index, offset) = self.find(address)?;
        (offset == 0).then_some(index)
    }

    /// The slow part of [`Blocks::find`], which is kept out of its callers' loops.
    fn search(&self, address: u64) -> Option<(u32, u64)> {
        let index = self.index.candidate(&self.packed, address)?;
        let block = self.packed[index as usize];
        let offset = address - block.address;
        (offset < self.extras.extent(block)).then_some((index, offset))
    }
}

/// The bytes before and after the program's part of a block, if it has a wrapping.
type Wrapping = Option<(u64, u64)>;

/// What [`Target::wrapping`] says of each site, once it has been asked.
#[derive(Default)]
struct Wrappings(Vec<Option<Wrapping>>);

impl Wrappings {
    #[inline]
    fn of(&mut self, block: Block, target: &impl Target) -> Wrapping {
        let Some(site) = block.site else {
            return target.wrapping(block);
        };
        if self.0.len() <= site.index() {
            self.0.resize(site.index() + 1, None);
        }
        *self.0[site.index()].get_or_insert_with(|| target.wrapping(block))
    }
}
