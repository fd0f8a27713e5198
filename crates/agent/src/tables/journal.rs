//! The writing side of a thread's journal. [`ledger::Log`] describes the protocol.
//!
//! A journal is a list of tallies in the ledger. A tally counts what this thread allocated and
//! freed during one tick, of the blocks of one stack and birth tick. It is *open* until that tick
//! ends, and a private hash table finds the open ones.

use crate::memory::{Local, LocalSlice, Storage, zeroable};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use ledger::{CHUNK_TALLIES, Chunk, GOLDEN_RATIO, Log, Tally};

const FIRST_INDEX_LEN: usize = 256;
/// The index has this many entries for each open tally, because a collision leaves the fast path.
const SPARSENESS: usize = 6;

type Entry = Local<Option<&'static Tally>>;

zeroable! {
    pub struct Journal {
        /// The tick that the open tallies belong to.
        tick: Local<u32>,
        /// The id of the thread that has the journal.
        thread: Local<u32>,
        /// An open-addressed hash table of the open tallies.
        index: LocalSlice<Entry>,
        open_count: Local<usize>,
        /// How many tallies were ever appended. The log's copy can be scribbled on.
        written: Local<u64>,
        log: Local<Option<&'static Log>>,
        /// The chunk that is being filled.
        tail: Local<Option<&'static Chunk>>,
        /// The offset of the oldest chunk, and the number of its first tally.
        head: Local<u32>,
        head_start: Local<u64>,
    }
}

/// Adds a block to a tally's `allocated` or `freed`.
#[inline(always)]
pub fn count_block(counters: &[AtomicU64; 2], size: u64) {
    count_blocks(counters, size, 1);
}

/// The same for `count` blocks of this size each. Only one thread writes a tally, so this needs no
/// atomic addition.
#[inline(always)]
pub fn count_blocks([blocks, bytes]: &[AtomicU64; 2], size: u64, count: u64) {
    let added_bytes = size.wrapping_mul(count);
    blocks.store(blocks.load(Relaxed).wrapping_add(count), Relaxed);
    bytes.store(bytes.load(Relaxed).wrapping_add(added_bytes), Relaxed);
}

/// Where the search for `key` begins in an index of `len` entries.
#[inline(always)]
fn home(key: u64, len: usize) -> usize {
    // The top bits of this product spread nearby stack ids more evenly than chance would.
    let hash = key.wrapping_mul(GOLDEN_RATIO) >> 32;
    // Scales the hash to the length without a division.
    ((hash * len as u64) >> 32) as usize
}

