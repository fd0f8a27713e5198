//! Tracks only some blocks, each with the number of blocks that it stands for.
//!
//! Each thread counts down a random *credit* of bytes, and the block that overdraws it is sampled.
//! The credit is exponentially distributed, so the chance of that depends on the block alone, and
//! its weight is one over that chance. The weight is stored with the block, so the interval may
//! change at any time and every estimate stays unbiased.

mod chance;
mod table;

pub use table::{Samples, Sieve};

use crate::memory::{Local, zeroable};
use crate::os;
use crate::thread::{Thread, place};
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::Relaxed;
use ledger::samples::{BLOCK_COST, LONGEST_INTERVAL};

/// A thread that has taken so many samples in one tick doubles an interval that adapts, without
/// waiting for the recorder to.
const BURST: u32 = 1024;

zeroable! {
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

/// A call that is not sampled.
#[derive(Clone, Copy)]
pub struct Skipped(pub &'static Thread);

/// Pays for a block out of the calling thread's credit, if that is enough.
#[inline(always)]
pub fn skip(size: usize) -> Option<Skipped> {
    let thread = os::thread()?;
    let (credit, cost) = (thread.sampler.credit.get(), cost(size));
    (cost < credit && thread.place.load(Relaxed) == place::PROGRAM)
        .then(|| thread.sampler.credit.set(credit - cost))?;
    Some(Skipped(thread))
}

/// Whether the block at `address` is surely not tracked.
#[inline(always)]
pub fn is_ruled_out(address: usize) -> bool {
    os::tracker()
        .get()
        .and_then(|tracker| tracker.sieve.get())
        .is_some_and(|sieve| !sieve.may_have(address))
}

impl Skipped {
    /// Whether the real function can simply be jumped to.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0.sampler.is_plain.get() != 0
    }

    /// Calls a real function that may call a hooked one, which must not get a second chance.
    #[inline(always)]
    pub fn call<T>(self, real: impl FnOnce() -> T) -> T {
        self.0.place.store(place::ALLOCATOR, Relaxed);
        let result = real();
        self.0.place.store(place::PROGRAM, Relaxed);
        result
    }
}

impl Sampler {
    /// Gets ready for a new thread.
    pub fn begin(&self, tracker: &Tracker, thread: u32) {
        self.random.set(os::now() ^ u64::from(thread) << 32);
        self.is_plain.set((!tracker.table.is_packed()).into());
        self.draw(tracker);
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.interval.get() != 0
    }

    fn draw(&self, tracker: &Tracker) {
        let header = tracker.header();
        let mut interval = if tracker.samples.is_some() {
            header.interval.load(Relaxed)
        } else {
            0
        };
        if interval == 0 || tracker.sieve.get().is_none() {
            // From now on a free must look in both tables.
            tracker.sieve.set(None);
            interval = 0;
        } else if header.interval_adapts.load(Relaxed) != 0 {
            let is_same_tick = self.tick.replace(tracker.tick()) == tracker.tick();
            self.taken.set(if is_same_tick {
                self.taken.get() + 1
            } else {
                0
            });
            // Without a recorder the tick never ends.
            interval = interval.saturating_mul(1 << (self.taken.get() / BURST).min(6));
        }
        self.interval.set(interval.min(LONGEST_INTERVAL));
        self.credit.set(chance::distance(
            self.interval.get(),
            chance::next(&self.random),
        ));
    }

    /// How many blocks this one stands for. Zero if it is not sampled.
    #[cold]
    pub fn weigh(&self, tracker: &Tracker, size: usize) -> u32 {
        let (credit, cost) = (self.credit.get(), cost(size));
        if cost < credit {
            self.credit.set(credit - cost);
            return 0;
        }
        let weight = chance::weight(cost, self.interval.get(), chance::next(&self.random));
        self.draw(tracker);
        weight
    }
}
