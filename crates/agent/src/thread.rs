//! Per-thread state.
//!
//! It has no destructor, because `free` still runs after those. A new thread takes over the state
//! of one that has ended.

use crate::journal::Journal;
use crate::memory::{Local, Slot, zeroable};
use crate::os;
use crate::sampling::Sampler;
use crate::tracker::Tracker;
use crate::unwind::{Memo, Walk};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};

/// How many states a new thread tests for a dead owner before it makes another.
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
    #[repr(C)]
    pub struct Thread {
        /// A [`place`].
        pub place: AtomicU32,
        owner: AtomicU32,
        /// [`Tracker::stamp`] when the thread last caught up, or zero while it must go slowly.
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
        pub walk: Walk,
    }
}

pub struct Threads {
    newest: Slot<Thread>,
    /// Where the last search for a dead owner stopped.
    cursor: Slot<Thread>,
    /// How many threads are in [`Threads::visit`].
    visiting: AtomicU32,
}

impl Threads {
    pub fn new() -> Self {
        Threads {
            newest: Slot::empty(),
            cursor: Slot::empty(),
            visiting: AtomicU32::new(0),
        }
    }

    /// Does `work` if the tracker is current, and keeps its memory valid meanwhile. It is for a thread
    /// that cannot mark itself as inside a hook.
    pub fn visit<T>(&self, tracker: &Tracker, work: impl FnOnce() -> T) -> Option<T> {
        self.visiting.fetch_add(1, SeqCst);
        let result = tracker.is_current().then(work);
        self.visiting.fetch_sub(1, SeqCst);
        result
    }

    /// State for the calling thread, which has none.
    pub fn join(&self, tracker: &'static Tracker) -> Option<&'static Thread> {
        self.visit(tracker, || self.assign(tracker))?
    }

    /// Whether no thread is inside a hook.
    pub fn are_outside(&self, process: u32) -> bool {
        let is_outside = |thread: &Thread| {
            // A resize writes to its journal once more after it has left.
            thread.place.load(Acquire) == place::PROGRAM && !thread.journal.is_moving()
                || os::thread_has_ended(process, thread.owner.load(Relaxed))
        };
        self.visiting.load(SeqCst) == 0
            && core::iter::successors(self.newest.get(), |thread| thread.next.get()).all(is_outside)
    }

    fn assign(&self, tracker: &'static Tracker) -> Option<&'static Thread> {
        let id = os::thread_id();
        let thread = self
            .recycle(tracker, id)
            .or_else(|| self.create(tracker, id))?;
        thread.place.store(place::PROGRAM, Relaxed);
        thread.excusing.set(0);
        thread.walk.forget_readable();
        // The memo points to tallies, which are about to be closed.
        thread.memo.clear();
        thread.journal.assign(id);
        thread.sampler.begin(tracker, id);
        Some(thread)
    }

    fn recycle(&self, tracker: &Tracker, id: u32) -> Option<&'static Thread> {
        let first = self.cursor.get().or(self.newest.get());
        let after = |thread: &Thread| thread.next.get().or(self.newest.get());
        let round = core::iter::successors(first, |thread| {
            after(thread).filter(|next| !first.is_some_and(|first| core::ptr::eq(first, *next)))
        });
        round
            .take(PROBES)
            .inspect(|thread| self.cursor.set(after(thread)))
            .find(|thread| {
                let owner = thread.owner.load(Acquire);
                os::thread_has_ended(tracker.pid, owner)
                    && thread
                        .owner
                        .compare_exchange(owner, id, AcqRel, Acquire)
                        .is_ok()
            })
    }

    fn create(&self, tracker: &'static Tracker, id: u32) -> Option<&'static Thread> {
        let thread = tracker.arena.one_lasting::<Thread>()?;
        thread.journal.create(tracker)?;
        thread.owner.store(id, Relaxed);
        thread.tracker.set(Some(tracker));
        self.newest.push(thread, &thread.next);
        Some(thread)
    }
}
