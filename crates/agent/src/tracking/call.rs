//! One call to the allocator, from the hook's entry to its return.
//!
//! An allocation is [`Call::enter`], [`Call::before_allocation`], the real function, and
//! [`Call::after_allocation`]. The thread's `place` says all along where it is, so that a hook
//! which the allocator or a signal handler calls meanwhile passes through.

use super::thread::{Thread, place};
use super::tracker::Tracker;
use super::{current, events};
use crate::cpu::{self, WORD};
use crate::os::{self, Heap};
use crate::tables::{Block, BlockTable, WeightedBlock, count_block, count_blocks};
use crate::unwind::{Caller, Stack};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;
use ledger::table::MAX_TICK;
use ledger::{MapChange, root};

/// How much of a block is cleared of stale pointers, for a stack's first block and for the others.
const SCRUB_FIRST: usize = 16 << 10;
const SCRUB_LATER: usize = 1 << 10;
/// The stack of a block that is older than the tracker.
const UNKNOWN_STACK: u32 = root::COMPLETE;

/// Proof that the calling thread is being tracked.
#[derive(Clone, Copy)]
pub struct Call {
    pub tracker: &'static Tracker,
    pub thread: &'static Thread,
}

/// Entering and leaving.
impl Call {
    /// Enters the agent. `None` means that the call must pass through unseen: nothing is being
    /// tracked, or the allocator is calling itself.
    #[inline(always)]
    pub fn enter() -> Option<Call> {
        Self::current().or_else(Self::join)?.step_in_from_program()
    }

    /// The second half of [`Call::enter`], for a caller that finds the thread's state by itself.
    #[inline(always)]
    pub fn step_in_from_program(self) -> Option<Call> {
        if self.place() != place::PROGRAM || !self.step_in(place::PROGRAM) {
            return None;
        }
        self.catch_up();
        Some(self)
    }

    /// Marks the thread as inside the agent, unless the tracker was retired meanwhile. A call that
    /// is already inside, at `outer`, keeps the tracker's memory valid.
    #[inline(always)]
    fn step_in(self, outer: u32) -> bool {
        self.move_to(place::AGENT);
        let is_valid = outer != place::PROGRAM || self.tracker.is_current();
        if !is_valid {
            self.move_to(outer);
        }
        is_valid
    }

    /// The tracker and the calling thread's state, which may be an earlier tracker's.
    #[inline(always)]
    pub fn unchecked() -> Option<Call> {
        Some(Call {
            tracker: current::tracker()?,
            thread: current::thread()?,
        })
    }

    /// The calling thread's state in the current tracker, wherever the thread is.
    #[inline(always)]
    pub fn current() -> Option<Call> {
        let call = Self::unchecked()?;
        let threads_tracker = call.thread.tracker.get()?;
        core::ptr::eq(threads_tracker, call.tracker).then_some(call)
    }

    /// The call that this thread is in the middle of, even if its tracker is being retired.
    #[inline(always)]
    pub fn resume() -> Option<Call> {
        let thread = current::thread()?;
        Some(Call {
            tracker: thread.tracker.get()?,
            thread,
        })
    }

    /// Gives the calling thread its state in the current tracker.
    #[cold]
    pub fn join() -> Option<Call> {
        let tracker = current::tracker()?;
        // A `vfork` child shares its parent's thread-local storage, but not its id.
        if os::process_id() != tracker.pid {
            return None;
        }
        let Some(thread) = tracker.visit(|| tracker.threads.assign(tracker)).flatten() else {
            tracker.header().counts.drop_one();
            return None;
        };
        current::set_thread(thread);
        Some(Call { tracker, thread })
    }

    /// Acts on all that the stamp stands for, and so opens the fast path until it changes.
    #[inline(always)]
    fn catch_up(self) {
        let Call { tracker, thread } = self;
        let stamp = tracker.storage.stamp();
        thread.memo.expire(tracker.unwinder.modules().generation());
        thread.journal.advance(stamp as u32 & MAX_TICK);
        let must_go_slowly = self.is_careful() || thread.sampler.is_on();
        thread.stamp.set(if must_go_slowly { 0 } else { stamp });
    }

    /// Whether each call has more to do than the fast path does.
    #[inline(always)]
    fn is_careful(self) -> bool {
        self.tracker.is_careful.load(Relaxed) || self.thread.excusing.get() > 0
    }

    #[inline(always)]
    pub fn place(self) -> u32 {
        self.thread.place()
    }

    /// The fences keep the work on either side where a signal handler expects it.
    #[inline(always)]
    pub fn move_to(self, place: u32) {
        compiler_fence(SeqCst);
        self.thread.place.store(place, Relaxed);
        compiler_fence(SeqCst);
    }

    /// Returns to the program.
    #[inline(always)]
    pub fn leave(self) {
        self.move_to(place::PROGRAM);
    }

