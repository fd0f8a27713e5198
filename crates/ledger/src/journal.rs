//! Per-thread journals: what each thread allocated and freed, summed by stack and birth tick.
//!
//! A thread appends one [`Tally`] for each (stack, birth tick) that it touches during a tick, and
//! adds to it in place with plain stores. When it sees a new tick it closes them all. The recorder
//! reads open tallies too, and remembers how much of each it has taken, so the totals are exact
//! however the two sides interleave and whenever the process dies.

use crate::plain::records;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// The number of tallies in a [`Chunk`], which then fills a page.
pub const CHUNK_TALLIES: usize = 85;

records! {
    /// One thread's journal. A thread that starts may take over the journal of one that ended.
    #[repr(align(128))]
    pub struct Log {
        /// The log that was made before this one.
        pub previous: AtomicU32,
        /// The chunk that holds tally number zero.
        pub first_chunk: AtomicU32,
        /// How many tallies were ever appended.
        pub written: AtomicU64,
        /// How many of those will not change again.
        pub closed: AtomicU64,
        /// How many of those the recorder is done with. Their chunks can be used again.
        pub consumed: AtomicU64,
        /// For a later recorder: the low half of `consumed`, and above it the chunk of the tally
        /// before that.
        pub bookmark: AtomicU64,
        /// While the thread is in `realloc`, the block's old address or else one. It is in no table
        /// then.
        pub moving: AtomicU64,
    }

    /// A run of tallies.
    pub struct Chunk {
        /// The chunk that holds the next tallies.
        pub next: AtomicU32,
        /// The tallies.
        pub tallies: [Tally; CHUNK_TALLIES],
    }

    /// What one thread did during one tick with the blocks of one stack and birth tick.
    pub struct Tally {
        /// Made by [`Tally::key`].
        pub key: AtomicU64,
        /// Blocks and bytes allocated.
        pub allocated: [AtomicU64; 2],
        /// Blocks and bytes freed.
        pub freed: [AtomicU64; 2],
        /// The tick in which this happened.
        pub tick: AtomicU32,
        /// The thread's id.
        pub thread: AtomicU32,
    }
}

impl Tally {
    /// Packs the stack that allocated the blocks, or zero if the agent never saw them, with the
    /// tick in which it did. A cell of the table holds the same bits.
    #[inline(always)]
    pub fn key(stack: u32, born: u32) -> u64 {
        u64::from(born) << crate::STACK_BITS | u64::from(stack)
    }

    /// Whether it counts the blocks of this stack and birth tick.
    #[inline(always)]
    pub fn is_for(&self, stack: u32, born: u32) -> bool {
        self.key.load(Relaxed) == Self::key(stack, born)
    }

    /// The stack and the birth tick.
    pub fn stack_and_birth(&self) -> (u32, u32) {
        Self::split(self.key.load(Relaxed))
    }

    /// Unpacks a [`Tally::key`].
    pub fn split(key: u64) -> (u32, u32) {
        (
            key as u32 & ((1 << crate::STACK_BITS) - 1),
            (key >> crate::STACK_BITS) as u32,
        )
    }
}
