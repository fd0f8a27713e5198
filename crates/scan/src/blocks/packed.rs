//! Keeps a block in sixteen bytes, because there may be a hundred million.

use crate::block::Block;
use recording::SiteId;
use rustc_hash::FxHashMap;

const SIZE_BITS: u32 = 13;
const SITE_BITS: u32 = 26;
const BORN_BITS: u32 = u64::BITS - SIZE_BITS - SITE_BITS;
/// A size of this or more is kept apart.
const LARGE: u64 = (1 << SIZE_BITS) - 1;
/// The highest numbers that fit, since each is kept with one added.
pub const LAST_SITE: SiteId = SiteId((1 << SITE_BITS) - 2);
const LAST_TICK: u32 = (1 << BORN_BITS) - 2;

#[derive(Clone, Copy)]
pub struct Packed {
    pub address: u64,
    /// From the low end: the size, the site plus one, and the tick plus one. Zero stands for none.
    fields: u64,
}

/// What few blocks have, and so has no room in a [`Packed`], by address.
#[derive(Default)]
pub struct Extras {
    large_sizes: FxHashMap<u64, u64>,
    weights: FxHashMap<u64, u32>,
}

impl Packed {
    #[inline]
    fn site(self) -> Option<SiteId> {
        let field = (self.fields >> SIZE_BITS) as u32 & ((1 << SITE_BITS) - 1);
        field.checked_sub(1).map(SiteId)
    }

    #[inline]
    pub fn born(self) -> Option<u32> {
        let field = (self.fields >> (SIZE_BITS + SITE_BITS)) as u32;
        field.checked_sub(1)
    }
}

impl Extras {
    /// Packs a block, and keeps what does not fit. A site or a tick past the last becomes the last.
    #[inline]
    pub fn pack(&mut self, block: Block) -> Packed {
        if block.size >= LARGE {
            self.large_sizes.insert(block.address, block.size);
        }
        if block.weight != 1 {
            self.weights.insert(block.address, block.weight);
        }
        let size = block.size.min(LARGE);
        let site = block.site.map_or(0, |site| site.min(LAST_SITE).0 + 1);
        let born = block.born.map_or(0, |tick| tick.min(LAST_TICK) + 1);
        Packed {
            address: block.address,
            fields: size
                | u64::from(site) << SIZE_BITS
                | u64::from(born) << (SIZE_BITS + SITE_BITS),
        }
    }

    #[inline]
    pub fn unpack(&self, packed: Packed) -> Block {
        Block {
            address: packed.address,
            size: self.size(packed),
            site: packed.site(),
            born: packed.born(),
            weight: self.weight(packed),
        }
    }

    #[inline]
    pub fn size(&self, packed: Packed) -> u64 {
        match packed.fields & LARGE {
            LARGE => self.large_sizes.get(&packed.address).copied().unwrap_or(0),
            size => size,
        }
    }

    /// How many addresses lead into a block. An empty one has its own.
    #[inline]
    pub fn extent(&self, packed: Packed) -> u64 {
        self.size(packed).max(1)
    }

    #[inline]
    fn weight(&self, packed: Packed) -> u32 {
        // Most heaps have no samples, and are spared the hash.
        if self.weights.is_empty() {
            return 1;
        }
        self.weights.get(&packed.address).copied().unwrap_or(1)
    }

    /// The addresses of the blocks whose sizes are kept here.
    pub fn large_addresses(&self) -> impl Iterator<Item = u64> + '_ {
        self.large_sizes.keys().copied()
    }

    pub fn extend(&mut self, other: Extras) {
        self.large_sizes.extend(other.large_sizes);
        self.weights.extend(other.weights);
    }
}