    /// Calls into the allocator, whose calls to itself are not the program's.
    #[inline(always)]
    pub fn unseen<T>(real: impl FnOnce() -> T) -> T {
        let Some(call) = Self::current().filter(|call| call.place() == place::PROGRAM) else {
            return real();
        };
        call.move_to(place::ALLOCATOR);
        let result = real();
        call.leave();
        result
    }
}

/// Allocating.
impl Call {
    /// The stack of `caller`.
    #[inline(always)]
    pub fn stack(self, caller: Caller) -> Stack {
        let stack = match self.thread.memo.find(caller) {
            Some(entry) => Stack::known(entry.stack()),
            None => self.unwind(caller),
        };
        self.tracker
            .unwinder
            .check(&self.tracker.storage, caller, stack);
        stack
    }

    #[inline(never)]
    fn unwind(self, caller: Caller) -> Stack {
        let Call { tracker, thread } = self;
        tracker
            .unwinder
            .unwind(&tracker.storage, &thread.memo, &thread.walk_buffers, caller)
    }

    /// Finds the caller's stack and gets ready to call the real allocator. Unwinding comes first
    /// so that its frames never hold the new block's address.
    #[inline(always)]
    pub fn before_allocation(self, caller: Caller) -> Stack {
        let stack = self.stack(caller);
        self.move_to(place::ALLOCATOR);
        stack
    }

    /// Notes the real allocator's result, leaves the agent, and returns what the hook must return.
    /// The block's first `initialised` bytes have a value, and the rest whatever was there before.
    ///
    /// # Safety
    /// `address` must be null, or a block of `size` bytes of which that rest may be overwritten.
    /// The thread must have come in through a hook's entry stub.
    #[inline(always)]
    pub unsafe fn after_allocation(
        self,
        stack: Stack,
        address: usize,
        size: usize,
        initialised: usize,
    ) -> usize {
        self.move_to(place::AGENT);
        if self.thread.sampler.is_on() {
            // SAFETY: the caller vouches for the same.
            return unsafe { self.after_sampling(stack, address, size) };
        }
        if address != 0 {
            let noted = self.insert_into(
                &self.tracker.blocks,
                address as u64,
                size as u64,
                stack.id(),
            );
            if noted.is_none() {
                self.tracker.header().counts.drop_one();
            }
            if stack.is_new() || self.is_careful() {
                // SAFETY: as above.
                return unsafe { self.leave_carefully(stack, address, size, initialised) };
            }
        }
        self.leave();
        address
    }

    /// # Safety
    /// As for [`Call::after_allocation`].
    #[inline(never)]
    unsafe fn after_sampling(self, stack: Stack, address: usize, size: usize) -> usize {
        let Call { tracker, thread } = self;
        let block = Block {
            size: size as u64,
            stack: stack.id(),
            born: tracker.storage.tick(),
        };
        let weight = thread
            .sampler
            .weigh(&tracker.storage, &tracker.sampling, size);
        if address == 0 || weight == 0 {
            self.leave();
            return address;
        }
        if self
            .insert_sample(address, WeightedBlock { block, weight })
            .is_none()
        {
            tracker.header().counts.drop_one();
        }
        // SAFETY: the caller vouches for the entry, and none of the block is scrubbed.
        unsafe { self.leave_carefully(stack, address, size, size) }
    }

    fn insert_sample(self, address: usize, sample: WeightedBlock) -> Option<()> {
        let Call { tracker, thread } = self;
        let Block { size, stack, born } = sample.block;
        let tally = thread.journal.tally(&tracker.storage, stack, born, born)?;
        tracker
            .sampling
            .samples?
            .insert(address, sample, tracker.arena())?;
        count_blocks(&tally.allocated, size, sample.weight.into());
        Some(())
    }

    /// Counts a block in the journal, and notes it in `table`.
    #[inline(always)]
    pub fn insert_into(
        self,
        table: &BlockTable,
        address: u64,
        size: u64,
        stack: u32,
    ) -> Option<()> {
        let storage = &self.tracker.storage;
        let born = storage.tick();
        let tally = self.thread.journal.tally(storage, stack, born, born)?;
        table.insert(address, Block { size, stack, born }, &storage.arena)?;
        count_block(&tally.allocated, size);
        Some(())
    }

