//! One call to the allocator, from the hook's entry to its return.

use crate::cpu::{self, Caller, WORD};
use crate::journal::{add, add_many};
use crate::os::{self, Heap};
use crate::sampling;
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
        Some(Call {
            tracker: thread.tracker.get()?,
            thread,
        })
    }

    /// Acts on all that the stamp stands for, and so opens the hot path until it changes.
    #[inline(always)]
    fn catch_up(self) {
        let Call { tracker, thread } = self;
        let stamp = tracker.stamp();
        thread.memo.expire(tracker.modules.generation());
        thread
            .journal
            .advance(stamp as u32 & ledger::table::MAX_TICK);
        thread
            .stamp
            .set(if self.is_careful() || thread.sampler.is_on() {
                0
            } else {
                stamp
            });
    }

    /// Whether each call has more to do than the hot path does.
    #[inline(always)]
    fn is_careful(self) -> bool {
        self.tracker.careful.load(Relaxed) || self.thread.excusing.get() > 0
    }

    /// The tracker and the calling thread's state, which may be an earlier tracker's.
    #[inline(always)]
    pub fn unchecked() -> Option<Call> {
        Some(Call {
            tracker: os::tracker().get()?,
            thread: os::thread()?,
        })
    }

    /// The calling thread's state, wherever it is.
    #[inline(always)]
    pub fn current() -> Option<Call> {
        Self::unchecked().filter(|call| {
            call.thread
                .tracker
                .get()
                .is_some_and(|own| core::ptr::eq(own, call.tracker))
        })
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
        if self.thread.sampler.is_on() {
            return self.after_sampling(stack, address, size);
        }
        if address != 0 {
            if self
                .insert_into(&self.tracker.table, address as u64, size as u64, stack.id())
                .is_none()
            {
                self.tracker.header().counts.drop_one();
            }
            if stack.is_new() || self.is_careful() {
                return self.leave_carefully(stack, address, size, unwritten);
            }
        }
        self.move_to(place::PROGRAM);
        address
    }

    #[inline(never)]
    fn after_sampling(self, stack: Stack, address: usize, size: usize) -> usize {
        let (Call { tracker, thread }, born) = (self, self.tracker.tick());
        let (weight, block) = (
            thread.sampler.weigh(tracker, size),
            Block {
                size: size as u64,
                stack: stack.id(),
                born,
            },
        );
        let insert = || {
            let tally = thread.journal.tally(tracker, block.stack, born, born)?;
            tracker
                .samples?
                .insert(address, block, weight, &tracker.arena)?;
            add_many(&tally.allocated, block.size, weight.into());
            Some(())
        };
        if address == 0 || weight == 0 {
            self.move_to(place::PROGRAM);
            return address;
        }
        if insert().is_none() {
            tracker.header().counts.drop_one();
        }
        self.leave_carefully(stack, address, size, size)
    }

    /// Takes a block out of the table that has it, and returns it with its weight.
    #[inline(always)]
    pub fn take(self, address: usize) -> Option<(Block, u32)> {
        let sampled = || self.tracker.samples?.remove(address);
        self.tracker
            .table
            .remove(address as u64)
            .map(|block| (block, 1))
            .or_else(sampled)
    }

    /// The same for a block that may be in neither. While sampling, most are not, and those do not count.
    #[inline(always)]
    fn take_or_measure(self, address: usize, heap: Heap) -> Option<(Block, u32)> {
        let unknown = || {
            (
                Block {
                    size: heap.size_of(address),
                    stack: root::COMPLETE,
                    born: 0,
                },
                1,
            )
        };
        self.take(address)
            .or_else(|| self.tracker.samples.is_none().then(unknown))
    }

    /// Undoes [`Call::take`].
    fn put_back(self, address: usize, (block, weight): (Block, u32)) -> Option<()> {
        let Tracker {
            table,
            samples,
            sieve,
            arena,
            ..
        } = self.tracker;
        match samples.filter(|_| weight > 1 || sieve.get().is_some()) {
            Some(samples) => samples.insert(address, block, weight, arena),
            None => table.insert(address as u64, block, arena),
        }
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
            self.tracker
                .keep_event(address as u64, size as u64, stack.id(), false);
        }
        if self.thread.excusing.get() > 0 {
            crate::resources::remapped(self.tracker, address..address, MapChange::Excused, None);
        }
        let limit = if stack.is_new() {
            SCRUB_FIRST
        } else {
            SCRUB_LATER
        };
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
        let words = (start.next_multiple_of(WORD)..end & !(WORD - 1)).step_by(WORD);
        for word in words.map(|word| word as *mut usize) {
            // SAFETY: the word is aligned and in range. It is read as the machine has it.
            unsafe {
                let value = word.read_volatile();
                if value != 0 && self.tracker.table.is_near_blocks(value as u64) {
                    word.write_volatile(0);
                }
            }
        }
    }

    #[inline(always)]
    pub fn tally_free(self, block: Block, weight: u32) {
        match self
            .thread
            .journal
            .tally(self.tracker, block.stack, block.born, self.tracker.tick())
        {
            Some(tally) => add_many(&tally.freed, block.size, weight.into()),
            None => self.tracker.header().counts.drop_one(),
        }
    }

    /// Counts the free of a block that was taken out of the table, or that was never in it.
    #[inline(always)]
    pub fn count_free(self, address: usize, (block, weight): (Block, u32)) {
        self.tally_free(block, weight);
        if self.tracker.careful.load(Relaxed) && block.stack != root::COMPLETE {
            self.tracker
                .keep_event(address as u64, block.size, block.stack, true);
        }
    }
}

