//! What all threads share for unwinding, and the steps from a walk to a stack's id.

use super::cache::RuleCache;
use super::memo::{Memo, MemoBudget};
use super::modules::Modules;
use super::platform::Caller;
use super::reader::{StackReader, WalkBuffers};
use super::{check, walk};
use crate::memory::{Arena, Storage};
use crate::tables::{SampleFilter, Stacks};
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Frame, Header, root};

/// A stack's id, and in the top bit whether this is the first time that it was seen.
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

pub struct Unwinder {
    rules: RuleCache,
    pub stacks: Stacks,
    memo_budget: MemoBudget,
    /// Whether each stack is compared with the system unwinder's.
    pub checks_stacks: bool,
}

impl Unwinder {
    /// `filter` is that of the sampled blocks, if there is any. `parent` is for a forked child.
    pub fn new(
        header: &Header,
        arena: &Arena,
        filter: Option<&'static SampleFilter>,
        parent: Option<&Unwinder>,
    ) -> Option<Self> {
        Some(Unwinder {
            checks_stacks: header.check_stacks.load(Relaxed) != 0,
            rules: RuleCache::new(arena, Modules::new(filter))?,
            stacks: Stacks::new(arena, parent.map(|parent| &parent.stacks))?,
            memo_budget: MemoBudget::new(),
        })
    }

    #[inline(always)]
    pub fn modules(&self) -> &Modules {
        &self.rules.modules
    }

    /// Forgets the module that has this identity, if any: its addresses may soon be another's.
    pub fn unload(&self, storage: &Storage, identity: usize) {
        for module in self.modules().loaded_as(identity) {
            module.mark_unloaded();
            self.rules.forget(module.image.span());
            self.modules().next_generation();
            storage.alert();
        }
    }

    /// Walks a stack that the thread's `memo` does not know, and has the memo remember it.
    #[inline(always)]
    pub fn unwind(
        &self,
        storage: &Storage,
        memo: &Memo,
        buffers: &WalkBuffers,
        caller: Caller,
    ) -> Stack {
        let mut reader = StackReader::new(buffers, caller);
        // A heap other than the first is one more innermost frame.
        let heap = caller.heap().id();
        buffers.frames[0].set(Frame::of_heap(heap).0);
        let mut count = usize::from(heap != 0);
        let root = walk::follow(
            &mut reader,
            &self.rules,
            storage,
            &buffers.frames,
            &mut count,
        );
        let root = root.unwrap_or(root::BROKEN);

        // It cannot be larger, and saying so spares the slices their checks.
        let count = count.min(buffers.frames.len());
        let frames = &buffers.frames[..count];
        let hashes = &buffers.hashes[..count];
        let inputs = reader.inputs();
        let Some((id, is_new)) = self.stacks.intern(storage, frames, hashes, root) else {
            storage.header().counts.stackless.fetch_add(1, Relaxed);
            return Stack::known(root::TRUNCATED);
        };
        if let Some(inputs) = inputs {
            memo.remember(&storage.arena, &self.memo_budget, caller, inputs, id);
        }
        Stack(if is_new { id | Stack::NEW } else { id })
    }

    /// In the checking mode, counts whether the system's unwinder finds the same stack.
    #[inline(always)]
    pub fn check(&self, storage: &Storage, caller: Caller, stack: Stack) {
        if self.checks_stacks {
            check::compare(storage, caller, stack.id());
        }
    }
}
