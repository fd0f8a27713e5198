//! The table of live blocks: a three-level radix tree from address to an 8-byte [`Cell`].
//!
//! Each block has a cell of its own, and a block belongs to one thread at a time, so updates are
//! plain stores. The coarse table has a cell per 32 bytes, which is as close as glibc puts any two
//! blocks. Other allocators put small blocks closer, and those go in the fine table.

use crate::{Resource, STACK_BITS};

/// The proportions of a table, which depend on the width of the process's addresses.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The table covers addresses below `1 << address_bits`.
    pub address_bits: u32,
    /// A leaf covers `1 << leaf_bits` bytes of address space.
    pub leaf_bits: u32,
    /// A fine cell covers `1 << fine_bits` bytes. A 32-bit process has only the NT heap, which puts
    /// no two blocks closer than 16.
    pub fine_bits: u32,
}

impl Shape {
    /// For a process whose pointers have so many bytes. Where addresses are scarce a leaf is small,
    /// so that only the pages in which blocks start take any.
    pub const fn of(word_len: u64) -> Self {
        match word_len {
            4 => Shape {
                address_bits: 33,
                leaf_bits: 14,
                fine_bits: 4,
            },
            _ => Shape {
                address_bits: 49,
                leaf_bits: 22,
                fine_bits: 3,
            },
        }
    }

    /// The number of entries in the root.
    pub const fn root_len(self) -> usize {
        (1 << (self.address_bits - self.leaf_bits)) / BRANCH_LEN
    }

    /// No program has addresses from here on, so their cells stand for resources.
    pub const fn resources(self) -> u64 {
        1 << (self.address_bits - 1)
    }
}

/// The shape of this process's own table.
pub const OWN: Shape = Shape::of(size_of::<usize>() as u64);
/// The number of leaves under one entry of the root.
pub const BRANCH_LEN: usize = 1 << 12;
/// A coarse cell covers `1 << COARSE_BITS` bytes.
pub const COARSE_BITS: u32 = 5;
/// A fine cell of this process covers `1 << FINE_BITS` bytes.
pub const FINE_BITS: u32 = OWN.fine_bits;
/// The largest block that an allocator might put less than 32 bytes from the next.
pub const FINE_MAX_SIZE: u64 = (1 << COARSE_BITS) - (1 << FINE_BITS);
/// The last tick that a cell can hold.
pub const MAX_TICK: u32 = (1 << 24) - 1;

const RESOURCES: u64 = OWN.resources();
/// Each resource has four coarse cells.
const RESOURCE_BITS: u32 = COARSE_BITS + 2;

/// The address that stands for the resource with this key.
#[inline]
pub fn address_of(resource: Resource, key: u64) -> u64 {
    RESOURCES + resource as u64 * (RESOURCES / 2) + (key << RESOURCE_BITS) % (RESOURCES / 2)
}

const SIZE_BITS: u32 = 13;
/// A block of this size or more keeps its size in the next cell.
pub const LARGE: u64 = (1 << SIZE_BITS) - 1;
const STACK_SHIFT: u32 = 3 + SIZE_BITS;

/// From the low end: a set bit, bits 3 and 4 of the address, 13 bits of size, 24 of stack and 24
/// of birth tick. A large block covers the next cell too, and keeps its size there with the low
/// bit clear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell(pub u64);

impl Cell {
    /// The cell of a block.
    #[inline(always)]
    pub fn new(address: u64, size: u64, stack: u32, born: u32) -> Self {
        Cell(
            crate::Tally::key(stack, born) << STACK_SHIFT
                | size.min(LARGE) << 3
                | Self::tag(address),
        )
    }

    #[inline(always)]
    fn tag(address: u64) -> u64 {
        address >> 2 & 6 | 1
    }

    /// The cell that follows a large block's own.
    #[inline(always)]
    pub fn of_size(size: u64) -> Self {
        Cell(size << 1)
    }

    /// The size in a cell that was made by [`Cell::of_size`].
    #[inline(always)]
    pub fn as_size(self) -> u64 {
        self.0 >> 1
    }

    /// Whether this is the cell of a block that starts at `address`.
    #[inline(always)]
    pub fn starts_at(self, address: u64) -> bool {
        self.0 & 7 == Self::tag(address)
    }

    /// Where the block starts, given any address that the cell covers; `None` if it has no block.
    #[inline]
    pub fn start(self, covered: u64) -> Option<u64> {
        (self.0 & 1 == 1).then_some(covered & !31 | (self.0 & 6) << 2)
    }

    /// The block's size, or `None` if that is in the next cell.
    #[inline(always)]
    pub fn size(self) -> Option<u64> {
        Some(self.0 >> 3 & LARGE).filter(|size| *size != LARGE)
    }

    /// The stack that allocated the block.
    #[inline(always)]
    pub fn stack(self) -> u32 {
        (self.0 >> STACK_SHIFT) as u32 & ((1 << STACK_BITS) - 1)
    }

    /// The tick in which the block was allocated.
    #[inline(always)]
    pub fn born(self) -> u32 {
        (self.0 >> (STACK_SHIFT + STACK_BITS)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_keeps_every_field_at_its_extremes() {
        for address in [0x1000, 0x1008, 0x1010, 0x7fff_ffff_fff8] {
            for (size, stack, born) in [(0, 0, 0), (8190, (1 << STACK_BITS) - 1, MAX_TICK)] {
                let cell = Cell::new(address, size, stack, born);
                assert_eq!(
                    (cell.size(), cell.stack(), cell.born()),
                    (Some(size), stack, born)
                );
                assert_eq!(cell.start(address & !31), Some(address));
                assert!(cell.starts_at(address) && !cell.starts_at(address ^ 8));
            }
        }
    }

    #[test]
    fn a_large_size_is_never_taken_for_a_block() {
        assert_eq!(Cell::new(0x1000, 8191, 5, 5).size(), None);
        let size = Cell::of_size((1 << 40) + 1);
        assert_eq!((size.start(0x1020), size.as_size()), (None, (1 << 40) + 1));
    }
}
