//! The hook on C++'s `operator new`, which may throw.
//!
//! The hook on `malloc` would see most of these blocks too, but this one measured faster.
//!
//! No exception may cross a Rust frame. So the hook has two halves, and the entry stub calls the
//! real function between them.

use crate::hooks::allocation::{self, UNINITIALISED};
use crate::lifecycle::make_room;
use crate::tracking::{Call, fast_path, unsampled};
use crate::unwind::{Caller, MemoEntry, Stack};

/// What [`before`] hands to [`after`], in two registers. If both are zero, the call is unseen.
#[repr(C)]
pub struct Ticket {
    /// For a call on the fast path.
    entry: Option<MemoEntry>,
    /// For any other: a [`Stack`], or [`UNSAMPLED`].
    stack: usize,
}

const UNSAMPLED: usize = usize::MAX;

pub extern "C" fn before(caller: Caller, size: usize) -> Ticket {
    if let Some(unsampled) = unsampled::allocation(size) {
        unsampled.enter_allocator();
        return Ticket {
            entry: None,
            stack: UNSAMPLED,
        };
    }
    match fast_path::before_allocation(caller, size) {
        Some((_, entry)) => Ticket {
            entry: Some(entry),
            stack: 0,
        },
        None => before_slowly(caller, size),
    }
}

#[inline(never)]
extern "C" fn before_slowly(caller: Caller, size: usize) -> Ticket {
    make_room(size..=size);
    let stack = allocation::enter().map_or(0, |call| call.before_allocation(caller).0 as usize);
    Ticket { entry: None, stack }
}

/// # Safety
/// `address` must be what the real function has returned for this `size` and `ticket`.
pub unsafe extern "C" fn after(address: usize, size: usize, ticket: Ticket) -> usize {
    match (ticket.entry, Call::resume()) {
        // SAFETY: the caller vouches for the block.
        (Some(entry), Some(call)) => unsafe {
            allocation::after_remembered(call, entry, address, size)
        },
        (None, Some(call)) if ticket.stack == UNSAMPLED => {
            call.leave();
            address
        }
        // SAFETY: as above.
        _ => unsafe { after_slowly(address, size, ticket.stack) },
    }
}

/// # Safety
/// As for [`after`].
#[inline(never)]
unsafe extern "C" fn after_slowly(address: usize, size: usize, stack: usize) -> usize {
    let Some(call) = Call::resume() else {
        return address;
    };
    // SAFETY: the caller vouches for the block.
    unsafe { call.after_allocation(Stack(stack as u32), address, size, UNINITIALISED) }
}

/// The personality routine of the entries whose functions may throw. It catches nothing, and only
/// leaves the agent as the exception passes.
pub extern "C" fn threw(_version: i32, actions: i32) -> i32 {
    const CLEANUP_PHASE: i32 = 2;
    const CONTINUE_UNWIND: i32 = 8;
    if let Some(call) = Call::resume()
        && actions & CLEANUP_PHASE != 0
    {
        // A call that was not sampled does not keep a retired tracker's ledger mapped.
        call.tracker.visit(|| call.thread.journal.set_moving(None));
        call.leave();
    }
    CONTINUE_UNWIND
}
