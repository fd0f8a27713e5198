//! Pointers that the program has given to the kernel, and that the kernel shows to nobody.

use crate::hash::GOLDEN_RATIO;
use crate::plain::records;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Several times the requests that a database keeps in flight.
const SLOTS: usize = 4096;
/// A key is in one of this many slots in a row.
const WINDOW: usize = 16;

records! {
    /// A hash table of them.
    pub struct Holds {
        /// Non-zero once any slot was used. Reading the others would make their pages cost memory.
        pub is_used: AtomicU32,
        /// The slots.
        pub slots: [Hold; SLOTS],
    }

    /// What the kernel keeps for one request or one thread.
    pub struct Hold {
        /// What tells the request or the thread from all others. Zero while the slot is free.
        pub key: AtomicU64,
        /// The thread with whose end the kernel forgets the pointers, or zero.
        pub thread: AtomicU32,
        /// The pointers, or zeros.
        pub pointers: [AtomicU64; 3],
    }
}

impl Holds {
    fn window(&self, key: u64) -> impl Iterator<Item = &Hold> {
        let home = (key.wrapping_mul(GOLDEN_RATIO) >> 32) as usize;
        (home..home + WINDOW).map(|index| &self.slots[index % SLOTS])
    }

    fn find(&self, key: u64) -> Option<&Hold> {
        self.window(key).find(|slot| slot.key.load(Acquire) == key)
    }

    /// Notes pointers, in place of any that the key had.
    pub fn insert(&self, key: u64, thread: u32, pointers: [u64; 3]) {
        self.is_used.store(1, Relaxed);
        let claim = |slot: &&Hold| slot.key.compare_exchange(0, key, AcqRel, Relaxed).is_ok();
        let slot = self.find(key).or_else(|| self.window(key).find(claim));
        // A full window has, as a rule, requests whose end the program read without a call.
        let Some(slot) = slot.or_else(|| self.window(key).next()) else {
            return;
        };
        slot.thread.store(thread, Relaxed);
        for (place, pointer) in slot.pointers.iter().zip(pointers) {
            place.store(pointer, Relaxed);
        }
        slot.key.store(key, Release);
    }

    /// Forgets a key's pointers.
    pub fn remove(&self, key: u64) {
        if let Some(slot) = self.find(key) {
            slot.key.store(0, Release);
        }
    }

    /// The slots that are in use.
    pub fn iter(&self) -> impl Iterator<Item = &Hold> {
        let len = if self.is_used.load(Relaxed) == 0 {
            0
        } else {
            SLOTS
        };
        self.slots
            .iter()
            .take(len)
            .filter(|slot| slot.key.load(Acquire) != 0)
    }
}
