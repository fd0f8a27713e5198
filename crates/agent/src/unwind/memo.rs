//! A thread's recent stacks, recognised without unwinding.
//!
//! A walk is a pure function of the stack pointer and the words that it reads. So if those words
//! are the same again, so is the stack. Comparing them in the walk's order, and stopping at the
//! first difference, reads only what a walk would read.

use crate::cpu::Caller;
use crate::memory::{Local, LocalSlice, zeroable};
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::Relaxed;

const WAYS: usize = 8;
/// A memo starts with this many words of entries, and has a set for every `WORDS_PER_SET`.
const FIRST_WORDS: usize = 1 << 11;
const WORDS_PER_SET: usize = 64;
/// Every thread may grow to `SMALL_WORDS`, and to `MAX_WORDS` while the shared budget lasts.
const SMALL_WORDS: usize = 1 << 13;
const MAX_WORDS: usize = 1 << 19;
const BUDGET_BYTES: usize = 12 << 20;
/// An entry is its stack pointer, its frame pointer or zero, its id and length, and its slots.
const HEADER: usize = 3;
const VALUE_BITS: u32 = 48;
const VALUE_MASK: u64 = (1 << VALUE_BITS) - 1;

/// What a walk depended on.
pub struct Evidence<'a> {
    /// Made by [`slot`].
    pub slots: &'a [Local<u64>],
    /// Whether the walk used the frame pointer register's own value.
    pub used_register: bool,
}

/// Packs a word of the stack with its distance from the caller's return address, if they fit.
#[inline(always)]
pub fn slot(caller: Caller, address: usize, value: usize) -> Option<u64> {
    let distance = u16::try_from(address.wrapping_sub(caller.return_slot) / 8).ok()?;
    (value as u64 <= VALUE_MASK).then_some(u64::from(distance) << VALUE_BITS | value as u64)
}

zeroable! {
    pub struct Memo {
        generation: Local<u32>,
        /// Each way is a 32-bit tag and an entry's place in `words`, most recently used first.
        sets: LocalSlice<[Local<u64>; WAYS]>,
        words: LocalSlice<Local<u64>>,
        used: Local<usize>,
    }
}

impl Memo {
    #[inline(always)]
    fn set_and_tag(&self, caller: Caller) -> Option<(&'static [Local<u64>; WAYS], u64)> {
        let key = (caller.return_address() ^ caller.return_slot << 20) as u64;
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let sets = self.sets.get();
        Some((sets.get((hash >> 44) as usize & sets.len().wrapping_sub(1))?, hash >> 32 | 1))
    }

    /// The id of the caller's stack, if it is remembered.
    #[inline(always)]
    pub fn find(&self, caller: Caller, generation: u32) -> Option<u32> {
        let (set, tag) = self.set_and_tag(caller).filter(|_| generation == self.generation.get())?;
        let words = self.words.get();
        for way in set {
            if way.get() >> 32 == tag
                && let Some(id) = Self::recognise(words.get(way.get() as u32 as usize..)?, caller)
            {
                way.swap(&set[0]);
                return Some(id);
            }
        }
        None
    }

    #[inline(always)]
    fn recognise(entry: &[Local<u64>], caller: Caller) -> Option<u32> {
        let ([return_slot, frame_pointer, id_and_len], slots) = entry.split_first_chunk::<HEADER>()?;
        let same_start = return_slot.get() == caller.return_slot as u64
            && (frame_pointer.get() == 0 || frame_pointer.get() == caller.frame_pointer as u64);
        let same_word = |slot: &Local<u64>| {
            let word = (caller.return_slot as *const u64).wrapping_add((slot.get() >> VALUE_BITS) as usize);
            // SAFETY: every earlier word was the same, so a walk would read this one next.
            unsafe { word.read_volatile() == slot.get() & VALUE_MASK }
        };
        let slots = slots.get(..(id_and_len.get() >> 32) as usize)?;
        (same_start && slots.iter().all(same_word)).then_some(id_and_len.get() as u32)
    }

    /// Remembers the result of a walk that began in `generation`.
    pub fn remember(&self, tracker: &Tracker, caller: Caller, generation: u32, evidence: Evidence, id: u32) {
        let len = HEADER + evidence.slots.len();
        if self.used.get() + len > self.words.get().len() {
            self.grow(tracker);
            self.clear();
        }
        if generation != self.generation.replace(generation) {
            self.clear();
        }
        let start = self.used.get();
        let Some(entry) = self.words.get().get(start..start + len) else { return };
        let Some((set, tag)) = self.set_and_tag(caller) else { return };
        let frame_pointer = if evidence.used_register { caller.frame_pointer } else { 0 };
        let header = [caller.return_slot as u64, frame_pointer as u64, (evidence.slots.len() as u64) << 32 | u64::from(id)];
        let (entry_header, entry_slots) = entry.split_at(HEADER);
        entry_header.iter().zip(header).for_each(|(word, value)| word.set(value));
        entry_slots.iter().zip(evidence.slots).for_each(|(word, slot)| word.set(slot.get()));
        self.used.set(start + len);
        set.iter().fold(tag << 32 | start as u64, |newer, way| way.replace(newer));
    }

    fn clear(&self) {
        self.sets.get().iter().flatten().for_each(|way| way.set(0));
        self.used.set(0);
    }

    #[cold]
    fn grow(&self, tracker: &Tracker) {
        let old = self.words.get().len();
        let new = (old * 4).max(FIRST_WORDS);
        let spend = |bytes: usize| Some(bytes + (new - old) * 8).filter(|bytes| *bytes <= BUDGET_BYTES);
        if new > MAX_WORDS || (new > SMALL_WORDS && tracker.memo_bytes.fetch_update(Relaxed, Relaxed, spend).is_err()) {
            return;
        }
        if let (Some(words), Some(sets)) = (tracker.arena.slice(new), tracker.arena.slice(new / WORDS_PER_SET)) {
            self.words.replace(words);
            self.sets.replace(sets);
        }
    }
}
