//! A thread's recent stacks, recognised without unwinding.
//!
//! A walk is a pure function of the stack pointer and the words that it reads. So if those words
//! are the same again, so is the stack. They are compared in the walk's order, in groups that lie
//! on one page, stopping at the first difference. That touches only pages that a walk would.

use crate::cpu::{Caller, WORD};
use crate::memory::{Local, LocalSlice, zeroable};
use crate::os;
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Tally;

const WAYS: usize = 8;
/// A memo starts with this many groups, and has a set for every `GROUPS_PER_SET`.
const FIRST_GROUPS: usize = 1 << 9;
const GROUPS_PER_SET: usize = 16;
/// Every thread may grow to `SMALL_GROUPS`, and to `MAX_GROUPS` while the shared budget lasts.
const SMALL_GROUPS: usize = 1 << 11;
const MAX_GROUPS: usize = 1 << 17;
const BUDGET_BYTES: usize = 12 << 20;
/// Where the hooks lie below `malloc`, nearly every call comes from the same few places.
const WRAPPERS: usize = if os::IS_BELOW_RUNTIME { 64 } else { 0 };
const VALUE_BITS: u32 = 48;

/// Four slots, which cost one branch. An entry's first group is its [`Header`] instead.
type Group = [Local<u64>; 4];

/// The start of an entry.
#[repr(C)]
pub struct Header {
    return_slot: Local<usize>,
    /// Zero if the walk did not use the register.
    frame_pointer: Local<usize>,
    id: Local<u32>,
    groups: Local<u16>,
    heap: Local<u16>,
    tally: Local<Option<&'static Tally>>,
}

const _: () = assert!(size_of::<Header>() <= size_of::<Group>());

/// An entry that matched. It is valid until the thread's next unwind.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Remembered(&'static Header);

impl Remembered {
    /// # Safety
    /// `group` must be the first of an entry, or zeroed.
    #[inline(always)]
    unsafe fn at(group: &'static Group) -> Self {
        // SAFETY: both types are cells, a header fits in a group, and the caller vouches
        // that its last word is null or a reference.
        Remembered(unsafe { &*core::ptr::from_ref(group).cast() })
    }

    #[inline(always)]
    pub fn id(self) -> u32 {
        self.0.id.get()
    }

    /// A place to keep the stack's latest tally, which saves looking it up.
    #[inline(always)]
    pub fn tally(self) -> &'static Local<Option<&'static Tally>> {
        &self.0.tally
    }
}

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
    let distance = u16::try_from(address.wrapping_sub(caller.return_slot) / WORD).ok()?;
    (value as u64 >> VALUE_BITS == 0).then_some(u64::from(distance) << VALUE_BITS | value as u64)
}

#[inline(always)]
fn address_of(caller: Caller, slot: &Local<u64>) -> *const usize {
    (caller.return_slot as *const usize).wrapping_add((slot.get() >> VALUE_BITS) as usize)
}

/// A bit that says that the slot is the one above the frame pointer. Most 32-bit wrappers have one, and
/// it then shows that the frame has the same size again.
#[inline(always)]
fn chained(caller: Caller, slot: &Local<u64>) -> u64 {
    u64::from(
        WORD == 4 && address_of(caller, slot) as usize == caller.frame_pointer.wrapping_add(WORD),
    ) << 32
}

zeroable! {
    pub struct Memo {
        generation: Local<u32>,
        /// Turns a hash into the index of a set.
        shift: Local<u32>,
        /// Each way is a 32-bit tag and an entry's place in `groups`, most recently used first.
        sets: LocalSlice<[Local<u64>; WAYS]>,
        groups: LocalSlice<Group>,
        used: Local<usize>,
        /// Return addresses into the allocator's callers, each with the distance to the next, as a [`slot`].
        wrappers: [Local<u64>; WRAPPERS],
    }
}

impl Memo {
    #[inline(always)]
    fn wrapper(&self, caller: Caller) -> Option<&Local<u64>> {
        self.wrappers
            .get((caller.return_address() >> 2).checked_rem(WRAPPERS)?)
    }

    /// What tells most stacks apart: the caller's address, or that of its own caller if it is known where.
    #[inline(always)]
    fn call_site(&self, caller: Caller) -> u64 {
        let own = caller.return_address() as u64;
        let is_same = |slot: &&Local<u64>| {
            (slot.get() ^ own ^ chained(caller, slot)) << (64 - VALUE_BITS) == 0
        };
        let wrapper = self.wrapper(caller).filter(is_same);
        // SAFETY: a walk found that this function's frame has this size, so a walk would read there.
        wrapper.map_or(
            own,
            |slot| unsafe { address_of(caller, slot).read_volatile() } as u64,
        )
    }

    #[inline(always)]
    fn set_and_tag(&self, caller: Caller) -> Option<(&'static [Local<u64>; WAYS], u32)> {
        let key = self.call_site(caller)
            ^ (caller.return_slot as u64) << 20
            ^ u64::from(caller.heap().id()) << 8;
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Some((
            self.sets.at(hash.wrapping_shr(self.shift.get()) as usize)?,
            (hash >> 24) as u32 | 1,
        ))
    }

