//! Builds the heaps that the tests scan.

use crate::{Block, Blocks, Classified, Context, OneThread, Options, Roots, Target, classify};
use rangemap::RangeSet;
use recording::{Scan, SiteId};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Where [`slot`] starts. The first few blocks lie across the border of two leaves of the index.
pub const BASE: u64 = (1 << 22) - 256;
/// The size of the block in each [`slot`].
pub const SIZE: u64 = 64;
/// An offset into such a block that no allowance covers.
pub const MIDDLE: u64 = 20;

/// A module's constant data and its code.
pub const CONSTANTS: Range<u64> = 0x7000_0000_0000..0x7000_0001_0000;
pub const CODE: Range<u64> = 0x7000_0001_0000..0x7000_0002_0000;

/// Memory that is zero but for some cells of eight bytes.
pub struct Memory {
    pub cells: BTreeMap<u64, u64>,
    pub written: RangeSet<u64>,
    pub word_len: u64,
    /// How often it was read.
    pub reads: AtomicU64,
}

impl Memory {
    /// Memory that has these values at these addresses, and counts as written everywhere.
    pub fn with(cells: impl IntoIterator<Item = (u64, u64)>) -> Self {
        Memory {
            cells: cells.into_iter().collect(),
            written: set_of(0..1 << 44),
            word_len: 8,
            reads: AtomicU64::new(0),
        }
    }
}

impl Target for Memory {
    fn read(&self, address: u64, cells: &mut [u64]) {
        self.reads.fetch_add(1, Relaxed);
        cells.fill(0);
        let end = address + size_of_val(cells) as u64;
        for (place, value) in self.cells.range(address..end) {
            cells[(place - address) as usize / 8] = *value;
        }
    }

    fn written(&self) -> &RangeSet<u64> {
        &self.written
    }

    fn is_constant(&self, address: u64) -> bool {
        CONSTANTS.contains(&address)
    }

    fn is_code(&self, address: u64) -> bool {
        CODE.contains(&address)
    }

    fn word_len(&self) -> u64 {
        self.word_len
    }
}

/// Reports blocks without a site under the one whose number is their size.
pub struct SiteIsSize;

impl Context for SiteIsSize {
    fn site_for_size(&mut self, size: u64) -> SiteId {
        SiteId(size as u32)
    }
}

pub struct Heap {
    pub memory: Memory,
    pub blocks: Blocks,
    pub roots: Roots,
}

impl Heap {
    pub fn new(memory: Memory, blocks: impl IntoIterator<Item = Block>, roots: Roots) -> Self {
        let blocks = read(&memory, blocks);
        Heap {
            memory,
            blocks,
            roots,
        }
    }

    /// A ring of `len` blocks, in every `spacing`th slot. Each has a site of its own, and points to
    /// the start of the next and into the middle of its [`Heap::chain_partner`].
    ///
    /// The roots are 9 MiB, with a pointer in each MiB to one of the first nine blocks. Those to
    /// the odd blocks point one byte in.
    pub fn chain(len: usize, spacing: usize) -> Self {
        const GLOBALS: Range<u64> = 1 << 40..(1 << 40) + (9 << 20);
        let start = |block: usize| slot(block * spacing);
        let mut memory = Memory::with([]);
        for block in 0..len {
            let next = start((block + 1) % len);
            let partner = start(Heap::chain_partner(block, len));
            memory.cells.insert(start(block), next);
            memory.cells.insert(start(block) + 8, partner + MIDDLE);
        }
        for block in 0..9 {
            let global = GLOBALS.start + (block << 20) + 8;
            let pointer = start(block as usize) + block % 2;
            memory.cells.insert(global, pointer);
        }
        memory.written = RangeSet::from_iter([BASE..start(len - 1) + SIZE, GLOBALS]);
        let roots = Roots {
            // They start inside a word.
            ranges: set_of(GLOBALS.start + 3..GLOBALS.end),
            ..Roots::default()
        };
        Heap::new(memory, with_own_sites((0..len).map(start)), roots)
    }

    pub fn chain_partner(block: usize, len: usize) -> usize {
        (block * 7 + 3) % len
    }

    pub fn classify(&self, options: Options) -> Classified {
        let Heap {
            memory,
            blocks,
            roots,
        } = self;
        classify(memory, blocks, roots, options, &OneThread, &mut SiteIsSize).unwrap()
    }

    pub fn scan_with_holders(&self) -> Scan {
        let options = Options {
            with_holders: true,
            ..Options::default()
        };
        self.classify(options).scan
    }
}

pub fn read(memory: &impl Target, blocks: impl IntoIterator<Item = Block>) -> Blocks {
    Blocks::read(memory, &mut Vec::from_iter(blocks), &OneThread).unwrap()
}

/// The address of a block in a row of them, with gaps between.
pub fn slot(index: usize) -> u64 {
    BASE + index as u64 * 96
}

/// Blocks of [`SIZE`] bytes, whose sites are numbered from zero.
pub fn with_own_sites(starts: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Block> {
    starts.into_iter().zip(0..).map(|(start, site)| Block {
        site: Some(SiteId(site)),
        born: Some(0),
        ..Block::new(start, SIZE)
    })
}

/// Roots that are only registers, with these values.
pub fn registers(values: impl IntoIterator<Item = u64>) -> Roots {
    Roots {
        values: values.into_iter().map(|value| (0, value)).collect(),
        ..Roots::default()
    }
}

pub fn set_of(range: Range<u64>) -> RangeSet<u64> {
    RangeSet::from_iter([range])
}
