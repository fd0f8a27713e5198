//! Per-thread state.
//!
//! It has no destructor, because `free` still runs after those. A new thread takes over the state
//! of one that has ended. A tracker lists its threads, and each points back to it, so that a call
//! can finish with the tracker that it began with.

use super::sampler::Sampler;
use super::tracker::Tracker;
use crate::memory::{Local, Slot, zeroable};
use crate::os;
use crate::tables::Journal;
use crate::unwind::{Memo, WalkBuffers};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};

/// How many states a new thread tests for a dead owner before it makes another. Each test is a
/// system call.
const PROBES: usize = 16;

/// Where a thread is.
pub mod place {
    /// In the program's own code.
    pub const PROGRAM: u32 = 0;
    /// In the agent, whose tables may be half updated.
    pub const AGENT: u32 = 1;
    /// In the real allocator, called by a hook.
    pub const ALLOCATOR: u32 = 2;
}

zeroable! {
    /// What the fast path reads comes first, so that it shares a few cache lines.
    #[repr(C)]
    pub struct Thread {
        /// A [`place`].
        pub place: AtomicU32,
        /// The id of the thread that has this state.
        owner: AtomicU32,
        /// The ledger's stamp when the thread last caught up, or zero while it must go slowly.
        pub stamp: Local<u64>,
        pub sampler: Sampler,
        pub journal: Journal,
        pub memo: Memo,
        pub tracker: Slot<Tracker>,
        next: Slot<Thread>,
        /// How often it has asked that its blocks be excused, and not yet taken that back.
        pub excusing: Local<u32>,
        /// The address and length of what its latest `vfork` child mapped, and could not give back.
        pub left_by_child: [Local<usize>; 2],
        pub walk_buffers: WalkBuffers,
    }
}

impl Thread {
    #[inline(always)]
    pub fn place(&self) -> u32 {
        self.place.load(Relaxed)
    }

    /// Any thread may ask.
    fn is_outside_hooks(&self, process: u32) -> bool {
        // A resize writes to its journal once more after it has left.
        let has_left = self.place.load(Acquire) == place::PROGRAM && !self.journal.is_moving();
        has_left || os::thread_has_ended(process, self.owner.load(Relaxed))
    }

    /// Makes this the state of thread `id`, if its owner has ended.
    fn take_over(&self, process: u32, id: u32) -> bool {
        let owner = self.owner.load(Acquire);
        os::thread_has_ended(process, owner)
            && self
                .owner
                .compare_exchange(owner, id, AcqRel, Acquire)
                .is_ok()
    }
}

/// The list of a tracker's threads.
pub struct Threads {
    newest: Slot<Thread>,
    /// Where the last search for a dead owner stopped.
    cursor: Slot<Thread>,
    /// How many threads are in [`Threads::as_visitor`].
    visitors: AtomicU32,
}

impl Threads {
    pub fn new() -> Self {
        Threads {
            newest: Slot::empty(),
            cursor: Slot::empty(),
            visitors: AtomicU32::new(0),
        }
    }

    /// Counts as inside a hook during `work`. It is for a thread that cannot mark itself so.
    pub fn as_visitor<T>(&self, work: impl FnOnce() -> T) -> T {
        self.visitors.fetch_add(1, SeqCst);
        let result = work();
        self.visitors.fetch_sub(1, SeqCst);
        result
    }

    /// Whether no thread is inside a hook.
    pub fn are_outside(&self, process: u32) -> bool {
        if self.visitors.load(SeqCst) != 0 {
            return false;
        }
        let mut threads = core::iter::successors(self.newest.get(), |thread| thread.next.get());
        threads.all(|thread| thread.is_outside_hooks(process))
    }

    /// State for the calling thread, which has none.
    pub fn assign(&self, tracker: &'static Tracker) -> Option<&'static Thread> {
        let id = os::thread_id();
        let thread = self
            .recycle(tracker.pid, id)
            .or_else(|| self.create(tracker, id))?;
        thread.place.store(place::PROGRAM, Relaxed);
        thread.excusing.set(0);
        thread.walk_buffers.forget_readable();
        // The memo points to tallies, which are about to be closed.
        thread.memo.clear();
        thread.journal.assign(id);
        thread
            .sampler
            .begin(&tracker.storage, &tracker.sampling, &tracker.blocks, id);
        Some(thread)
    }

    /// The state after this one, going round.
    fn after(&self, thread: &Thread) -> Option<&'static Thread> {
        thread.next.get().or(self.newest.get())
    }

    fn recycle(&self, process: u32, id: u32) -> Option<&'static Thread> {
        let first = self.cursor.get().or(self.newest.get())?;
        let mut thread = first;
        for _ in 0..PROBES {
            let next = self.after(thread);
            self.cursor.set(next);
            if thread.take_over(process, id) {
                return Some(thread);
            }
            thread = next.filter(|next| !core::ptr::eq(first, *next))?;
        }
        None
    }

    fn create(&self, tracker: &'static Tracker, id: u32) -> Option<&'static Thread> {
        let thread = tracker.storage.arena.one_lasting::<Thread>()?;
        thread.journal.create(&tracker.storage)?;
        thread.owner.store(id, Relaxed);
        thread.tracker.set(Some(tracker));
        self.newest.push(thread, &thread.next);
        Some(thread)
    }
}
