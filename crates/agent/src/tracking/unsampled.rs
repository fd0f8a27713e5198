//! Lets the calls that sampling leaves out pass, in as few instructions as can be.

use super::current;
use super::thread::{Thread, place};
use core::sync::atomic::Ordering::Relaxed;

/// An allocation that is not sampled.
#[derive(Clone, Copy)]
pub struct Unsampled(&'static Thread);

/// Pays for a block out of the calling thread's credit, if that is enough. It never is while every
/// block is tracked.
#[inline(always)]
pub fn allocation(size: usize) -> Option<Unsampled> {
    let thread = current::thread()?;
    let credit = thread.sampler.credit_after(size)?;
    if thread.place() != place::PROGRAM {
        return None;
    }
    thread.sampler.set_credit(credit);
    Some(Unsampled(thread))
}

/// Whether the block at `address` is surely not tracked.
#[inline(always)]
pub fn is_untracked(address: usize) -> bool {
    let filter = current::tracker().and_then(|tracker| tracker.sampling.filter.get());
    filter.is_some_and(|filter| !filter.may_have(address))
}

impl Unsampled {
    /// Whether the real function can simply be jumped to.
    #[inline(always)]
    pub fn can_jump(self) -> bool {
        self.0.sampler.has_plain_allocator()
    }

    /// Marks the thread as inside a real function. That may call a hooked one, which must not give
    /// the block a second chance.
    #[inline(always)]
    pub fn enter_allocator(self) {
        self.0.place.store(place::ALLOCATOR, Relaxed);
    }

    /// Calls the real function with that mark.
    #[inline(always)]
    pub fn call<T>(self, real: impl FnOnce() -> T) -> T {
        self.enter_allocator();
        let result = real();
        self.0.place.store(place::PROGRAM, Relaxed);
        result
    }
}
