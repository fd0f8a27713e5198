//! The writing side of a thread's journal. [`ledger::Log`] describes the protocol.

use crate::memory::{Local, LocalSlice, zeroable};
use crate::tracker::Tracker;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use ledger::{CHUNK_TALLIES, Chunk, Log, STACK_BITS, Tally};

const FIRST_INDEX_LEN: usize = 256;
const EPOCH_SHIFT: u32 = 48;

zeroable! {
    struct Entry {
        /// Epoch, birth tick and stack. An entry of an earlier epoch is free.
        key: Local<u64>,
        tally: Local<Option<&'static Tally>>,
    }
}

zeroable! {
    pub struct Journal {
        tick: Local<u32>,
        thread: Local<u32>,
        /// Counts this thread's ticks, in the top bits, so that a new tick need not clear the index.
        epoch: Local<u64>,
        /// An open-addressed hash table of the open tallies.
        index: LocalSlice<Entry>,
        open: Local<usize>,
        written: Local<u64>,
        log: Local<Option<&'static Log>>,
        /// The chunk that is being filled.
        tail: Local<Option<&'static Chunk>>,
        /// The offset of the oldest chunk, and the number of its first tally.
        head: Local<u32>,
        head_start: Local<u64>,
    }
}

/// Adds a block to a pair of counters that only this thread writes.
#[inline(always)]
pub fn add(counters: &[AtomicU64; 2], size: u64) {
    counters[0].store(counters[0].load(Relaxed).wrapping_add(1), Relaxed);
    counters[1].store(counters[1].load(Relaxed).wrapping_add(size), Relaxed);
}

#[inline(always)]
fn home(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
}

impl Journal {
    /// Gives a zeroed journal its log and its index.
    pub fn create(&self, tracker: &Tracker) -> Option<()> {
        let (offset, log) = tracker.shared.allocate::<Log>()?;
        let (chunk_offset, chunk) = tracker.shared.allocate::<Chunk>()?;
        self.index.replace(tracker.arena.slice(FIRST_INDEX_LEN)?);
        log.first_chunk.store(chunk_offset, Relaxed);
        self.head.set(chunk_offset);
        self.tail.set(Some(chunk));
        self.log.set(Some(log));
        let link = |previous| {
            log.previous.store(previous, Relaxed);
            Some(offset)
        };
        tracker.header().logs.fetch_update(Release, Relaxed, link).ok().map(drop)
    }

    /// Hands the journal to a thread.
    pub fn assign(&self, thread: u32) {
        self.thread.set(thread);
        self.close(self.tick.get());
    }

    /// Tells the scanner whether this thread holds a block that is in no table.
    #[inline(always)]
    pub fn set_moving(&self, moving: bool) {
        if let Some(log) = self.log.get() {
            log.moving.store(moving.into(), Release);
        }
    }

    /// The open tally for blocks of `stack` that were born in tick `born`.
    #[inline(always)]
    pub fn tally(&self, tracker: &Tracker, stack: u32, born: u32, now: u32) -> Option<&'static Tally> {
        if now != self.tick.get() {
            self.close(now);
        }
        let key = self.epoch.get() | u64::from(born) << STACK_BITS | u64::from(stack);
        let index = self.index.get();
        let entry = index.get(home(key) & index.len().wrapping_sub(1))?;
        if entry.key.get() == key { entry.tally.get() } else { self.find_or_open(tracker, key, stack, born) }
    }

    #[cold]
    fn close(&self, now: u32) {
        self.tick.set(now);
        self.open.set(0);
        self.epoch.set(self.epoch.get().wrapping_add(1 << EPOCH_SHIFT));
        if self.epoch.get() == 0 {
            self.index.get().iter().for_each(|entry| entry.key.set(0));
            self.epoch.set(1 << EPOCH_SHIFT);
        }
        if let Some(log) = self.log.get() {
            log.closed.store(self.written.get(), Release);
        }
    }

    /// The entry that has `key`, or the free one where it belongs.
    fn probe(index: &'static [Entry], key: u64) -> Option<&'static Entry> {
        let candidates = (0..index.len()).filter_map(|step| index.get((home(key) + step) & (index.len() - 1)));
        candidates.into_iter().find(|entry| entry.key.get() == key || (entry.key.get() ^ key) >> EPOCH_SHIFT != 0)
    }

    #[inline(never)]
    fn find_or_open(&self, tracker: &Tracker, key: u64, stack: u32, born: u32) -> Option<&'static Tally> {
        if self.open.get() * 3 > self.index.get().len() {
            self.grow(tracker)?;
        }
        let entry = Self::probe(self.index.get(), key)?;
        if entry.key.get() != key {
            entry.tally.set(Some(self.append(tracker, stack, born)?));
            entry.key.set(key);
            self.open.set(self.open.get() + 1);
        }
        entry.tally.get()
    }

    #[cold]
    fn grow(&self, tracker: &Tracker) -> Option<()> {
        let larger = tracker.arena.slice::<Entry>(self.index.get().len() * 2)?;
        for old in self.index.get().iter().filter(|old| (old.key.get() ^ self.epoch.get()) >> EPOCH_SHIFT == 0) {
            let new = Self::probe(larger, old.key.get())?;
            new.key.set(old.key.get());
            new.tally.set(old.tally.get());
        }
        self.index.replace(larger);
        Some(())
    }

    fn append(&self, tracker: &Tracker, stack: u32, born: u32) -> Option<&'static Tally> {
        let (log, number) = (self.log.get()?, self.written.get());
        let place = (number % CHUNK_TALLIES as u64) as usize;
        if place == 0 && number > 0 {
            self.next_chunk(tracker, log)?;
        }
        let tally = &self.tail.get()?.tallies[place];
        tally.stack.store(stack, Relaxed);
        tally.born.store(born, Relaxed);
        tally.tick.store(self.tick.get(), Relaxed);
        tally.thread.store(self.thread.get(), Relaxed);
        tally.allocated.iter().chain(&tally.freed).for_each(|counter| counter.store(0, Relaxed));
        self.written.set(number + 1);
        log.written.store(number + 1, Release);
        Some(tally)
    }

    fn next_chunk(&self, tracker: &Tracker, log: &Log) -> Option<()> {
        let head_end = self.head_start.get() + CHUNK_TALLIES as u64;
        // Strictly past the end: until then the recorder still needs the oldest chunk's link.
        let (offset, chunk) = if log.consumed.load(Acquire).min(self.written.get()) > head_end {
            let oldest = tracker.shared.get::<Chunk>(self.head.get())?;
            self.head_start.set(head_end);
            (self.head.replace(oldest.next.load(Relaxed)), oldest)
        } else {
            tracker.shared.allocate::<Chunk>()?
        };
        self.tail.replace(Some(chunk))?.next.store(offset, Release);
        Some(())
    }
}
