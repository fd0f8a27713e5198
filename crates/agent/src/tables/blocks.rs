//! The live blocks, by address: two radix trees with an 8-byte cell for each block.
//!
//! The coarse tree has a cell for each 32 bytes of addresses. The fine one is for the small blocks
//! of an allocator that packs them closer. [`ledger::table`] describes the layout, which the scan
//! reads. A block belongs to one thread at a time, so its cell is written with plain stores.
//! Neither prefetching a cell nor huge pages for the trees made that measurably faster.

use crate::memory::{Arena, Slot};
use crate::{cpu, os};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ledger::table::{BRANCH_LEN, COARSE_BITS, Cell, FINE_BITS, FINE_MAX_SIZE, LARGE, OWN};

const LEAF_BITS: u32 = OWN.leaf_bits;
const ROOT_LEN: usize = OWN.root_len();
/// The number of cells in a leaf of each tree.
const COARSE_LEN: usize = 1 << (LEAF_BITS - COARSE_BITS);
const FINE_LEN: usize = 1 << (LEAF_BITS - FINE_BITS);

/// A leaf that is first used within so many cells of its start was reached by small steps.
const DENSE_CELLS: usize = 32;

type Leaf<const LEN: usize> = [AtomicU64; LEN];
type Branch<const LEN: usize> = [Slot<Leaf<LEN>>; BRANCH_LEN];
type Root<const LEN: usize> = [Slot<Branch<LEN>>; ROOT_LEN];

/// What is known of a live block.
#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    /// The id of the stack that allocated it.
    pub stack: u32,
    /// The tick in which that happened.
    pub born: u32,
}

impl Block {
    #[inline(always)]
    fn of(cell: Cell, size: u64) -> Self {
        Block {
            size,
            stack: cell.stack(),
            born: cell.born(),
        }
    }
}

/// A tree whose leaves have `LEN` cells.
#[derive(Clone, Copy)]
struct Tree<const LEN: usize> {
    root: &'static Root<LEN>,
}

impl<const LEN: usize> Tree<LEN> {
    fn new(arena: &Arena) -> Option<Self> {
        Some(Tree { root: arena.one()? })
    }

    /// The indices of an address in the root, in its branch and in its leaf.
    #[inline(always)]
    fn indices(address: u64) -> [usize; 3] {
        let leaf_number = (cpu::untagged(address) >> LEAF_BITS) as usize;
        let cell_number = (address >> (LEAF_BITS - LEN.ilog2())) as usize;
        [
            leaf_number / BRANCH_LEN,
            leaf_number % BRANCH_LEN,
            cell_number % LEN,
        ]
    }

    /// The cell that covers `address`, if its leaf exists.
    #[inline(always)]
    fn find(&self, address: u64) -> Option<&'static AtomicU64> {
        let [in_root, in_branch, in_leaf] = Self::indices(address);
        let branch = self.root.get(in_root)?.get()?;
        let leaf = branch[in_branch].get()?;
        Some(&leaf[in_leaf])
    }

    #[inline(always)]
    fn find_or_make(&self, address: u64, arena: &Arena) -> Option<&'static AtomicU64> {
        self.find(address).or_else(|| self.make(address, arena))
    }

    #[cold]
    fn make(&self, address: u64, arena: &Arena) -> Option<&'static AtomicU64> {
        let [in_root, in_branch, in_leaf] = Self::indices(address);
        let branch = arena.fill(self.root.get(in_root)?)?;
        let leaf = arena.fill(&branch[in_branch])?;
        // A heap of small blocks that has grown into this leaf will fill it, and one call costs
        // less than a fault for each page.
        let in_previous_leaf = address.wrapping_sub(1 << LEAF_BITS);
        let has_grown_into_it =
            (1..DENSE_CELLS).contains(&in_leaf) && self.find(in_previous_leaf).is_some();
        if has_grown_into_it && LEN == COARSE_LEN {
            let start = leaf.as_ptr() as usize;
            os::populate(start..start + size_of_val(leaf));
        }
        Some(&leaf[in_leaf])
    }

    /// The cell of the block that starts at `address`, and what it holds.
    #[inline(always)]
    fn find_block(&self, address: u64) -> Option<(&'static AtomicU64, Cell)> {
        let slot = self.find(address)?;
        let cell = Cell(slot.load(Relaxed));
        cell.starts_at(address).then_some((slot, cell))
    }
}

