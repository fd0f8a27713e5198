//! What a hook does around the real function when that allocates, resizes or frees.
//!
//! Each call takes the cheapest of three ways that fits it:
//!
//! 1. With sampling, most calls are not sampled and go straight to the real function.
//! 2. The fast path handles a remembered stack and a block of ordinary size.
//! 3. The slow path can do everything: start the agent, unwind, and grow the tables.
//!
//! Each way is a function of its own that the one before jumps to, so that a cheap way saves no
//! registers for a dear one.

use super::platform;
use crate::lifecycle::make_room;
use crate::mailbox;
use crate::os::Heap;
use crate::tracking::unsampled::{self, Unsampled};
use crate::tracking::{Call, current, fast_path, place};
use crate::unwind::{Caller, MemoEntry, Stack};
use core::sync::atomic::Ordering::Relaxed;

/// How many bytes of a new block have a value: none as from `malloc`, or all as from `calloc`.
pub const UNINITIALISED: usize = 0;
pub const ZEROED: usize = usize::MAX;

/// Starts the agent if nothing is being tracked yet.
#[inline(always)]
pub fn ensure_started() {
    if current::tracker().is_none() {
        platform::start();
    }
}

#[cold]
fn start_and_join() -> Option<Call> {
    ensure_started();
    Call::join()
}

/// As [`Call::enter`], for a hook that may be the first to run in its process.
#[inline(always)]
pub fn enter() -> Option<Call> {
    Call::current()
        .or_else(start_and_join)?
        .step_in_from_program()
}

/// Tracks the block that `real` returns, whose first `initialised` bytes have a value. `real` takes
/// the `arguments`, so that they stay in their registers on the way to it.
///
/// # Safety
/// `real` must return null, or a new block of `size` bytes.
#[inline(always)]
pub unsafe fn allocate<A: Copy>(
    caller: Caller,
    size: usize,
    initialised: usize,
    arguments: A,
    real: impl Fn(A) -> usize,
) -> usize {
    match unsampled::allocation(size) {
        Some(unsampled) if unsampled.can_jump() => real(arguments),
        Some(unsampled) => allocate_unsampled(unsampled, arguments, real),
        // SAFETY: the caller vouches for `real`.
        None => unsafe { allocate_quickly(caller, size, initialised, arguments, real) },
    }
}

#[inline(never)]
fn allocate_unsampled<A>(unsampled: Unsampled, arguments: A, real: impl Fn(A) -> usize) -> usize {
    unsampled.call(|| real(arguments))
}

/// # Safety
/// As for [`allocate`].
#[inline(never)]
unsafe fn allocate_quickly<A: Copy>(
    caller: Caller,
    size: usize,
    initialised: usize,
    arguments: A,
    real: impl Fn(A) -> usize,
) -> usize {
    if let Some((call, entry)) = fast_path::before_allocation(caller, size) {
        let address = real(arguments);
        // SAFETY: the caller vouches for the block.
        return unsafe { after_remembered(call, entry, address, size) };
    }
    // As when `operator new` calls `malloc`.
    let is_nested = Call::unchecked().is_some_and(|call| call.place() == place::ALLOCATOR);
    if is_nested {
        return real(arguments);
    }
    // SAFETY: the caller vouches for `real`.
    unsafe { fall_back(caller, size, initialised, arguments, real) }
}

/// # Safety
/// As for [`allocate`].
#[inline(never)]
unsafe fn fall_back<A>(
    caller: Caller,
    size: usize,
    initialised: usize,
    arguments: A,
    real: impl Fn(A) -> usize,
) -> usize {
    // SAFETY: the caller vouches for `real`.
    unsafe { allocate_slowly(caller, size, initialised, || real(arguments)) }
}

/// The end of an allocation that began on the fast path. Returns what the hook must return.
///
/// # Safety
/// `address` must be null, or a new block of `size` bytes.
#[inline(always)]
pub unsafe fn after_remembered(call: Call, entry: MemoEntry, address: usize, size: usize) -> usize {
    if fast_path::after_allocation(call, entry, address, size) {
        return address;
    }
    // SAFETY: the caller vouches for the block.
    unsafe { after_remembered_slowly(call, entry, address, size) }
}

/// # Safety
/// As for [`after_remembered`].
#[inline(never)]
unsafe fn after_remembered_slowly(
    call: Call,
    entry: MemoEntry,
    address: usize,
    size: usize,
) -> usize {
    let stack = Stack::known(entry.stack());
    fast_path::renew_tally(call, entry);
    // SAFETY: the caller vouches for the block, and none of it is scrubbed.
    let address = unsafe { call.after_allocation(stack, address, size, size) };
    // A heap of small blocks comes here each time that it has grown into a new leaf of the table.
    make_room(0..=0);
    address
}

/// As [`allocate`] without the fast path, for a function that is called seldom.
///
/// # Safety
/// As for [`allocate`].
#[inline(always)]
pub unsafe fn allocate_slowly(
    caller: Caller,
    size: usize,
    initialised: usize,
    real: impl FnOnce() -> usize,
) -> usize {
    if let Some(unsampled) = unsampled::allocation(size) {
        return unsampled.call(real);
    }
    make_room(size..=size);
    let Some(call) = enter() else { return real() };
    let stack = call.before_allocation(caller);
    let address = real();
    // SAFETY: the caller vouches for the block.
    unsafe { call.after_allocation(stack, address, size, initialised) }
}

