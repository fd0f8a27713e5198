//! One call to the allocator, from the hook's entry to its return.

use crate::cpu::{self, Caller};
use crate::journal::add;
use crate::os::{self, Heap};
use crate::table::{Block, Table};
use crate::thread::{Thread, place};
use crate::tracker::Tracker;
use crate::unwind::{self, Stack};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;
use ledger::{MapChange, root};

/// How much of a block is cleared of stale pointers, for a stack's first block and for the others.
const SCRUB_FIRST: usize = 16 << 10;
const SCRUB_LATER: usize = 1 << 10;

/// Proof that the calling thread is being tracked and is inside a hook.
#[derive(Clone, Copy)]
pub struct Call {
    pub tracker: &'static Tracker,
    pub thread: &'static Thread,
}

impl Call {
    /// Enters the agent. `None` means that the call must pass through unseen: nothing is being
    /// tracked, or the allocator is calling itself.
    #[inline(always)]
    pub fn enter() -> Option<Call> {
        let call = Self::current().or_else(Self::join)?;
        (call.place() == place::PROGRAM && call.step_in(place::PROGRAM)).then_some(())?;
        call.catch_up();
        Some(call)
    }

    /// Marks the thread as inside the agent, unless the tracker was retired meanwhile. A call that is
    /// already inside, at `outer`, keeps the tracker's memory valid.
    #[inline(always)]
    fn step_in(self, outer: u32) -> bool {
        self.move_to(place::AGENT);
        let valid = outer != place::PROGRAM || self.tracker.is_current();
        if !valid {
            self.move_to(outer);
        }
        valid
    }

    /// Whether the calling thread is inside a hook.
    pub fn is_under_way() -> bool {
        Self::resume().is_some_and(|call| call.place() != place::PROGRAM)
    }

    /// The call that this thread is in the middle of, even if its tracker is being retired.
    #[inline(always)]
    pub fn resume() -> Option<Call> {
        let thread = os::thread()?;
        Some(Call { tracker: thread.tracker.get()?, thread })
    }

    /// Acts on all that the stamp stands for, and so opens the hot path until it changes.
    #[inline(always)]
    fn catch_up(self) {
        let Call { tracker, thread } = self;
        let stamp = tracker.stamp();
        thread.memo.expire(tracker.modules.generation());
        thread.journal.advance(stamp as u32 & ledger::table::MAX_TICK);
        thread.stamp.set(if self.is_careful() { 0 } else { stamp });
    }

    /// Whether each call has more to do than the hot path does.
    #[inline(always)]
    fn is_careful(self) -> bool {
        self.tracker.careful.load(Relaxed) || self.thread.excusing.get() > 0
    }

    /// The tracker and the calling thread's state, which may be an earlier tracker's.
    #[inline(always)]
    pub fn unchecked() -> Option<Call> {
        Some(Call { tracker: os::tracker().get()?, thread: os::thread()? })
    }

    /// The calling thread's state, wherever it is.
    #[inline(always)]
    pub fn current() -> Option<Call> {
        Self::unchecked()
            .filter(|call| call.thread.tracker.get().is_some_and(|own| core::ptr::eq(own, call.tracker)))
    }

    #[cold]
    fn join() -> Option<Call> {
        let tracker = os::tracker().get().or_else(os::start)?;
        // A `vfork` child shares its parent's thread-local storage, but not its id.
        if os::process_id() != tracker.pid {
            return None;
        }
        let Some(thread) = tracker.threads.join(tracker) else {
            tracker.header().counts.drop_one();
            return None;
        };
        os::set_thread(thread);
        Some(Call { tracker, thread })
    }

    #[inline(always)]
    pub fn place(self) -> u32 {
        self.thread.place.load(Relaxed)
    }

    #[inline(always)]
    pub fn move_to(self, place: u32) {
        compiler_fence(SeqCst);
        self.thread.place.store(place, Relaxed);
        compiler_fence(SeqCst);
    }

    /// Finds the caller's stack and gets ready to call the real allocator. Unwinding comes first
    /// so that its frames never hold the new block's address.
    #[inline(always)]
    pub fn before(self, caller: Caller) -> Stack {
        let stack = unwind::stack(self.tracker, self.thread, caller);
        self.move_to(place::ALLOCATOR);
        stack
    }

    /// Notes the real allocator's result, leaves the agent, and returns `address`. The block's
    /// bytes from `unwritten` on hold whatever was there before.
    #[inline(always)]
    pub fn after(self, stack: Stack, address: usize, size: usize, unwritten: usize) -> usize {
        self.move_to(place::AGENT);
        if address != 0 {
            if self.insert_into(&self.tracker.table, address as u64, size as u64, stack.id()).is_none() {
                self.tracker.header().counts.drop_one();
            }
            if stack.is_new() || self.is_careful() {
                return self.leave_carefully(stack, address, size, unwritten);
            }
        }
        self.move_to(place::PROGRAM);
        address
    }

    /// Counts a block, and notes it in `table`.
    #[inline(always)]
    pub fn insert_into(self, table: &Table, address: u64, size: u64, stack: u32) -> Option<()> {
        let (tracker, born) = (self.tracker, self.tracker.tick());
        let tally = self.thread.journal.tally(tracker, stack, born, born)?;
        table.insert(address, Block { size, stack, born }, &tracker.arena)?;
        add(&tally.allocated, size);
        Some(())
    }

