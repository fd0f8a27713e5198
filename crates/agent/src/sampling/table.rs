//! The sampled blocks, by address. [`ledger::samples`] describes the layout.

use crate::arena::Arena;
use crate::memory::{Slot, zeroable};
use crate::table::Block;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};
use ledger::Tally;
use ledger::samples::{BUCKET_SAMPLES, BUCKETS, Measure};

const SIEVE_LEN: usize = 1 << 20;
/// Neighbouring blocks share a counter, so that a run of frees stays in one cache line.
const SIEVE_BITS: u32 = 8;

zeroable! {
    /// How many sampled blocks start in each stretch of addresses. A counter that is full stays so.
    pub struct Sieve {
        counters: [AtomicU8; SIEVE_LEN],
    }
}

zeroable! {
    #[repr(C)]
    struct Bucket {
        samples: [[AtomicU64; 3]; BUCKET_SAMPLES],
        next: Slot<Bucket>,
    }
}

impl Sieve {
    #[inline(always)]
    fn counter(&self, address: usize) -> &AtomicU8 {
        &self.counters[(address >> SIEVE_BITS) % SIEVE_LEN]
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

#[derive(Clone, Copy)]
pub struct Samples {
    pub sieve: &'static Sieve,
    buckets: &'static [Bucket; BUCKETS],
}

impl Samples {
    pub fn new(arena: &Arena) -> Option<Self> {
        Some(Samples {
            sieve: arena.one_lasting()?,
            buckets: arena.one()?,
        })
    }

    /// Where the scanner finds the buckets.
    pub fn root(&self) -> u64 {
        self.buckets.as_ptr() as u64
    }

    fn first(&self, address: usize) -> &'static Bucket {
        &self.buckets
            [((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % BUCKETS]
    }

    /// Notes a block. `None` means that there was no memory for it.
    pub fn insert(&self, address: usize, block: Block, weight: u32, arena: &Arena) -> Option<()> {
        /// Keeps a place while its other words are written. No block has this address.
        const CLAIMED: u64 = 1;
        let chain = core::iter::successors(Some(self.first(address)), |bucket| {
            bucket.next.get().or_else(|| {
                bucket
                    .samples
                    .iter()
                    .all(|[place, ..]| place.load(Relaxed) != 0)
                    .then(|| bucket.next.fill(arena))?
            })
        });
        let claim = |[place, ..]: &&[AtomicU64; 3]| {
            place.compare_exchange(0, CLAIMED, AcqRel, Relaxed).is_ok()
        };
        let [place, key, measure] = chain.flat_map(|bucket| &bucket.samples).find(claim)?;
        key.store(Tally::key(block.stack, block.born), Relaxed);
        measure.store(Measure::new(block.size, weight).0, Relaxed);
        place.store(address as u64, Release);
        self.sieve.count(address, 1);
        Some(())
    }

    /// Forgets the block at `address`, and returns it with its weight.
    pub fn remove(&self, address: usize) -> Option<(Block, u32)> {
        self.sieve.may_have(address).then_some(())?;
        let chain = core::iter::successors(Some(self.first(address)), |bucket| bucket.next.get());
        let [place, key, measure] = chain
            .flat_map(|bucket| &bucket.samples)
            .find(|[place, ..]| place.load(Acquire) == address as u64)?;
        let ((stack, born), measure) = (
            Tally::split(key.load(Relaxed)),
            Measure(measure.load(Relaxed)),
        );
        place.store(0, Release);
        self.sieve.count(address, -1);
        Some((
            Block {
                size: measure.size(),
                stack,
                born,
            },
            measure.weight(),
        ))
    }
}