    /// The caller's stack, if it is remembered.
    #[inline(always)]
    pub fn find(&self, caller: Caller) -> Option<Remembered> {
        let (set, tag) = self.set_and_tag(caller)?;
        self.recognise(caller, set[0].get(), tag)
            .or_else(|| self.find_older(caller, set, tag))
    }

    #[inline(never)]
    fn find_older(&self, caller: Caller, set: &[Local<u64>; WAYS], tag: u32) -> Option<Remembered> {
        let mut ways = set[1..].iter();
        let (way, found) =
            ways.find_map(|way| Some((way, self.recognise(caller, way.get(), tag)?)))?;
        way.swap(&set[0]);
        Some(found)
    }

    #[inline(always)]
    fn recognise(&self, caller: Caller, way: u64, tag: u32) -> Option<Remembered> {
        if (way >> 32) as u32 != tag {
            return None;
        }
        let place = way as u32 as usize;
        let first = self.groups.at(place)?;
        // SAFETY: a way with a tag holds the place of an entry.
        let found @ Remembered(header) = unsafe { Remembered::at(first) };
        if header.return_slot.get() != caller.return_slot
            || (header.frame_pointer.get() != 0
                && header.frame_pointer.get() != caller.frame_pointer)
            || (os::Heap::MANY && header.heap.get() != caller.heap().id())
        {
            return None;
        }
        for group in self
            .groups
            .get()
            .get(place + 1..place + 1 + header.groups.get() as usize)?
        {
            // SAFETY: every earlier word was the same, so a walk would read this group's page next.
            let difference =
                |slot| unsafe { address_of(caller, slot).read_volatile() } as u64 ^ slot.get();
            if group.iter().fold(0, |all, slot| all | difference(slot)) << (64 - VALUE_BITS) != 0 {
                return None;
            }
        }
        Some(found)
    }

    /// Forgets everything if a module was unloaded since the last call.
    #[inline(always)]
    pub fn expire(&self, generation: u32) {
        if generation != self.generation.replace(generation) {
            self.clear();
        }
    }

    /// Remembers the result of a walk.
    pub fn remember(&self, tracker: &Tracker, caller: Caller, evidence: Evidence, id: u32) {
        let start = self.used.get();
        let Some(len) = self.store(start, caller, &evidence, id) else {
            self.grow(tracker);
            return self.clear();
        };
        self.used.set(start + len);
        // The first keeps its place, because a change would hide the entries that it led to.
        if let (Some(wrapper), [_, next, ..]) = (self.wrapper(caller), evidence.slots)
            && (!evidence.used_register || chained(caller, next) != 0)
            && wrapper.get() == 0
        {
            wrapper.set(
                next.get() >> VALUE_BITS << VALUE_BITS
                    | chained(caller, next)
                    | caller.return_address() as u64,
            );
        }
        if let Some((set, tag)) = self.set_and_tag(caller) {
            set.iter()
                .fold(u64::from(tag) << 32 | start as u64, |newer, way| {
                    way.replace(newer)
                });
        }
    }

    /// Writes an entry and returns its length, unless there is no room.
    fn store(&self, start: usize, caller: Caller, evidence: &Evidence, id: u32) -> Option<usize> {
        let (header, groups) = self.groups.get().get(start..)?.split_first()?;
        let page = |slot| address_of(caller, slot) as usize / os::PAGE;
        let (mut rest, mut len) = (evidence.slots, 0);
        while let Some(first) = rest.first() {
            let count = rest
                .iter()
                .take(4)
                .take_while(|slot| page(slot) == page(first))
                .count();
            let padded = rest.iter().take(count).chain(core::iter::repeat(first));
            groups
                .get(len)?
                .iter()
                .zip(padded)
                .for_each(|(word, slot)| word.set(slot.get()));
            (rest, len) = (rest.get(count..)?, len + 1);
        }
        header.iter().for_each(|word| word.set(0));
        // SAFETY: the group is zeroed, which is a valid header.
        let Remembered(header) = unsafe { Remembered::at(header) };
        header.return_slot.set(caller.return_slot);
        header.frame_pointer.set(if evidence.used_register {
            caller.frame_pointer
        } else {
            0
        });
        header.id.set(id);
        header.groups.set(len as u16);
        header.heap.set(caller.heap().id());
        Some(1 + len)
    }

    /// Forgets everything.
    #[cold]
    pub fn clear(&self) {
        self.sets.get().iter().flatten().for_each(|way| way.set(0));
        self.wrappers.iter().for_each(|wrapper| wrapper.set(0));
        self.used.set(0);
    }

    #[cold]
    fn grow(&self, tracker: &Tracker) {
        let old = self.groups.get().len();
        let new = (old * 4).max(FIRST_GROUPS);
        let spend = |bytes: usize| {
            Some(bytes + (new - old) * size_of::<Group>()).filter(|bytes| *bytes <= BUDGET_BYTES)
        };
        let affordable = || {
            new <= SMALL_GROUPS
                || tracker
                    .memo_bytes
                    .fetch_update(Relaxed, Relaxed, spend)
                    .is_ok()
        };
        if new <= MAX_GROUPS
            && affordable()
            && let (Some(groups), Some(sets)) = (
                tracker.arena.slice(new),
                tracker.arena.slice(new / GROUPS_PER_SET),
            )
        {
            self.groups.replace(groups);
            self.sets.replace(sets);
            self.shift.set(64 - sets.len().trailing_zeros());
        }
    }
}