    /// The scan cannot tell a pointer from a leftover copy of one, which would hide a lost block.
    /// Removing leftovers costs too much for every call, but a leak that is rare enough to be
    /// hidden whole comes from a rare stack or a short run.
    #[inline(never)]
    fn leave_carefully(self, stack: Stack, address: usize, size: usize, unwritten: usize) -> usize {
        if self.tracker.careful.load(Relaxed) {
            self.tracker.keep_event(address as u64, size as u64, stack.id(), false);
        }
        if self.thread.excusing.get() > 0 {
            crate::resources::remapped(self.tracker, address..address, MapChange::Excused, None);
        }
        let limit = if stack.is_new() { SCRUB_FIRST } else { SCRUB_LATER };
        let end = size.min(unwritten.saturating_add(limit));
        if unwritten < end {
            // SAFETY: the block was just allocated, and these bytes of it have no value yet.
            unsafe { self.scrub(address + unwritten, address + end) };
        }
        self.move_to(place::PROGRAM);
        cpu::wipe_leftovers(address)
    }

    /// # Safety
    /// The bytes from `start` to `end` must be the calling thread's to overwrite.
    unsafe fn scrub(self, start: usize, end: usize) {
        for word in (start.next_multiple_of(8)..end & !7).step_by(8).map(|word| word as *mut u64) {
            // SAFETY: the word is aligned and in range. It is read as the machine has it.
            unsafe {
                let value = word.read_volatile();
                if value != 0 && self.tracker.table.is_near_blocks(value) {
                    word.write_volatile(0);
                }
            }
        }
    }

    #[inline(always)]
    pub fn tally_free(self, block: Block) {
        match self.thread.journal.tally(self.tracker, block.stack, block.born, self.tracker.tick()) {
            Some(tally) => add(&tally.freed, block.size),
            None => self.tracker.header().counts.drop_one(),
        }
    }

    /// Counts the free of a block that was taken out of the table, or that was never in it.
    #[inline(always)]
    pub fn count_free(self, address: usize, block: Block) {
        self.tally_free(block);
        if self.tracker.careful.load(Relaxed) && block.stack != root::COMPLETE {
            self.tracker.keep_event(address as u64, block.size, block.stack, true);
        }
    }
}

/// A live block that is in no table.
fn unknown(address: usize, heap: Heap) -> Block {
    Block { size: heap.size_of(address), stack: root::COMPLETE, born: 0 }
}

/// Tracks the block that `real` returns. `unwritten` is as for [`Call::after`].
#[inline(always)]
pub fn allocate(caller: Caller, size: usize, unwritten: usize, real: impl FnOnce() -> usize) -> usize {
    let Some(call) = Call::enter() else { return real() };
    let stack = call.before(caller);
    call.after(stack, real(), size, unwritten)
}

/// Forgets a block. Call it before the real free, after which another thread may get the address.
#[inline(never)]
pub fn free(address: usize, heap: Heap) {
    if address == 0 {
        return;
    }
    let Some(call) = Call::current().or_else(Call::join) else { return };
    let outer = call.place();
    if !call.step_in(outer) {
        return;
    }
    if outer == place::PROGRAM {
        call.catch_up();
    }
    let block = call.tracker.table.remove(address as u64);
    // A `new` handler frees the program's blocks from inside the allocator. A signal handler that
    // interrupted the agent must keep out of the journal.
    if outer == place::PROGRAM || (outer == place::ALLOCATOR && block.is_some()) {
        call.count_free(address, block.unwrap_or_else(|| unknown(address, heap)));
    }
    call.move_to(outer);
}

/// Forgets a block, and calls a `real` free that may itself call a hooked one.
#[inline(always)]
pub fn free_through<T>(address: usize, heap: Heap, real: impl FnOnce() -> T) -> T {
    if !crate::hot::free(address) {
        free(address, heap);
    }
    unseen(real)
}

/// Calls into the allocator, whose calls to itself are not the program's.
#[inline(always)]
pub fn unseen<T>(real: impl FnOnce() -> T) -> T {
    let Some(call) = Call::current().filter(|call| call.place() == place::PROGRAM) else { return real() };
    call.move_to(place::ALLOCATOR);
    let result = real();
    call.move_to(place::PROGRAM);
    result
}

/// What became of a block that was to be resized.
pub enum Resized {
    /// It is at this address, with this size.
    To(usize, usize),
    #[allow(dead_code, reason = "only some allocators free at size zero")]
    Freed,
    Failed,
}

/// Tracks a resize as a free and an allocation. Returns the new address, or zero.
#[inline(always)]
pub fn resize(caller: Caller, old: usize, real: impl FnOnce() -> Resized) -> usize {
    let Some(call) = Call::enter() else {
        return if let Resized::To(address, _) = real() { address } else { 0 };
    };
    let Call { tracker, thread } = call;
    if tracker.header().scan_gate.load(Relaxed) != 0 {
        os::wait_at_gate(tracker.header());
    }
    let stack = call.before(caller);
    thread.journal.set_moving(true);
    let block =
        (old != 0).then(|| tracker.table.remove(old as u64).unwrap_or_else(|| unknown(old, caller.heap())));
    let result = real();
    call.move_to(place::AGENT);
    match (&result, block) {
        (Resized::Failed, Some(block)) if block.stack != root::COMPLETE => {
            _ = tracker.table.insert(old as u64, block, &tracker.arena)
        }
        (Resized::To(..) | Resized::Freed, Some(block)) => call.count_free(old, block),
        _ => {}
    }
    let (address, size) = if let Resized::To(address, size) = result { (address, size) } else { (0, 0) };
    // A program may have used the old block past the size that it asked for, so scrub none of it.
    let address = call.after(stack, address, size, if old == 0 { 0 } else { size });
    thread.journal.set_moving(false);
    address
}
