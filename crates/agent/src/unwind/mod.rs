//! From a hook's caller to the id of its stack, with no frame pointers and no system unwinder.
//!
//! There are three layers, each a cache of the next. The thread's `memo` recognises a recent stack
//! by comparing its return-address slots. A `walk` steps through the frames with one compact `rule`
//! each, from the shared `cache`. The OS layer derives a rule from a module's unwind tables.

mod cache;
mod check;
mod memo;
mod rule;
mod walk;

pub use cache::RuleCache;
pub use memo::{Memo, Remembered};
pub use rule::{Rule, Step};
#[allow(unused_imports, reason = "most processors use the common walk")]
pub use walk::{FramePointer, Reader, Walk};

use crate::cpu::Caller;
use crate::thread::Thread;
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::Relaxed;
use ledger::root;

/// A stack's id, and whether this is the first time that it was seen.
#[derive(Clone, Copy)]
pub struct Stack(pub u32);

impl Stack {
    const NEW: u32 = 1 << 31;

    /// A stack that was seen before.
    pub fn known(id: u32) -> Self {
        Stack(id)
    }

    #[inline(always)]
    pub fn id(self) -> u32 {
        self.0 & !Self::NEW
    }

    #[inline(always)]
    pub fn is_new(self) -> bool {
        self.0 & Self::NEW != 0
    }
}

/// The stack of `caller`.
#[inline(always)]
pub fn stack(tracker: &Tracker, thread: &Thread, caller: Caller) -> Stack {
    let stack = thread.memo.find(caller).map_or_else(
        || unwind(tracker, thread, caller),
        |found| Stack(found.id()),
    );
    if tracker.check_stacks {
        check::compare(tracker, caller, stack.id());
    }
    stack
}

#[inline(never)]
fn unwind(tracker: &Tracker, thread: &Thread, caller: Caller) -> Stack {
    let trace = thread.walk.run(tracker, caller);
    let Some((id, new)) = tracker
        .stacks
        .intern(tracker, trace.frames, trace.scratch, trace.root)
    else {
        tracker.header().counts.stackless.fetch_add(1, Relaxed);
        return Stack(root::TRUNCATED);
    };
    if let Some(evidence) = trace.evidence {
        thread.memo.remember(tracker, caller, evidence, id);
    }
    Stack(if new { id | Stack::NEW } else { id })
}
