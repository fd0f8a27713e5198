//! One live block, and the group of blocks that it is taken to be like.

use recording::{Amount, SiteId};
use std::ops::Range;

/// Below this, a size is that of one type as a rule. Larger blocks are arrays, whose sizes vary.
const EXACT_SIZES: u32 = 1024;
/// There is a group for each exact size, and one for each power of two.
const SIZE_GROUPS: u32 = EXACT_SIZES + u64::BITS;

/// A piece of memory that an allocator has handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes.
    pub size: u64,
    /// The stack that allocated it, if anything saw that.
    pub site: Option<SiteId>,
    /// The tick in which it was allocated. A block without one counts as older than all with one.
    pub born: Option<u32>,
    /// How many blocks it stands for, which is more than one for a sample.
    pub weight: u32,
}

/// Blocks that are taken to be of one type: those of a site, or those of a size that have no site.
///
/// The groups are numbered closely from zero, with the sites in their own order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group(u32);

impl Block {
    /// A block of which nothing else is known.
    pub fn new(address: u64, size: u64) -> Self {
        Block {
            address,
            size,
            site: None,
            born: None,
            weight: 1,
        }
    }

    /// The bytes and the blocks that it stands for.
    #[inline]
    pub fn amount(self) -> Amount {
        Amount {
            bytes: self.size.saturating_mul(self.weight.into()),
            blocks: self.weight.into(),
        }
    }

    /// Its addresses.
    #[inline]
    pub fn range(self) -> Range<u64> {
        self.address..self.address + self.size
    }

    #[inline]
    pub(crate) fn group(self) -> Group {
        match self.site {
            Some(site) => Group(SIZE_GROUPS + site.0),
            None if self.size < EXACT_SIZES.into() => Group(self.size as u32),
            None => Group(EXACT_SIZES + self.size.ilog2()),
        }
    }

    /// The least size in the group that it has without a site.
    pub(crate) fn rounded_size(self) -> u64 {
        if self.size < EXACT_SIZES.into() {
            self.size
        } else {
            1 << self.size.ilog2()
        }
    }
}

impl Group {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn site(self) -> Option<SiteId> {
        self.0.checked_sub(SIZE_GROUPS).map(SiteId)
    }
}
