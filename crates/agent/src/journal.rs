//! The writing side of a thread's journal. [`ledger::Log`] describes the protocol.

use crate::memory::{Local, LocalSlice, zeroable};
use crate::tracker::Tracker;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use ledger::{CHUNK_TALLIES, Chunk, Log, Tally};

const FIRST_INDEX_LEN: usize = 256;
/// The index has this many entries for each open tally, because a collision leaves the hot path.
const SPARSENESS: usize = 6;

type Entry = Local<Option<&'static Tally>>;

zeroable! {
    pub struct Journal {
        tick: Local<u32>,
        thread: Local<u32>,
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
    add_many(counters, size, 1);
}

#[inline(always)]
pub fn add_many(counters: &[AtomicU64; 2], size: u64, blocks: u64) {
    counters[0].store(counters[0].load(Relaxed).wrapping_add(blocks), Relaxed);
    counters[1].store(
        counters[1]
            .load(Relaxed)
            .wrapping_add(size.wrapping_mul(blocks)),
        Relaxed,
    );
}

/// The top bits of this product spread nearby stack ids more evenly than chance would.
#[inline(always)]
fn home(key: u64, len: usize) -> usize {
    (((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * len as u64) >> 32) as usize
}

impl Journal {
    /// Gives a zeroed journal its log and its index.
    pub fn create(&self, tracker: &Tracker) -> Option<()> {
        let (offset, log) = tracker.record::<Log>()?;
        let (chunk_offset, chunk) = tracker.record::<Chunk>()?;
        self.index.replace(tracker.arena.slice(FIRST_INDEX_LEN)?);
        log.first_chunk.store(chunk_offset, Relaxed);
        self.head.set(chunk_offset);
        self.tail.set(Some(chunk));
        self.log.set(Some(log));
        let link = |previous| {
            log.previous.store(previous, Relaxed);
            Some(offset)
        };
        tracker
            .header()
            .logs
            .fetch_update(Release, Relaxed, link)
            .ok()
            .map(drop)
    }

    /// Hands the journal to a thread.
    pub fn assign(&self, thread: u32) {
        self.thread.set(thread);
        self.close(self.tick.get());
    }

    /// Tells the scanner whether this thread holds a block that is in no table, and where that was.
    #[inline(always)]
    pub fn set_moving(&self, from: Option<usize>) {
        if let Some(log) = self.log.get() {
            log.moving
                .store(from.map_or(0, |address| address.max(1) as u64), Release);
        }
    }

    /// Any thread may ask, because the log never changes once the journal is in use.
    pub fn is_moving(&self) -> bool {
        self.log
            .get()
            .is_some_and(|log| log.moving.load(Acquire) != 0)
    }

    /// The tick that the open tallies belong to.
    #[inline(always)]
    pub fn tick(&self) -> u32 {
        self.tick.get()
    }

    /// The open tally for blocks of `stack` that were born in tick `born`, if it is quick to find.
    #[inline(always)]
    pub fn open_tally(&self, stack: u32, born: u32) -> Option<&'static Tally> {
        self.index
            .at(home(Tally::key(stack, born), self.index.len()))?
            .get()
            .filter(|tally| tally.is_for(stack, born))
    }

    /// The tally for blocks of `stack` that were born in tick `born`, in tick `now`.
    #[inline(always)]
    pub fn tally(
        &self,
        tracker: &Tracker,
        stack: u32,
        born: u32,
        now: u32,
    ) -> Option<&'static Tally> {
        self.advance(now);
        self.open_tally(stack, born)
            .or_else(|| self.find_or_open(tracker, stack, born))
    }

    /// Moves on to tick `now`.
    #[inline(always)]
    pub fn advance(&self, now: u32) {
        if now != self.tick.get() {
            self.close(now);
        }
    }

    #[cold]
    fn close(&self, now: u32) {
        self.tick.set(now);
        self.open.set(0);
        self.index.get().iter().for_each(|entry| entry.set(None));
        if let Some(log) = self.log.get() {
            log.closed.store(self.written.get(), Release);
        }
    }

    /// The entry that has `key`, or the free one where it belongs.
    fn probe(index: &'static [Entry], key: u64) -> Option<&'static Entry> {
        let (before, after) = index.split_at_checked(home(key, index.len()))?;
        after.iter().chain(before).find(|entry| {
            entry
                .get()
                .is_none_or(|tally| tally.key.load(Relaxed) == key)
        })
    }

    #[inline(never)]
    fn find_or_open(&self, tracker: &Tracker, stack: u32, born: u32) -> Option<&'static Tally> {
        if self.open.get() * SPARSENESS > self.index.get().len() {
            self.grow(tracker)?;
        }
        let entry = Self::probe(self.index.get(), Tally::key(stack, born))?;
        if entry.get().is_none() {
            entry.set(Some(self.append(tracker, stack, born)?));
            self.open.set(self.open.get() + 1);
        }
        entry.get()
    }

    #[cold]
    fn grow(&self, tracker: &Tracker) -> Option<()> {
        let larger = tracker.arena.slice::<Entry>(self.index.get().len() * 2)?;
        for tally in self.index.get().iter().filter_map(|entry| entry.get()) {
            Self::probe(larger, tally.key.load(Relaxed))?.set(Some(tally));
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
        tally.key.store(Tally::key(stack, born), Relaxed);
        tally.tick.store(self.tick.get(), Relaxed);
        tally.thread.store(self.thread.get(), Relaxed);
        tally
            .allocated
            .iter()
            .chain(&tally.freed)
            .for_each(|counter| counter.store(0, Relaxed));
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
            tracker.record::<Chunk>()?
        };
        self.tail.replace(Some(chunk))?.next.store(offset, Release);
        Some(())
    }
}
