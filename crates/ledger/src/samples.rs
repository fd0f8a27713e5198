//! The table of sampled blocks: buckets by a hash of the address, each the head of a chain.
//!
//! Like the table of all blocks it stays in the process's private memory, and this describes it for
//! the scanner.

/// What a block counts for besides its size, so that tiny blocks are sampled by their number.
pub const BLOCK_COST: u64 = 64;
/// The mean distance between samples where an interval that adapts begins.
pub const FIRST_INTERVAL: u64 = 64 << 10;
/// The longest interval. A block's weight then still fits.
pub const LONGEST_INTERVAL: u64 = 512 << 20;
/// The number of buckets that begin a chain.
pub const BUCKETS: usize = 1 << 13;
/// A bucket has so many samples of three words, and then the address of the next bucket. A sample's
/// words are its block's address or zero, a [`Tally::key`](crate::Tally::key), and a [`Measure`].
pub const BUCKET_SAMPLES: usize = 5;

const SIZE_BITS: u32 = 40;

/// A block's size, and how many blocks it stands for.
#[derive(Clone, Copy)]
pub struct Measure(pub u64);

impl Measure {
    /// Packs the two.
    pub fn new(size: u64, weight: u32) -> Self {
        Measure(u64::from(weight) << SIZE_BITS | size.min((1 << SIZE_BITS) - 1))
    }

    /// The block's own size.
    pub fn size(self) -> u64 {
        self.0 & ((1 << SIZE_BITS) - 1)
    }

    /// How many blocks it stands for.
    pub fn weight(self) -> u32 {
        (self.0 >> SIZE_BITS) as u32
    }
}
