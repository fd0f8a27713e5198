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
pub use memo::Memo;
pub use rule::{Rule, Step};
pub use walk::Walk;

use crate::cpu::Caller;
use crate::thread::Thread;
use crate::tracker::Tracker;
use ledger::root;

/// A stack's id, and whether this is the first time that it was seen.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Stack(u32);

impl Stack {
    /// No stack. A real one is never zero.
    pub const NONE: Stack = Stack(0);
    const NEW: u32 = 1 << 31;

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
    let remembered = thread.memo.find(caller, tracker.modules.generation());
    let stack = remembered.map_or_else(|| unwind(tracker, thread, caller), Stack);
    if tracker.check_stacks {
        check::compare(tracker, caller, stack.id());
    }
    stack
}

#[inline(never)]
fn unwind(tracker: &Tracker, thread: &Thread, caller: Caller) -> Stack {
    let generation = tracker.modules.generation();
    let trace = thread.walk.run(tracker, caller);
    let Some((id, new)) = tracker.stacks.intern(tracker, trace.frames, trace.scratch, trace.root) else {
        return Stack(root::TRUNCATED);
    };
    if let Some(evidence) = trace.evidence {
        thread.memo.remember(tracker, caller, generation, evidence, id);
    }
    Stack(if new { id | Stack::NEW } else { id })
}