/// Tracks the string that an allocator's own `strdup` returns, which does not call `malloc`.
///
/// # Safety
/// `real` must return null, or a new string of this `Unit` that ends with a zero.
#[inline(always)]
pub unsafe fn allocate_string<Unit: Copy + Into<u32>>(
    caller: Caller,
    real: impl FnOnce() -> usize,
) -> usize {
    let Some(call) = enter() else { return real() };
    let stack = call.before_allocation(caller);
    let address = real();
    let mut size = 0;
    if address != 0 {
        let units = address as *const Unit;
        // SAFETY: the caller vouches for every unit up to the zero.
        let is_text = |index: &usize| unsafe { units.add(*index).read() }.into() != 0;
        let len = (0..).take_while(is_text).count();
        size = (len + 1) * size_of::<Unit>();
    }
    // SAFETY: the caller vouches for the block, and none of it is scrubbed.
    unsafe { call.after_allocation(stack, address, size, size) }
}

/// Forgets a block without the fast path. Call it before the real free, after which another thread
/// may get the address.
///
/// # Safety
/// `address` must be null, or a block of `heap` that is about to be freed.
#[inline(never)]
pub unsafe fn forget_slowly(address: usize, heap: Heap) {
    if address == 0 {
        return;
    }
    if let Some(call) = Call::current().or_else(start_and_join) {
        // SAFETY: the caller vouches for the block.
        unsafe { call.free(address, heap) };
    }
}

/// Forgets a block, and calls a `real` free that may itself call a hooked one.
///
/// # Safety
/// As for [`forget_slowly`].
#[inline(always)]
pub unsafe fn free<T>(address: usize, heap: Heap, real: impl FnOnce() -> T) -> T {
    if unsampled::is_untracked(address) {
        return real();
    }
    if !fast_path::free(address) {
        // SAFETY: the caller vouches for the block.
        unsafe { forget_slowly(address, heap) };
    }
    Call::unseen(real)
}

/// What became of a block that was to be resized.
#[derive(Clone, Copy)]
pub enum Resized {
    To { address: usize, size: usize },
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
            _ => Resized::To { address, size },
        }
    }

    /// The same for a function that never frees the block, even at size zero.
    #[inline(always)]
    pub fn or_kept(address: usize, size: usize) -> Self {
        match address {
            0 => Resized::Failed,
            _ => Resized::To { address, size },
        }
    }

    /// The same for a function that frees the block if it fails.
    #[inline(always)]
    pub fn or_freed(address: usize, size: usize) -> Self {
        match address {
            0 => Resized::Freed,
            _ => Resized::To { address, size },
        }
    }

    /// For a function that leaves the block at `address` and returns its `usable` size, which is
    /// less than was `wanted` if it failed.
    #[inline(always)]
    pub fn in_place(address: usize, usable: usize, wanted: usize) -> Self {
        if usable < wanted {
            return Resized::Failed;
        }
        Resized::To {
            address,
            size: usable,
        }
    }

    /// The new block's address and size, or zeros.
    #[inline(always)]
    fn block(self) -> (usize, usize) {
        match self {
            Resized::To { address, size } => (address, size),
            Resized::Freed | Resized::Failed => (0, 0),
        }
    }

    #[inline(always)]
    fn address(self) -> usize {
        let (address, _) = self.block();
        address
    }
}

/// Tracks a resize to about `size` as a free and an allocation. Returns the new address, or zero.
///
/// # Safety
/// `old` must be null or a live block, and `real` must say truly what became of it.
#[inline(always)]
pub unsafe fn resize(
    caller: Caller,
    old: usize,
    size: usize,
    real: impl FnOnce() -> Resized,
) -> usize {
    if unsampled::is_untracked(old)
        && let Some(unsampled) = unsampled::allocation(size)
    {
        return unsampled.call(real).address();
    }
    // SAFETY: the caller vouches for both.
    unsafe { resize_slowly(caller, old, size, real) }
}

/// # Safety
/// As for [`resize`].
#[inline(never)]
unsafe fn resize_slowly(
    caller: Caller,
    old: usize,
    size: usize,
    real: impl FnOnce() -> Resized,
) -> usize {
    // A block may grow where it is.
    make_room(0..=size);
    let Some(call) = enter() else {
        return real().address();
    };
    // While it moves, the block is in no table, and a scan would miss it.
    let header = call.tracker.header();
    if header.scan_gate.load(Relaxed) != 0 {
        mailbox::wait_at_gate(header);
    }
    let stack = call.before_allocation(caller);
    call.thread.journal.set_moving(Some(old));
    let old_block = match old {
        0 => None,
        // SAFETY: the caller vouches for the block.
        _ => unsafe { call.take_or_measure(old, caller.heap()) },
    };

    let outcome = real();

    call.move_to(place::AGENT);
    match (outcome, old_block) {
        (_, None) => {}
        (Resized::Failed, Some(block)) => call.put_back(old, block),
        (Resized::To { .. } | Resized::Freed, Some(block)) => call.count_free(old, block),
    }
    let (address, size) = outcome.block();
    // A program may have used the old block past the size that it asked for, so scrub none of it.
    let initialised = if old == 0 { UNINITIALISED } else { size };
    // SAFETY: the caller vouches for the new block.
    let address = unsafe { call.after_allocation(stack, address, size, initialised) };
    call.thread.journal.set_moving(None);
    address
}
