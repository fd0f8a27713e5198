//! The process's current tracker, the calling thread's state, and how a tracker stops being
//! current.

use super::platform::tracker_slot;
use super::thread::{Thread, place};
use super::tracker::Tracker;
use crate::os;
use core::sync::atomic::Ordering::SeqCst;

/// How long a tracker that is retired waits for threads to leave the allocator.
const RETIRE_MILLISECONDS: u32 = 3000;

/// The tracker, if anything is being tracked.
#[inline(always)]
pub fn tracker() -> Option<&'static Tracker> {
    tracker_slot().get()
}

/// The calling thread's state, which may be an earlier tracker's.
#[inline(always)]
pub fn thread() -> Option<&'static Thread> {
    // SAFETY: the word is zero, or `set_thread` stored a static reference in it.
    unsafe { (os::thread_local_word() as *const Thread).as_ref() }
}

pub fn set_thread(thread: &'static Thread) {
    // SAFETY: this is what `thread` takes the word for.
    unsafe { os::set_thread_local_word(core::ptr::from_ref(thread) as usize) };
}

/// Whether the calling thread is inside a hook.
pub fn is_in_hook() -> bool {
    // The state of a tracker that has given its memory back reads as zeros.
    thread()
        .is_some_and(|thread| thread.tracker.get().is_some() && thread.place() != place::PROGRAM)
}

impl Tracker {
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        tracker().is_some_and(|current| core::ptr::eq(current, self))
    }

    /// Does `work` from outside any hook, unless tracking has stopped. The tracker's memory stays
    /// valid meanwhile.
    pub fn visit<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.threads.as_visitor(|| self.is_current().then(work))
    }

    /// Call it when the loader unloads the module that has this identity.
    #[cold]
    pub fn unload_module(&self, identity: usize) {
        self.visit(|| self.unwinder.unload(&self.storage, identity));
    }

    /// Stops tracking, and waits until no thread is inside a hook. False if one stays there, or
    /// another thread has done this.
    ///
    /// A thread marks itself as inside before it checks that the tracker is still current. The
    /// pause lets such a mark become visible, which spares the fast path a fence.
    pub fn retire(&self) -> bool {
        if self.is_retired.swap(true, SeqCst) {
            return false;
        }
        tracker_slot().set(None);
        self.storage.alert();
        if is_in_hook() {
            return false;
        }
        for _ in 0..RETIRE_MILLISECONDS {
            os::pause();
            if self.threads.are_outside(self.pid) {
                return true;
            }
        }
        false
    }
}