/// An address in the coarse cell after a block's own, where a large block keeps its size.
#[inline(always)]
fn size_cell_of(address: u64) -> u64 {
    address + (1 << COARSE_BITS)
}

pub struct BlockTable {
    coarse: Tree<COARSE_LEN>,
    fine: Tree<FINE_LEN>,
    /// Blocks smaller than this go in the fine tree. Zero for an allocator that never needs it.
    fine_below: AtomicU64,
}

/// The copy has the same cells.
impl Clone for BlockTable {
    fn clone(&self) -> Self {
        BlockTable {
            fine_below: self.fine_below().into(),
            ..*self
        }
    }
}

impl BlockTable {
    /// `is_packed` says that the allocator may put two blocks less than 32 bytes apart.
    pub fn new(arena: &Arena, is_packed: bool) -> Option<Self> {
        let table = BlockTable {
            coarse: Tree::new(arena)?,
            fine: Tree::new(arena)?,
            fine_below: 0.into(),
        };
        if is_packed {
            table.pack();
        }
        Some(table)
    }

    /// Makes it fit for such an allocator from now on. Earlier blocks stay where they are, and are
    /// found there.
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

    /// Where the scan finds the two trees.
    pub fn roots(&self) -> [u64; 2] {
        [
            self.coarse.root.as_ptr() as u64,
            self.fine.root.as_ptr() as u64,
        ]
    }

    #[inline(always)]
    fn find_block(&self, address: u64) -> Option<(&'static AtomicU64, Cell)> {
        self.coarse
            .find_block(address)
            .or_else(|| self.fine.find_block(address))
    }

    /// Notes a block. `None` means that there was no memory for it.
    #[inline(always)]
    pub fn insert(&self, address: u64, block: Block, arena: &Arena) -> Option<()> {
        let cell = Cell::new(address, block.size, block.stack, block.born);
        let is_large = cell.size().is_none();
        if is_large {
            let size_slot = self.coarse.find_or_make(size_cell_of(address), arena)?;
            size_slot.store(Cell::of_size(block.size).0, Relaxed);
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
    pub fn try_insert(&self, address: u64, block: Block) -> bool {
        let cell = Cell::new(address, block.size, block.stack, block.born);
        let slot = if block.size < self.fine_below() {
            self.fine.find(address)
        } else {
            self.coarse.find(address)
        };
        // A null address is an allocation that failed.
        let is_ordinary = block.size < LARGE && address != 0;
        let Some(slot) = slot.filter(|_| is_ordinary) else {
            return false;
        };
        slot.store(cell.0, Relaxed);
        true
    }

    /// Forgets a block that is not large, if `count` accepts it, and says whether it did.
    #[inline(always)]
    pub fn try_remove(&self, address: u64, count: impl FnOnce(Block) -> bool) -> bool {
        let Some((slot, cell)) = self.find_block(address) else {
            return false;
        };
        let Some(size) = cell.size() else {
            return false;
        };
        if !count(Block::of(cell, size)) {
            return false;
        }
        slot.store(0, Relaxed);
        true
    }

    /// Forgets the block at `address`, if there is one.
    #[inline(always)]
    pub fn remove(&self, address: u64) -> Option<Block> {
        let (slot, cell) = self.find_block(address)?;
        slot.store(0, Relaxed);
        let size = match cell.size() {
            Some(size) => size,
            None => {
                let size_slot = self.coarse.find(size_cell_of(address))?;
                Cell(size_slot.load(Relaxed)).as_size()
            }
        };
        Some(Block::of(cell, size))
    }

    /// The coarse cell of `address`, for a use of the caller's own.
    pub fn coarse_word(&self, address: u64, arena: &Arena) -> Option<&'static AtomicU64> {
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
