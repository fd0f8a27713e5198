//! The live blocks of a process, sorted by address.

use super::{Memory, ScanError, table};
use crate::os;
use ledger::table::*;
use rangemap::RangeSet;
use recording::{Amount, SiteId};
use rustc_hash::FxHashMap;
use std::ops::Range;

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

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub site: SiteId,
    pub born: u32,
    /// How many blocks it stands for, which is more than one for a sample.
    pub weight: u32,
}

impl Block {
    #[inline]
    pub fn amount(self) -> Amount {
        Amount {
            bytes: self.size.saturating_mul(self.weight.into()),
            blocks: self.weight.into(),
        }
    }

    pub fn range(self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

/// Sixteen bytes a block, because there may be a hundred million.
pub struct Blocks {
    cells: Vec<(u64, Cell)>,
    /// The sizes that do not fit a cell, by address.
    large: FxHashMap<u64, u64>,
    /// The weights of samples, by address.
    weights: FxHashMap<u64, u32>,
    index: FxHashMap<u64, Index>,
    /// The blocks that reach into another leaf, and their indices.
    crossing: Vec<(Range<u64>, u32)>,
    /// Whether any block touches a leaf with this number, modulo the length. Most words fail here.
    filter: Box<[bool; FILTER_LEN]>,
    /// The bits of a pointer that the processor ignores.
    pub tags: u64,
}

impl Blocks {
    /// Reads the agent's coarse and fine tables, which hold about `expected` blocks. Those that stand
    /// for resources are returned apart.
    pub fn read(
        memory: &impl Memory,
        tables: [u64; 2],
        expected: u64,
    ) -> Result<(Self, Vec<Block>), ScanError> {
        let mut cells = os::large_table(expected.min(i32::MAX as u64) as usize / 16 * 17);
        let (mut large, shape) = (FxHashMap::default(), Shape::of(memory.word_len()));
        for (root, bits) in tables
            .into_iter()
            .zip([COARSE_BITS, shape.fine_bits])
            .filter(|(root, _)| *root != 0)
        {
            let mut needs_size = None;
            table::read(memory, root, bits, |covered, cell| {
                match (cell.start(covered), needs_size.take()) {
                    (Some(address), _) => {
                        cells.push((address, cell));
                        needs_size = cell.size().is_none().then_some(address);
                    }
                    (None, Some(address)) if covered - address <= 1 << COARSE_BITS => {
                        large.insert(address, cell.as_size().min(1 << shape.address_bits));
                    }
                    (None, _) => {}
                }
            })?;
        }
        if cells.len() > i32::MAX as usize {
            return Err(ScanError(
                "there are more than two billion live blocks.".into(),
            ));
        }
        let resources = cells.extract_if(.., |(address, _)| *address >= shape.resources());
        let resources = resources.map(|cell| Self::block(cell, &large)).collect();
        Ok((Self::new(cells, large), resources))
    }

    pub(super) fn new(mut cells: Vec<(u64, Cell)>, large: FxHashMap<u64, u64>) -> Self {
        // Each table is sorted already. This sort makes use of that, but takes memory to merge them.
        if !cells.is_sorted_by_key(|(address, _)| *address) {
            cells.sort_by_key(|(address, _)| *address);
        }
        // A block that was freed behind the agent's back may overlap a newer one.
        let size = |(address, cell): (u64, Cell)| {
            cell.size()
                .or_else(|| large.get(&address).copied())
                .unwrap_or(0)
        };
        cells.dedup_by(|next, kept| {
            let overlap = next.0 < kept.0 + size(*kept).max(1);
            if overlap && next.1.born() >= kept.1.born() {
                *kept = *next;
            }
            overlap
        });
        let mut index = FxHashMap::default();
        let mut before = 0;
        for leaf in cells.chunk_by(|a, b| a.0 >> LEAF_BITS == b.0 >> LEAF_BITS) {
            let bits = leaf.len().ilog2().saturating_sub(1);
            let mut steps = Index {
                shift: LEAF_BITS - bits,
                counts: vec![0; (1 << bits) + 1].into(),
            };
            leaf.iter()
                .for_each(|(address, _)| steps.counts[steps.step(*address) + 1] += 1);
            for count in &mut steps.counts {
                before += *count;
                *count = before;
            }
            index.insert(leaf[0].0 >> LEAF_BITS, steps);
        }
        let ranges = cells
            .iter()
            .map(|cell| cell.0..cell.0 + size(*cell))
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
            cells,
            large,
            weights: FxHashMap::default(),
            index,
            crossing,
            filter,
            tags: 0,
        }
    }

    pub fn with_samples(mut self, samples: &[Block]) -> Self {
        if samples.is_empty() {
            return self;
        }
        self.cells.extend(samples.iter().map(|block| {
            (
                block.address,
                Cell::new(block.address, block.size, block.site.0, block.born),
            )
        }));
        self.large.extend(
            samples
                .iter()
                .filter(|block| block.size >= LARGE)
                .map(|block| (block.address, block.size)),
        );
        Blocks {
            weights: samples
                .iter()
                .map(|block| (block.address, block.weight))
                .collect(),
            ..Self::new(self.cells, self.large)
        }
    }

    /// Replaces the ledger's stack ids with the recording's sites. Call it once, before any other use.
    pub fn rename_stacks(&mut self, mut site: impl FnMut(u32) -> SiteId) {
        for (address, cell) in &mut self.cells {
            *cell = Cell::new(
                *address,
                cell.size().unwrap_or(u64::MAX),
                site(cell.stack()).0,
                cell.born(),
            );
        }
    }

    /// Cuts each block down to the part that the program was given. A debugging allocator links all
    /// blocks by their headers, which would keep every one alive.
    pub fn unwrapped(self, memory: &impl Memory) -> Self {
        let mut by_site: Vec<Option<Option<(u64, u64)>>> = Vec::new();
        for block in self.iter() {
            by_site.resize(by_site.len().max(block.site.index() + 1), None);
            by_site[block.site.index()].get_or_insert_with(|| memory.wrapping(block));
        }
        if by_site.iter().flatten().all(Option::is_none) {
            return self;
        }
        let (mut large, mut weights) = (FxHashMap::default(), FxHashMap::default());
        let cut = |block: Block| {
            let wrapping = by_site[block.site.index()]
                .flatten()
                .filter(|(before, after)| before + after <= block.size);
            let (before, after) = wrapping.unwrap_or_default();
            let (address, size) = (block.address + before, block.size - before - after);
            weights.extend((block.weight > 1).then_some((address, block.weight)));
            large.extend((size >= LARGE).then_some((address, size)));
            (address, Cell::new(address, size, block.site.0, block.born))
        };
        let cells = self.iter().map(cut).collect();
        Blocks {
            weights,
            ..Self::new(cells, large)
        }
    }

    /// Adds the blocks of pools, in place of those that they were carved from. Returns where those were.
    pub fn with_pools(mut self, pooled: Blocks) -> (Self, Vec<Range<u64>>) {
        if pooled.len() == 0 {
            return (self, Vec::new());
        }
        let range = |cell: (u64, Cell)| Self::block(cell, &self.large).range();
        let carved = self.cells.extract_if(.., |cell| {
            !range(*cell).is_empty() && pooled.within(range(*cell)).next().is_some()
        });
        let carved = carved.map(range).collect();
        self.cells.extend(pooled.cells);
        self.large.extend(pooled.large);
        (
            Blocks {
                weights: self.weights,
                ..Self::new(self.cells, self.large)
            },
            carved,
        )
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn get(&self, index: u32) -> Block {
        let block = Self::block(self.cells[index as usize], &self.large);
        match self.weights.is_empty() {
            true => block,
            false => Block {
                weight: self.weights.get(&block.address).copied().unwrap_or(1),
                ..block
            },
        }
    }

    #[inline]
    fn block((address, cell): (u64, Cell), large: &FxHashMap<u64, u64>) -> Block {
        let size = cell
            .size()
            .unwrap_or_else(|| large.get(&address).copied().unwrap_or(0));
        Block {
            address,
            size,
            site: SiteId(cell.stack()),
            born: cell.born(),
            weight: 1,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Block> + '_ {
        (0..self.len() as u32).map(|index| self.get(index))
    }

    /// How many blocks start below `limit`.
    pub fn before(&self, limit: u64) -> u32 {
        self.cells.partition_point(|(address, _)| *address < limit) as u32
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
            .cells
            .get(self.before(address) as usize)
            .map_or(u64::MAX, |(start, _)| *start);
        Some(address..next).filter(|gap| !gap.is_empty() && self.find(address).is_none())
    }

    /// The blocks that are too large for a cell, in no order.
    pub fn large(&self) -> impl Iterator<Item = Block> + '_ {
        let starts = self.large.keys().filter_map(|address| self.find(*address));
        starts
            .filter(|(_, offset)| *offset == 0)
            .map(|(index, _)| self.get(index))
    }

    /// Takes the blocks out of `ranges`.
    pub fn remove_from(&self, ranges: &mut RangeSet<u64>) {
        let inside: Vec<_> = ranges
            .iter()
            .flat_map(|range| self.within(range.clone()))
            .map(Block::range)
            .collect();
        super::remove(ranges, inside);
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
            + self.cells[near].partition_point(|(address, _)| *address <= pointer))
        .checked_sub(1)? as u32;
        let block = self.get(index);
        let offset = pointer - block.address;
        (offset < block.size.max(1)).then_some((index, offset))
    }
}
