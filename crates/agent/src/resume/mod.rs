//! Finishes a system call that a stop cut short. [`ledger::interrupted`] says how a thread gets
//! here.
//!
//! This needs no tracker and no recorder, so it goes on after a detach. It has little
//! stack, so it keeps its frames small, and calls nothing in the C library.
//!
//! Signals are blocked, except inside a wait. So a handler ends the call just as it would have.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod descriptor;
mod stream;
mod timed;
mod transfer;
mod wait;

use ledger::interrupted::{Interrupted, Kind, Resumption, Rooms};

#[cfg_attr(feature = "standalone", unsafe(export_name = "unbury_resumption"))]
static RESUMPTION: Resumption<unsafe extern "C" fn()> = Resumption {
    entry: arch::entry,
    after_wait: arch::after_wait,
    after_stop: arch::after_stop,
    way_back: arch::way_back,
};

#[cfg_attr(feature = "standalone", unsafe(export_name = "unbury_rooms"))]
// SAFETY: they are made of integers.
static ROOMS: Rooms = unsafe { core::mem::zeroed() };

/// Returns the result that the call would have had.
///
/// # Safety
/// The calling thread must have made this call, and not yet have seen its result.
pub unsafe extern "C" fn finish(call: &Interrupted) -> i64 {
    // SAFETY: the caller vouches for the call.
    let call = unsafe { wait::Unfinished::new(call) };
    // SAFETY: each function gets a call of its own kind.
    unsafe {
        match Kind::of(call.number) {
            Some(Kind::Transfer {
                is_sending, buffer, ..
            }) => transfer::finish(call, is_sending, buffer),
            Some(Kind::Copy { from, to, len }) => transfer::finish_copy(call, from, to, len),
            Some(Kind::Random) => transfer::finish_random(call),
            Some(Kind::Connection { is_sending }) => transfer::finish_connection(call, is_sending),
            Some(Kind::Milliseconds { timeout, mask }) => {
                timed::finish_milliseconds(call, timeout, mask)
            }
            Some(Kind::Timespec { timeout, mask }) => timed::finish_timespec(call, timeout, mask),
            Some(Kind::Masked { mask, is_indirect }) => {
                timed::finish_masked(call, mask, is_indirect)
            }
            Some(Kind::Events) => timed::finish_events(call),
            Some(Kind::Ring) => timed::finish_ring(call),
            // This is `restart_syscall`, made here so that the program keeps its registers.
            None => call.repeat().result,
        }
    }
}
