//! A thread's recent stacks, recognised without unwinding.
//!
//! A walk is a pure function of the stack pointer and the words that it reads. So if those words
//! are the same again, so is the stack. They are compared in the walk's order, in groups that lie
//! on one page, stopping at the first difference. That touches only pages that a walk would.
//!
//! The entries are found through a set-associative cache, by the call site and the stack pointer.

use super::platform::{Caller, IS_BELOW_RUNTIME};
use crate::cpu::WORD;
use crate::memory::{Arena, Local, LocalSlice, zeroable};
use crate::os;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{GOLDEN_RATIO, Tally};

/// A set then fills one cache line.
const WAYS: usize = 8;
/// So many words are compared at the cost of one branch.
const GROUP_LEN: usize = 4;
/// A memo starts with this many groups, and has a set for every `GROUPS_PER_SET`.
const FIRST_GROUPS: usize = 1 << 9;
const GROUPS_PER_SET: usize = 16;
/// A memo that is full is emptied, and made so many times as large.
const GROWTH: usize = 4;
/// Every thread may grow to `SMALL_GROUPS`, and to `MAX_GROUPS` while the shared budget lasts.
const SMALL_GROUPS: usize = 1 << 11;
const MAX_GROUPS: usize = 1 << 17;
const BUDGET_BYTES: usize = 12 << 20;
/// Where the hooks lie below `malloc`, nearly every call comes from the same few places.
const WRAPPERS: usize = if IS_BELOW_RUNTIME { 64 } else { 0 };
/// An address has no more bits, which leaves the rest of a packed word for its distance.
const VALUE_BITS: u32 = 48;

/// Words that [`pack_word`] made. An entry's first group is its [`EntryHeader`] instead.
type Group = [Local<u64>; GROUP_LEN];
/// Each way has a tag in its high half, and the position of an entry in its low half. The most
/// recently used comes first.
type Set = [Local<u64>; WAYS];

#[repr(C)]
struct EntryHeader {
    return_slot: Local<usize>,
    /// Zero if the walk did not use the register.
    frame_pointer: Local<usize>,
    stack: Local<u32>,
    /// How many groups follow.
    group_count: Local<u16>,
    heap: Local<u16>,
    tally: Local<Option<&'static Tally>>,
}

const _: () = assert!(size_of::<EntryHeader>() <= size_of::<Group>());

impl EntryHeader {
    /// Whether a walk from `caller` would begin as this entry's did.
    #[inline(always)]
    fn begins_as(&self, caller: Caller) -> bool {
        self.return_slot.get() == caller.return_slot()
            && (self.frame_pointer.get() == 0 || self.frame_pointer.get() == caller.frame_pointer())
            && (!os::Heap::MANY || self.heap.get() == caller.heap().id())
    }
}

/// An entry that matched. It is valid until the thread's next unwind.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct MemoEntry(&'static EntryHeader);

impl MemoEntry {
    /// # Safety
    /// `group` must be the first of an entry, or zeroed.
    #[inline(always)]
    unsafe fn at(group: &'static Group) -> Self {
        // SAFETY: both types are cells, a header fits in a group, and the caller vouches
        // that its last word is null or a reference.
        MemoEntry(unsafe { &*core::ptr::from_ref(group).cast() })
    }

    /// The id of its stack.
    #[inline(always)]
    pub fn stack(self) -> u32 {
        self.0.stack.get()
    }

    /// A place to keep the stack's latest tally, which saves looking it up.
    #[inline(always)]
    pub fn tally(self) -> &'static Local<Option<&'static Tally>> {
        &self.0.tally
    }
}

/// What a walk depended on.
pub struct WalkInputs<'a> {
    /// The words that it read, as [`pack_word`] made them.
    pub words: &'a [Local<u64>],
    /// Whether it used the frame pointer register's own value.
    pub used_frame_register: bool,
}

/// Packs a word of the stack with its distance from the caller's return address, if they fit.
#[inline(always)]
pub fn pack_word(caller: Caller, address: usize, value: usize) -> Option<u64> {
    let distance = u16::try_from(address.wrapping_sub(caller.return_slot()) / WORD).ok()?;
    let fits = value as u64 >> VALUE_BITS == 0;
    fits.then_some(u64::from(distance) << VALUE_BITS | value as u64)
}

/// Where a packed word is on the stack of `caller`.
#[inline(always)]
fn address_of(caller: Caller, word: &Local<u64>) -> *const usize {
    let distance = (word.get() >> VALUE_BITS) as usize;
    (caller.return_slot() as *const usize).wrapping_add(distance)
}