    /// The scan cannot tell a pointer from a leftover copy of one, which would hide a lost block.
    /// Removing leftovers costs too much for every call, but a leak that is rare enough to be
    /// hidden whole comes from a rare stack or a short run.
    ///
    /// # Safety
    /// As for [`Call::after_allocation`], with an address that is not null.
    #[inline(never)]
    unsafe fn leave_carefully(
        self,
        stack: Stack,
        address: usize,
        size: usize,
        initialised: usize,
    ) -> usize {
        if self.tracker.is_careful.load(Relaxed) {
            events::keep_allocation(self.tracker, address as u64, size as u64, stack.id());
        }
        if self.thread.excusing.get() > 0 {
            events::keep_map_change(self.tracker, address..address, MapChange::Excused, None);
        }
        let most = if stack.is_new() {
            SCRUB_FIRST
        } else {
            SCRUB_LATER
        };
        let end = size.min(initialised.saturating_add(most));
        if initialised < end {
            // SAFETY: the caller vouches that these bytes of the block have no value yet.
            unsafe { self.scrub(address + initialised, address + end) };
        }
        self.leave();
        // SAFETY: the caller vouches for the entry.
        unsafe { cpu::wipe_leftovers(address) }
    }

    /// Zeroes the words that may be pointers to blocks.
    ///
    /// # Safety
    /// The bytes from `start` to `end` must be the calling thread's to overwrite.
    unsafe fn scrub(self, start: usize, end: usize) {
        let whole_words = start.next_multiple_of(WORD)..end & !(WORD - 1);
        for address in whole_words.step_by(WORD) {
            let word = address as *mut usize;
            // SAFETY: the word is aligned and in range. It is read as the machine has it.
            let value = unsafe { word.read_volatile() };
            if value != 0 && self.tracker.blocks.is_near_blocks(value as u64) {
                // SAFETY: as above.
                unsafe { word.write_volatile(0) };
            }
        }
    }
}

/// Freeing.
impl Call {
    /// Forgets a block and counts its free, from wherever the thread is.
    ///
    /// # Safety
    /// `address` must be a block of `heap` that is about to be freed.
    #[inline(always)]
    pub unsafe fn free(self, address: usize, heap: Heap) {
        let outer = self.place();
        if !self.step_in(outer) {
            return;
        }
        let block = if outer == place::PROGRAM {
            self.catch_up();
            // SAFETY: the caller vouches for the block.
            unsafe { self.take_or_measure(address, heap) }
        } else {
            self.take(address)
        };
        // A `new` handler frees the program's blocks from inside the allocator. A signal handler
        // that interrupted the agent must keep out of the journal.
        if let Some(block) = block
            && outer != place::AGENT
        {
            self.count_free(address, block);
        }
        self.move_to(outer);
    }

    /// Takes a block out of the table that has it.
    #[inline(always)]
    pub fn take(self, address: usize) -> Option<WeightedBlock> {
        if let Some(block) = self.tracker.blocks.remove(address as u64) {
            return Some(WeightedBlock::single(block));
        }
        self.tracker.sampling.samples?.remove(address)
    }

    /// The same for a block that may be in neither, because it is older than the tracker.
    ///
    /// # Safety
    /// `address` must be a live block of `heap`.
    #[inline(always)]
    pub unsafe fn take_or_measure(self, address: usize, heap: Heap) -> Option<WeightedBlock> {
        if let Some(block) = self.take(address) {
            return Some(block);
        }
        // While sampling, most blocks are in neither, and those do not count.
        if self.tracker.sampling.samples.is_some() {
            return None;
        }
        // SAFETY: the caller vouches for the block.
        let size = unsafe { heap.size_of(address) };
        Some(WeightedBlock::single(Block {
            size,
            stack: UNKNOWN_STACK,
            born: 0,
        }))
    }

    /// Undoes [`Call::take_or_measure`]. The block's leaf or bucket exists, so it needs no memory.
    pub fn put_back(self, address: usize, taken: WeightedBlock) {
        if taken.block.stack == UNKNOWN_STACK {
            return;
        }
        let tracker = self.tracker;
        if let Some(samples) = tracker.sampling.samples
            && (taken.weight > 1 || tracker.sampling.filter.get().is_some())
        {
            samples.insert(address, taken, tracker.arena());
        } else {
            tracker
                .blocks
                .insert(address as u64, taken.block, tracker.arena());
        }
    }

    /// Counts a free in the journal alone.
    #[inline(always)]
    pub fn tally_free(self, WeightedBlock { block, weight }: WeightedBlock) {
        let storage = &self.tracker.storage;
        match self
            .thread
            .journal
            .tally(storage, block.stack, block.born, storage.tick())
        {
            Some(tally) => count_blocks(&tally.freed, block.size, weight.into()),
            None => storage.header().counts.drop_one(),
        }
    }

    /// Counts the free of a block that was taken out of its table, or that was never in one.
    #[inline(always)]
    pub fn count_free(self, address: usize, taken: WeightedBlock) {
        self.tally_free(taken);
        let Block { size, stack, .. } = taken.block;
        if self.tracker.is_careful.load(Relaxed) && stack != UNKNOWN_STACK {
            events::keep_free(self.tracker, address as u64, size, stack);
        }
    }
}
