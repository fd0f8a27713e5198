//! The sampled blocks, by address: a hash table with chains of buckets. [`ledger::samples`]
//! describes the layout.

use super::blocks::Block;
use crate::memory::{Arena, Slot, zeroable};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};
use ledger::samples::{BUCKET_SAMPLES, BUCKETS, Measure};
use ledger::{GOLDEN_RATIO, Tally};

const FILTER_LEN: usize = 1 << 20;
/// Neighbouring blocks share a counter, so that a run of frees stays in one cache line.
const FILTER_BITS: u32 = 8;
/// Keeps an entry while its other words are written. No block has this address.
const CLAIMED: u64 = 1;

/// A block, and how many blocks it stands for. That is one unless it is a sample.
#[derive(Clone, Copy)]
pub struct WeightedBlock {
    pub block: Block,
    pub weight: u32,
}

impl WeightedBlock {
    #[inline(always)]
    pub fn single(block: Block) -> Self {
        WeightedBlock { block, weight: 1 }
    }
}

zeroable! {
    /// A counting Bloom filter with one hash, by which a free learns in one load that its block
    /// was not sampled.
    pub struct SampleFilter {
        /// How many sampled blocks start in each stretch of addresses. A full counter stays so.
        counters: [AtomicU8; FILTER_LEN],
    }
}

impl SampleFilter {
    #[inline(always)]
    fn counter(&self, address: usize) -> &AtomicU8 {
        &self.counters[(address >> FILTER_BITS) % FILTER_LEN]
    }

    #[inline(always)]
    pub fn may_have(&self, address: usize) -> bool {
        self.counter(address).load(Relaxed) != 0
    }

    pub fn count(&self, address: usize, change: i8) {
        let step = |count: u8| (count != u8::MAX).then(|| count.wrapping_add_signed(change));
        let _ = self.counter(address).fetch_update(Relaxed, Relaxed, step);
    }
}

/// A block's address or zero, a [`Tally::key`], and a [`Measure`].
type Entry = [AtomicU64; 3];

zeroable! {
    #[repr(C)]
    struct Bucket {
        entries: [Entry; BUCKET_SAMPLES],
        next: Slot<Bucket>,
    }
}

impl Bucket {
    /// The next bucket of the chain, which is made if this one is the last and is full.
    fn next_or_new(&self, arena: &Arena) -> Option<&'static Bucket> {
        if let Some(next) = self.next.get() {
            return Some(next);
        }
        let has_room = self
            .entries
            .iter()
            .any(|[address, ..]| address.load(Relaxed) == 0);
        if has_room {
            return None;
        }
        arena.fill(&self.next)
    }
}

#[derive(Clone, Copy)]
pub struct SampleTable {
    pub filter: &'static SampleFilter,
    buckets: &'static [Bucket; BUCKETS],
}

impl SampleTable {
    pub fn new(arena: &Arena) -> Option<Self> {
        Some(SampleTable {
            filter: arena.one_lasting()?,
            buckets: arena.one()?,
        })
    }

    /// Where the scan finds the buckets.
    pub fn root(&self) -> u64 {
        self.buckets.as_ptr() as u64
    }

    fn first_bucket(&self, address: usize) -> &'static Bucket {
        let hash = (address as u64).wrapping_mul(GOLDEN_RATIO) >> 32;
        &self.buckets[hash as usize % BUCKETS]
    }

    /// Notes a block. `None` means that there was no memory for it.
    pub fn insert(&self, address: usize, sample: WeightedBlock, arena: &Arena) -> Option<()> {
        let WeightedBlock { block, weight } = sample;
        let first = self.first_bucket(address);
        let chain = core::iter::successors(Some(first), |bucket| bucket.next_or_new(arena));
        let claim =
            |[start, ..]: &&Entry| start.compare_exchange(0, CLAIMED, AcqRel, Relaxed).is_ok();
        let [start, key, measure] = chain.flat_map(|bucket| &bucket.entries).find(claim)?;
        key.store(Tally::key(block.stack, block.born), Relaxed);
        measure.store(Measure::new(block.size, weight).0, Relaxed);
        start.store(address as u64, Release);
        self.filter.count(address, 1);
        Some(())
    }

    /// Forgets the block at `address`, if there is one.
    pub fn remove(&self, address: usize) -> Option<WeightedBlock> {
        if !self.filter.may_have(address) {
            return None;
        }
        let first = self.first_bucket(address);
        let chain = core::iter::successors(Some(first), |bucket| bucket.next.get());
        let [start, key, measure] = chain
            .flat_map(|bucket| &bucket.entries)
            .find(|[start, ..]| start.load(Acquire) == address as u64)?;
        let (stack, born) = Tally::split(key.load(Relaxed));
        let measure = Measure(measure.load(Relaxed));
        start.store(0, Release);
        self.filter.count(address, -1);
        let block = Block {
            size: measure.size(),
            stack,
            born,
        };
        Some(WeightedBlock {
            block,
            weight: measure.weight(),
        })
    }
}