/// Whether the bits in which packed words differ include any of their values.
#[inline(always)]
fn values_differ(difference: u64) -> bool {
    difference << (64 - VALUE_BITS) != 0
}

/// A bit that says that the word is the one above the frame pointer. Most 32-bit wrappers have one,
/// and it then shows that the frame has the same size again.
#[inline(always)]
fn chained_bit(caller: Caller, word: &Local<u64>) -> u64 {
    let above_frame_pointer = caller.frame_pointer().wrapping_add(WORD);
    let is_chained = WORD == 4 && address_of(caller, word) as usize == above_frame_pointer;
    // No 32-bit address has this bit.
    u64::from(is_chained) << 32
}

/// The bytes that the threads' memos have taken together, beyond what each may take anyway.
pub struct MemoBudget(AtomicUsize);

impl MemoBudget {
    pub fn new() -> Self {
        MemoBudget(AtomicUsize::new(0))
    }

    fn try_spend(&self, bytes: usize) -> bool {
        let add = |spent: usize| Some(spent + bytes).filter(|sum| *sum <= BUDGET_BYTES);
        self.0.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}

zeroable! {
    pub struct Memo {
        /// That of the modules, when the entries were made.
        generation: Local<u32>,
        /// Turns a hash into the index of a set.
        shift: Local<u32>,
        sets: LocalSlice<Set>,
        /// The entries, one after the other.
        groups: LocalSlice<Group>,
        used_groups: Local<usize>,
        /// Return addresses into the allocator's callers, each packed with the distance to the
        /// next return address.
        wrappers: [Local<u64>; WRAPPERS],
    }
}

impl Memo {
    #[inline(always)]
    fn wrapper_slot(&self, caller: Caller) -> Option<&Local<u64>> {
        let index = (caller.return_address() >> 2).checked_rem(WRAPPERS)?;
        self.wrappers.get(index)
    }

    /// What tells most stacks apart: the caller's address, or that of its own caller if it is known
    /// where.
    #[inline(always)]
    fn call_site(&self, caller: Caller) -> u64 {
        let own = caller.return_address() as u64;
        if let Some(wrapper) = self.wrapper_slot(caller)
            && !values_differ(wrapper.get() ^ own ^ chained_bit(caller, wrapper))
        {
            // SAFETY: a walk found that this function's frame has this size, so a walk would read
            // there.
            return unsafe { address_of(caller, wrapper).read_volatile() } as u64;
        }
        own
    }

    #[inline(always)]
    fn set_and_tag(&self, caller: Caller) -> Option<(&'static Set, u32)> {
        // The shifts keep the bits that vary in each part from cancelling each other.
        let key = self.call_site(caller)
            ^ (caller.return_slot() as u64) << 20
            ^ u64::from(caller.heap().id()) << 8;
        let hash = key.wrapping_mul(GOLDEN_RATIO);
        let set = self.sets.at(hash.wrapping_shr(self.shift.get()) as usize)?;
        // An empty way has the tag zero.
        let tag = (hash >> 24) as u32 | 1;
        Some((set, tag))
    }

    /// The caller's stack, if it is remembered.
    #[inline(always)]
    pub fn find(&self, caller: Caller) -> Option<MemoEntry> {
        let (set, tag) = self.set_and_tag(caller)?;
        self.recognise(caller, set[0].get(), tag)
            .or_else(|| self.find_older(caller, set, tag))
    }

    #[inline(never)]
    fn find_older(&self, caller: Caller, set: &Set, tag: u32) -> Option<MemoEntry> {
        let [newest, older @ ..] = set;
        let (way, entry) = older
            .iter()
            .find_map(|way| Some((way, self.recognise(caller, way.get(), tag)?)))?;
        way.swap(newest);
        Some(entry)
    }

    /// The entry of this `way`, if the caller's stack still has all its words.
    #[inline(always)]
    fn recognise(&self, caller: Caller, way: u64, tag: u32) -> Option<MemoEntry> {
        if (way >> 32) as u32 != tag {
            return None;
        }
        let position = way as u32 as usize;
        // SAFETY: a way with a tag holds the position of an entry.
        let entry @ MemoEntry(header) = unsafe { MemoEntry::at(self.groups.at(position)?) };
        if !header.begins_as(caller) {
            return None;
        }
        let first = position + 1;
        let groups = self
            .groups
            .get()
            .get(first..first + header.group_count.get() as usize)?;
        for group in groups {
            let mut difference = 0;
            for word in group {
                // SAFETY: every earlier word was the same, so a walk would read this group's page
                // next.
                let on_stack = unsafe { address_of(caller, word).read_volatile() };
                difference |= on_stack as u64 ^ word.get();
            }
            if values_differ(difference) {
                return None;
            }
        }
        Some(entry)
    }

