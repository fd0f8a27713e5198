//! Chooses the blocks to track when not all are, each with the number of blocks that it stands for.
//!
//! Each thread counts down a random *credit* of bytes, and the block that overdraws it is sampled.
//! The credit is exponentially distributed, so the chance of that depends on the block alone, and
//! its weight is one over that chance. The weight is stored with the block, so the interval may
//! change at any time and every estimate stays unbiased.

use super::chance;
use crate::memory::{Local, Slot, Storage, zeroable};
use crate::os;
use crate::tables::{BlockTable, SampleFilter, SampleTable};
use core::sync::atomic::Ordering::Relaxed;
use ledger::samples::{BLOCK_COST, LONGEST_INTERVAL};

/// A thread that has taken so many samples in one tick doubles an interval that adapts, without
/// waiting for the recorder to.
const BURST: u32 = 1024;
/// It does so at most this often, because without a recorder the tick never ends.
const MOST_DOUBLINGS: u32 = 6;

/// What all threads share.
pub struct Sampling {
    /// `None` if the tracking did not begin with sampling.
    pub samples: Option<SampleTable>,
    /// The filter of `samples`, for as long as no block is in the table of all blocks.
    pub filter: Slot<SampleFilter>,
}

impl Sampling {
    pub fn new(samples: Option<SampleTable>) -> Self {
        let filter = Slot::empty();
        filter.set(samples.map(|samples| samples.filter));
        Sampling { samples, filter }
    }
}

zeroable! {
    /// One thread's part.
    #[repr(C)]
    pub struct Sampler {
        /// Zero while every block is tracked.
        credit: Local<u64>,
        /// Non-zero if the allocator is the C library's own, which calls no hook.
        is_plain: Local<u32>,
        /// How many samples it has taken in `tick`.
        taken: Local<u32>,
        tick: Local<u32>,
        /// The mean of the distribution that the credit was drawn from.
        interval: Local<u64>,
        random: Local<u64>,
    }
}

#[inline(always)]
fn cost(size: usize) -> u64 {
    (size as u64).wrapping_add(BLOCK_COST)
}

impl Sampler {
    /// Gets ready for a new thread.
    pub fn begin(&self, storage: &Storage, sampling: &Sampling, blocks: &BlockTable, thread: u32) {
        self.random.set(os::now() ^ u64::from(thread) << 32);
        self.is_plain.set((!blocks.is_packed()).into());
        self.draw_credit(storage, sampling);
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.interval.get() != 0
    }

    /// Whether the allocator is the C library's own, which calls no hook.
    #[inline(always)]
    pub fn has_plain_allocator(&self) -> bool {
        self.is_plain.get() != 0
    }

    /// The credit that would be left after a block of this size, unless that overdraws it.
    #[inline(always)]
    pub fn credit_after(&self, size: usize) -> Option<u64> {
        let credit = self.credit.get();
        (cost(size) < credit).then(|| credit - cost(size))
    }

    #[inline(always)]
    pub fn set_credit(&self, credit: u64) {
        self.credit.set(credit);
    }

    fn draw_credit(&self, storage: &Storage, sampling: &Sampling) {
        let header = storage.header();
        let mut interval = match sampling.samples {
            Some(_) => header.interval.load(Relaxed),
            None => 0,
        };
        if interval == 0 || sampling.filter.get().is_none() {
            // From now on a free must look in both tables.
            sampling.filter.set(None);
            interval = 0;
        } else if header.interval_adapts.load(Relaxed) != 0 {
            let doublings = (self.count_sample(storage.tick()) / BURST).min(MOST_DOUBLINGS);
            interval = interval.saturating_mul(1 << doublings);
        }
        self.interval.set(interval.min(LONGEST_INTERVAL));
        let random = chance::next(&self.random);
        self.credit
            .set(chance::distance(self.interval.get(), random));
    }

    /// Returns how many samples came before this one in the same tick.
    fn count_sample(&self, tick: u32) -> u32 {
        let is_same_tick = self.tick.replace(tick) == tick;
        let taken = if is_same_tick {
            self.taken.get() + 1
        } else {
            0
        };
        self.taken.set(taken);
        taken
    }

    /// How many blocks this one stands for. Zero if it is not sampled.
    #[cold]
    pub fn weigh(&self, storage: &Storage, sampling: &Sampling, size: usize) -> u32 {
        if let Some(credit) = self.credit_after(size) {
            self.set_credit(credit);
            return 0;
        }
        let weight = chance::weight(cost(size), self.interval.get(), chance::next(&self.random));
        self.draw_credit(storage, sampling);
        weight
    }
}