/// Tracks the block that `real` returns. `unwritten` is as for [`Call::after`].
#[inline(always)]
pub fn allocate(
    caller: Caller,
    size: usize,
    unwritten: usize,
    real: impl FnOnce() -> usize,
) -> usize {
    if let Some(skipped) = sampling::skip(size) {
        return skipped.call(real);
    }
    os::make_room(size..=size);
    let Some(call) = Call::enter() else {
        return real();
    };
    let stack = call.before(caller);
    call.after(stack, real(), size, unwritten)
}

/// Tracks the string that an allocator's own `strdup` returns, which does not call `malloc`.
///
/// # Safety
/// `real` must return null, or a new string of this `Unit` that ends with a zero.
#[inline(always)]
pub unsafe fn string<Unit: Copy + Into<u32>>(
    caller: Caller,
    real: impl FnOnce() -> usize,
) -> usize {
    let Some(call) = Call::enter() else {
        return real();
    };
    let stack = call.before(caller);
    let address = real();
    // SAFETY: the caller vouches for every unit up to the zero.
    let is_text =
        |index: &usize| unsafe { (address as *const Unit).add(*index).read() }.into() != 0;
    let size = if address == 0 {
        0
    } else {
        ((0..).take_while(is_text).count() + 1) * size_of::<Unit>()
    };
    call.after(stack, address, size, size)
}

/// Forgets a block. Call it before the real free, after which another thread may get the address.
#[inline(never)]
pub fn free(address: usize, heap: Heap) {
    if address == 0 {
        return;
    }
    let Some(call) = Call::current().or_else(Call::join) else {
        return;
    };
    let outer = call.place();
    if !call.step_in(outer) {
        return;
    }
    if outer == place::PROGRAM {
        call.catch_up();
    }
    let block = if outer == place::PROGRAM {
        call.take_or_measure(address, heap)
    } else {
        call.take(address)
    };
    // A `new` handler frees the program's blocks from inside the allocator. A signal handler that
    // interrupted the agent must keep out of the journal.
    if let Some(block) = block.filter(|_| outer != place::AGENT) {
        call.count_free(address, block);
    }
    call.move_to(outer);
}

/// Forgets a block, and calls a `real` free that may itself call a hooked one.
#[inline(always)]
pub fn free_through<T>(address: usize, heap: Heap, real: impl FnOnce() -> T) -> T {
    if sampling::is_ruled_out(address) {
        return real();
    }
    if !crate::hot::free(address) {
        free(address, heap);
    }
    unseen(real)
}

/// Calls into the allocator, whose calls to itself are not the program's.
#[inline(always)]
pub fn unseen<T>(real: impl FnOnce() -> T) -> T {
    let Some(call) = Call::current().filter(|call| call.place() == place::PROGRAM) else {
        return real();
    };
    call.move_to(place::ALLOCATOR);
    let result = real();
    call.move_to(place::PROGRAM);
    result
}

/// What became of a block that was to be resized.
pub enum Resized {
    /// It is at this address, with this size.
    To(usize, usize),
    Freed,
    Failed,
}

impl Resized {
    /// What C's `realloc` means by returning `address`.
    #[inline(always)]
    pub fn of(address: usize, size: usize) -> Self {
        match (address, size) {
            (0, 0) => Resized::Freed,
            (0, _) => Resized::Failed,
            _ => Resized::To(address, size),
        }
    }

    /// The same for a function that never frees the block, even at size zero.
    #[inline(always)]
    pub fn or_kept(address: usize, size: usize) -> Self {
        if address == 0 {
            Resized::Failed
        } else {
            Resized::To(address, size)
        }
    }

    fn address(self) -> usize {
        if let Resized::To(address, _) = self {
            address
        } else {
            0
        }
    }
}

/// Tracks a resize to about `size` as a free and an allocation. Returns the new address, or zero.
#[inline(always)]
pub fn resize(caller: Caller, old: usize, size: usize, real: impl FnOnce() -> Resized) -> usize {
    match sampling::is_ruled_out(old)
        .then(|| sampling::skip(size))
        .flatten()
    {
        Some(skipped) => skipped.call(real).address(),
        None => track_resize(caller, old, size, real),
    }
}

#[inline(never)]
fn track_resize(caller: Caller, old: usize, size: usize, real: impl FnOnce() -> Resized) -> usize {
    // A block may grow where it is.
    os::make_room(0..=size);
    let Some(call) = Call::enter() else {
        return real().address();
    };
    let Call { tracker, thread } = call;
    if tracker.header().scan_gate.load(Relaxed) != 0 {
        os::wait_at_gate(tracker.header());
    }
    let stack = call.before(caller);
    thread.journal.set_moving(Some(old));
    let block = (old != 0)
        .then(|| call.take_or_measure(old, caller.heap()))
        .flatten();
    let result = real();
    call.move_to(place::AGENT);
    match (&result, block) {
        (Resized::Failed, Some(block)) if block.0.stack != root::COMPLETE => {
            _ = call.put_back(old, block)
        }
        (Resized::To(..) | Resized::Freed, Some(block)) => call.count_free(old, block),
        _ => {}
    }
    let (address, size) = if let Resized::To(address, size) = result {
        (address, size)
    } else {
        (0, 0)
    };
    // A program may have used the old block past the size that it asked for, so scrub none of it.
    let address = call.after(stack, address, size, if old == 0 { 0 } else { size });
    thread.journal.set_moving(None);
    address
}