    /// Forgets everything if a module was unloaded since the last call.
    #[inline(always)]
    pub fn expire(&self, generation: u32) {
        if generation != self.generation.replace(generation) {
            self.clear();
        }
    }

    /// Remembers that a walk from `caller` with these `inputs` found this `stack`.
    pub fn remember(
        &self,
        arena: &Arena,
        budget: &MemoBudget,
        caller: Caller,
        inputs: WalkInputs,
        stack: u32,
    ) {
        let position = self.used_groups.get();
        let Some(len) = self.store(position, caller, &inputs, stack) else {
            self.grow(arena, budget);
            self.clear();
            return;
        };
        self.used_groups.set(position + len);
        self.learn_wrapper(caller, &inputs);
        if let Some((set, tag)) = self.set_and_tag(caller) {
            // The entry comes first, and the oldest way drops out.
            let mut newer = u64::from(tag) << 32 | position as u64;
            for way in set {
                newer = way.replace(newer);
            }
        }
    }

    /// Notes how far above the caller's return address the next one is, if that never changes.
    fn learn_wrapper(&self, caller: Caller, inputs: &WalkInputs) {
        let Some(wrapper) = self.wrapper_slot(caller) else {
            return;
        };
        let [_, next, ..] = inputs.words else { return };
        let chained = chained_bit(caller, next);
        let has_fixed_size = !inputs.used_frame_register || chained != 0;
        // The first keeps its place, because a change would hide the entries that it led to.
        if has_fixed_size && wrapper.get() == 0 {
            let distance = next.get() >> VALUE_BITS << VALUE_BITS;
            wrapper.set(distance | chained | caller.return_address() as u64);
        }
    }

    /// Writes an entry and returns how many groups it takes, unless there is no room.
    fn store(
        &self,
        position: usize,
        caller: Caller,
        inputs: &WalkInputs,
        stack: u32,
    ) -> Option<usize> {
        let (header, groups) = self.groups.get().get(position..)?.split_first()?;
        let page_of = |word| address_of(caller, word) as usize / os::PAGE;
        let mut rest = inputs.words;
        let mut group_count = 0;
        while let Some(first) = rest.first() {
            let on_same_page = rest
                .iter()
                .take(GROUP_LEN)
                .take_while(|word| page_of(word) == page_of(first))
                .count();
            // A group that is not full compares its first word again.
            let padded = rest
                .iter()
                .take(on_same_page)
                .chain(core::iter::repeat(first));
            for (slot, word) in groups.get(group_count)?.iter().zip(padded) {
                slot.set(word.get());
            }
            rest = rest.get(on_same_page..)?;
            group_count += 1;
        }
        for word in header {
            word.set(0);
        }
        // SAFETY: the group is zeroed, which is a valid header.
        let MemoEntry(header) = unsafe { MemoEntry::at(header) };
        header.return_slot.set(caller.return_slot());
        if inputs.used_frame_register {
            header.frame_pointer.set(caller.frame_pointer());
        }
        header.stack.set(stack);
        header.group_count.set(group_count as u16);
        header.heap.set(caller.heap().id());
        Some(1 + group_count)
    }

    /// Forgets everything.
    #[cold]
    pub fn clear(&self) {
        for way in self.sets.get().as_flattened() {
            way.set(0);
        }
        for wrapper in &self.wrappers {
            wrapper.set(0);
        }
        self.used_groups.set(0);
    }

    #[cold]
    fn grow(&self, arena: &Arena, budget: &MemoBudget) {
        let old_len = self.groups.get().len();
        let new_len = (old_len * GROWTH).max(FIRST_GROUPS);
        if new_len > MAX_GROUPS {
            return;
        }
        let added_bytes = (new_len - old_len) * size_of::<Group>();
        if new_len > SMALL_GROUPS && !budget.try_spend(added_bytes) {
            return;
        }
        let groups = arena.slice(new_len);
        let sets = arena.slice(new_len / GROUPS_PER_SET);
        if let (Some(groups), Some(sets)) = (groups, sets) {
            self.groups.replace(groups);
            self.sets.replace(sets);
            self.shift.set(64 - sets.len().trailing_zeros());
        }
    }
}
