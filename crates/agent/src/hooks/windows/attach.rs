//! What unbury starts a thread for, in a process that is already running. Each returns one if it
//! worked.

use super::{start, table};
use crate::lifecycle::windows::release::give_up;
use crate::mailbox::windows as mailbox;
use crate::os;
use crate::tracking::{Call, current};
use core::sync::atomic::Ordering::Acquire;
use ledger::Handover;

/// How long a thread waits to be told that it is the one to hold the others.
const HOLD_PATIENCE_NANOSECONDS: u64 = 2_000_000_000;

/// Begins tracking.
///
/// # Safety
/// The recorder must have made the handover for this process.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "system" fn unbury_attach(handover: &Handover) -> u32 {
    unbury_detach(0);
    // SAFETY: the caller vouches for it.
    unsafe { start::track(*handover, true) }.is_some().into()
}

/// Goes on with another recorder, which has the same ledger.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "system" fn unbury_reconnect(handover: &Handover) -> u32 {
    mailbox::connect(handover);
    1
}

/// Restores ntdll's functions and gives the memory back. The library stays loaded, because a thread
/// may be on its way back through a hook.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "system" fn unbury_detach(_: usize) -> u32 {
    if let Some(tracker) = current::tracker() {
        tracker.retire();
        give_up(tracker, table::unhook);
    }
    1
}

/// Holds the other threads still for a scan.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "system" fn unbury_hold(_: usize) -> u32 {
    let Some(call) = Call::enter() else { return 0 };
    let header = call.tracker.header();
    let start = os::now();
    // The recorder learns this thread's id only once it has started.
    let is_told = || header.mailbox.hold.load(Acquire) == os::thread_id();
    mailbox::wait(header, || {
        is_told() || os::now() - start > HOLD_PATIENCE_NANOSECONDS
    });
    mailbox::hold_if_asked(header);
    call.leave();
    1
}