/// The entry that has `key`, or the free one where it belongs.
fn probe(index: &'static [Entry], key: u64) -> Option<&'static Entry> {
    let (before, after) = index.split_at_checked(home(key, index.len()))?;
    let has_key = |tally: &Tally| tally.key.load(Relaxed) == key;
    after
        .iter()
        .chain(before)
        .find(|entry| entry.get().is_none_or(has_key))
}

impl Journal {
    /// Gives a zeroed journal its log and its index.
    pub fn create(&self, storage: &Storage) -> Option<()> {
        let (log_offset, log) = storage.new_record::<Log>()?;
        let (chunk_offset, chunk) = storage.new_record::<Chunk>()?;
        self.index.replace(storage.arena.slice(FIRST_INDEX_LEN)?);
        log.first_chunk.store(chunk_offset, Relaxed);
        self.head.set(chunk_offset);
        self.tail.set(Some(chunk));
        self.log.set(Some(log));
        let push = |previous| {
            log.previous.store(previous, Relaxed);
            Some(log_offset)
        };
        storage
            .header()
            .logs
            .fetch_update(Release, Relaxed, push)
            .ok()?;
        Some(())
    }

    /// Hands the journal to a thread.
    pub fn assign(&self, thread: u32) {
        self.thread.set(thread);
        self.close_tallies(self.tick.get());
    }

    /// Tells the scan whether this thread holds a block that is in no table, and where that was.
    #[inline(always)]
    pub fn set_moving(&self, from: Option<usize>) {
        if let Some(log) = self.log.get() {
            // Zero means "not moving", so the null of `realloc(NULL, size)` is stored as one.
            let address = from.map_or(0, |address| address.max(1) as u64);
            log.moving.store(address, Release);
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

    /// The open tally for blocks of `stack` that were born in tick `born`, if the first probe finds
    /// it.
    #[inline(always)]
    pub fn open_tally(&self, stack: u32, born: u32) -> Option<&'static Tally> {
        let position = home(Tally::key(stack, born), self.index.len());
        let tally = self.index.at(position)?.get()?;
        tally.is_for(stack, born).then_some(tally)
    }

    /// The tally for blocks of `stack` that were born in tick `born`, in tick `now`.
    #[inline(always)]
    pub fn tally(
        &self,
        storage: &Storage,
        stack: u32,
        born: u32,
        now: u32,
    ) -> Option<&'static Tally> {
        self.advance(now);
        self.open_tally(stack, born)
            .or_else(|| self.find_or_open(storage, stack, born))
    }

    /// Moves on to tick `now`.
    #[inline(always)]
    pub fn advance(&self, now: u32) {
        if now != self.tick.get() {
            self.close_tallies(now);
        }
    }

    /// Tells the recorder that no tally so far will change again.
    #[cold]
    fn close_tallies(&self, now: u32) {
        self.tick.set(now);
        self.open_count.set(0);
        for entry in self.index.get() {
            entry.set(None);
        }
        if let Some(log) = self.log.get() {
            log.closed.store(self.written.get(), Release);
        }
    }

    #[inline(never)]
    fn find_or_open(&self, storage: &Storage, stack: u32, born: u32) -> Option<&'static Tally> {
        if self.open_count.get() * SPARSENESS > self.index.get().len() {
            self.grow_index(storage)?;
        }
        let entry = probe(self.index.get(), Tally::key(stack, born))?;
        if entry.get().is_none() {
            entry.set(Some(self.append(storage, stack, born)?));
            self.open_count.set(self.open_count.get() + 1);
        }
        entry.get()
    }

    #[cold]
    fn grow_index(&self, storage: &Storage) -> Option<()> {
        let larger = storage.arena.slice::<Entry>(self.index.get().len() * 2)?;
        for tally in self.index.get().iter().filter_map(|entry| entry.get()) {
            probe(larger, tally.key.load(Relaxed))?.set(Some(tally));
        }
        self.index.replace(larger);
        Some(())
    }

    fn append(&self, storage: &Storage, stack: u32, born: u32) -> Option<&'static Tally> {
        let log = self.log.get()?;
        let number = self.written.get();
        let in_chunk = (number % CHUNK_TALLIES as u64) as usize;
        let is_chunk_full = in_chunk == 0 && number > 0;
        if is_chunk_full {
            self.begin_chunk(storage, log)?;
        }
        let tally = &self.tail.get()?.tallies[in_chunk];
        tally.key.store(Tally::key(stack, born), Relaxed);
        tally.tick.store(self.tick.get(), Relaxed);
        tally.thread.store(self.thread.get(), Relaxed);
        // The chunk may have been used before.
        for [blocks, bytes] in [&tally.allocated, &tally.freed] {
            blocks.store(0, Relaxed);
            bytes.store(0, Relaxed);
        }
        self.written.set(number + 1);
        log.written.store(number + 1, Release);
        Some(tally)
    }

    /// Links another chunk to the tail: the oldest if the recorder is done with it, or a new one.
    fn begin_chunk(&self, storage: &Storage, log: &Log) -> Option<()> {
        let head_end = self.head_start.get() + CHUNK_TALLIES as u64;
        let consumed = log.consumed.load(Acquire).min(self.written.get());
        // Strictly past the end: until then the recorder still needs the oldest chunk's link.
        let can_reuse_head = consumed > head_end;
        let (offset, chunk) = if can_reuse_head {
            let offset = self.head.get();
            let oldest = storage.ledger.get::<Chunk>(offset)?;
            self.head_start.set(head_end);
            self.head.set(oldest.next.load(Relaxed));
            (offset, oldest)
        } else {
            storage.new_record::<Chunk>()?
        };
        let full = self.tail.replace(Some(chunk))?;
        full.next.store(offset, Release);
        Some(())
    }
}
