//! The live blocks, by address. [`ledger::table`] describes the layout.

use crate::arena::Arena;
use crate::memory::Slot;
use crate::{cpu, os};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ledger::table::*;

const LEAF_BITS: u32 = OWN.leaf_bits;
const ROOT_LEN: usize = OWN.root_len();
const COARSE_LEN: usize = 1 << (LEAF_BITS - COARSE_BITS);
const FINE_LEN: usize = 1 << (LEAF_BITS - FINE_BITS);

/// A leaf that is first used within so many cells of its start was reached by small steps.
const DENSE_CELLS: usize = 32;

type Root<const LEN: usize> = [Slot<[Slot<[AtomicU64; LEN]>; BRANCH_LEN]>; ROOT_LEN];

/// What is known of a live block.
#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    pub stack: u32,
    pub born: u32,
}

#[derive(Clone, Copy)]
struct Tree<const LEN: usize>(&'static Root<LEN>);

impl<const LEN: usize> Tree<LEN> {
    #[inline(always)]
    fn indices(address: u64) -> [usize; 3] {
        let leaf = (cpu::untagged(address) >> LEAF_BITS) as usize;
        [
            leaf / BRANCH_LEN,
            leaf % BRANCH_LEN,
            (address >> (LEAF_BITS - LEN.ilog2())) as usize % LEN,
        ]
    }

    #[inline(always)]
    fn find(&self, address: u64) -> Option<&'static AtomicU64> {
        let [branch, leaf, cell] = Self::indices(address);
        Some(&self.0.get(branch)?.get()?[leaf].get()?[cell])
    }

    #[inline(always)]
    fn find_or_make(&self, address: u64, arena: &Arena) -> Option<&'static AtomicU64> {
        self.find(address).or_else(|| self.make(address, arena))
    }

    #[cold]
    fn make(&self, address: u64, arena: &Arena) -> Option<&'static AtomicU64> {
        let [branch, leaf, cell] = Self::indices(address);
        let cells = self.0.get(branch)?.fill(arena)?[leaf].fill(arena)?;
        // A heap of small blocks that has grown into this leaf will fill it, and one call costs less
        // than a fault for each page.
        let follows_on = (1..DENSE_CELLS).contains(&cell)
            && self.find(address.wrapping_sub(1 << LEAF_BITS)).is_some();
        if follows_on && LEN == COARSE_LEN {
            os::populate(cells.as_ptr() as usize..cells.as_ptr() as usize + size_of_val(cells));
        }
        Some(&cells[cell])
    }

    #[inline(always)]
    fn holder(&self, address: u64) -> Option<(&'static AtomicU64, Cell)> {
        self.find(address)
            .map(|slot| (slot, Cell(slot.load(Relaxed))))
            .filter(|(_, cell)| cell.starts_at(address))
    }
}

pub struct Table {
    coarse: Tree<COARSE_LEN>,
    fine: Tree<FINE_LEN>,
    /// Blocks smaller than this go in the fine tree. Zero for an allocator that never needs it.
    fine_below: AtomicU64,
}

/// The copy has the same cells.
impl Clone for Table {
    fn clone(&self) -> Self {
        Table {
            fine_below: self.fine_below().into(),
            ..*self
        }
    }
}

impl Table {
    /// `packed` says that the allocator may put two blocks less than 32 bytes apart.
    pub fn new(arena: &Arena, packed: bool) -> Option<Self> {
        let table = Table {
            coarse: Tree(arena.one()?),
            fine: Tree(arena.one()?),
            fine_below: 0.into(),
        };
        if packed {
            table.pack();
        }
        Some(table)
    }

    /// Makes it fit for such an allocator from now on. Earlier blocks stay where they are, and are found there.
    pub fn pack(&self) {
        self.fine_below.store(FINE_MAX_SIZE + 1, Relaxed);
    }

    #[inline(always)]
    fn fine_below(&self) -> u64 {
        self.fine_below.load(Relaxed)
    }

    pub fn is_packed(&self) -> bool {
        self.fine_below() != 0
    }

    /// Where the scanner finds the two trees.
    pub fn roots(&self) -> [u64; 2] {
        [self.coarse.0.as_ptr() as u64, self.fine.0.as_ptr() as u64]
    }

    /// Notes a block. `None` means that there was no memory for it.
    #[inline(always)]
    pub fn insert(&self, address: u64, block: Block, arena: &Arena) -> Option<()> {
        let cell = Cell::new(address, block.size, block.stack, block.born);
        if cell.size().is_none() {
            let next = self
                .coarse
                .find_or_make(address + (1 << COARSE_BITS), arena)?;
            next.store(Cell::of_size(block.size).0, Relaxed);
        }
        let slot = if block.size < self.fine_below() {
            self.fine.find_or_make(address, arena)?
        } else {
            self.coarse.find_or_make(address, arena)?
        };
        slot.store(cell.0, Relaxed);
        Some(())
    }

    /// Notes a block if that takes one store to a leaf that exists, and says whether it did.
    #[inline(always)]
    pub fn insert_ordinary(&self, address: u64, size: u64, stack: u32, born: u32) -> bool {
        let cell = Cell::new(address, size, stack, born);
        let slot = if size < self.fine_below() {
            self.fine.find(address)
        } else {
            self.coarse.find(address)
        };
        slot.filter(|_| size < LARGE && address != 0)
            .map(|slot| slot.store(cell.0, Relaxed))
            .is_some()
    }

    /// Forgets a block that is not large, if `count` accepts it, and says whether it did.
    #[inline(always)]
    pub fn remove_ordinary(&self, address: u64, count: impl FnOnce(Block) -> Option<()>) -> bool {
        let found = self
            .coarse
            .holder(address)
            .or_else(|| self.fine.holder(address));
        let Some((slot, cell)) = found else {
            return false;
        };
        let counted = cell.size().and_then(|size| {
            count(Block {
                size,
                stack: cell.stack(),
                born: cell.born(),
            })
        });
        counted.map(|()| slot.store(0, Relaxed)).is_some()
    }

    /// Forgets the block at `address`, if there is one.
    #[inline(always)]
    pub fn remove(&self, address: u64) -> Option<Block> {
        let (slot, cell) = self
            .coarse
            .holder(address)
            .or_else(|| self.fine.holder(address))?;
        slot.store(0, Relaxed);
        let size = match cell.size() {
            Some(size) => size,
            None => Cell(
                self.coarse
                    .find(address + (1 << COARSE_BITS))?
                    .load(Relaxed),
            )
            .as_size(),
        };
        Some(Block {
            size,
            stack: cell.stack(),
            born: cell.born(),
        })
    }

    /// The coarse cell of `address`, for a use of the caller's own.
    pub fn word(&self, address: u64, arena: &Arena) -> Option<&'static AtomicU64> {
        self.coarse.find_or_make(address, arena)
    }

    /// The same for the fine cell.
    pub fn fine_word(&self, address: u64, arena: &Arena) -> Option<&'static AtomicU64> {
        self.fine.find_or_make(address, arena)
    }

    /// The same if that takes no memory.
    pub fn existing_fine_word(&self, address: u64) -> Option<&'static AtomicU64> {
        self.fine.find(address)
    }

    /// Whether `word` points into a stretch of address space that has held blocks.
    pub fn is_near_blocks(&self, word: u64) -> bool {
        self.coarse.find(word).is_some() || self.fine.find(word).is_some()
    }
}
