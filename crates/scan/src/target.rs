//! What a scan looks at.

use crate::block::Block;
use crate::ranges;
use rangemap::RangeSet;
use std::ops::Range;

/// Programs keep tags in the bits of a pointer above these.
pub const ADDRESS: u64 = (1 << 48) - 1;

/// The memory, regions and modules of a process that is not changing: one that is stopped, a copy
/// of one, or a dump. Its threads enter a scan as [`Roots`](crate::Roots).
pub trait Target: Sync {
    /// Reads the cells of eight bytes at `address`. Those that cannot be read become zero.
    fn read(&self, address: u64, cells: &mut [u64]);

    /// The pages that the process has written to. No other can hold a pointer to a block.
    fn written(&self) -> &RangeSet<u64>;

    /// Whether `address` is in a module's constant data.
    fn is_constant(&self, _address: u64) -> bool {
        false
    }

    /// Whether `address` is in a module's code.
    fn is_code(&self, _address: u64) -> bool {
        false
    }

    /// The bytes of one of the process's pointers, and so of a word: eight or four.
    fn word_len(&self) -> u64 {
        8
    }

    /// The size of a block that is in no table, if the allocator keeps it in a known place.
    fn block_size(&self, _address: u64) -> Option<u64> {
        None
    }

    /// How many bytes at the block's start and end are a debugging allocator's own. All blocks of a
    /// site are taken to be alike.
    fn wrapping(&self, _block: Block) -> Option<(u64, u64)> {
        None
    }

    /// Whether an allocator that aligns blocks may have handed out this one as `pointer`.
    fn is_aligned_start(&self, _block: Block, _pointer: u64) -> bool {
        false
    }

    /// Whether the word at `place` is a stack pointer that a switch to another stack has saved.
    fn is_saved_stack_pointer(&self, _place: u64, _stack_pointer: u64) -> bool {
        false
    }

    /// The parts of `range` that were written.
    fn written_in(&self, range: Range<u64>) -> Vec<Range<u64>> {
        ranges::within(self.written(), &range).collect()
    }

    /// How many bytes were written.
    fn written_bytes(&self) -> u64 {
        ranges::total(self.written())
    }

    /// Reads the words at `address`.
    fn read_words(&self, address: u64, words: &mut [u64]) {
        if self.word_len() == 8 {
            return self.read(address, words);
        }
        // Each cell has two words. Going backwards spreads them out without overwriting any.
        let cells = words.len().div_ceil(2);
        self.read(address, &mut words[..cells]);
        for index in (0..words.len()).rev() {
            let cell = words[index / 2];
            let half = (cell >> (index % 2 * 32)) as u32;
            words[index] = half.into();
        }
    }

    /// The `N` words at `address`.
    fn words<const N: usize>(&self, address: u64) -> [u64; N] {
        let mut words = [0; N];
        self.read_words(address, &mut words);
        words
    }
}
