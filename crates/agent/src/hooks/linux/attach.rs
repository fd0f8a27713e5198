//! Starts and stops tracking in a process that is already running.
//!
//! unbury makes one of the program's threads call these, at a point where it holds none of the C
//! library's locks, while the others run on.

use super::{install, jumps, sanitizer, start};
use crate::lifecycle::linux::stop::end_tracking;
use crate::lifecycle::linux::{ledger_file, signals};
use crate::os::linux::arch::syscall;
use crate::os::linux::{loader, procfs, threads};
use crate::tracking::current;
use core::sync::atomic::Ordering::Relaxed;

/// Begins tracking into the ledger that is open as `file`, and closes that.
///
/// # Safety
/// The recorder must have made the ledger for this process, and opened it for this call alone.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn unbury_attach(file: i32) {
    stop();
    loader::forget_agents_path();
    // Any thread may have turned the processor's clock off by now, and nothing shows that.
    threads::use_kernel_clock();
    let reserved = ledger_file::reserve(file as isize);
    // SAFETY: the caller vouches for the descriptor.
    unsafe { syscall(libc::SYS_close, [file as usize]) };
    let Some(ledger) = reserved.and_then(|reserved| reserved.claim()) else {
        return;
    };
    if ledger.header().mailbox.forbids_loading.load(Relaxed) != 0 {
        procfs::IS_FORBIDDEN.store(true, Relaxed);
    }
    // SAFETY: the caller vouches for the ledger.
    unsafe { start::track(ledger, true) };
    sanitizer::fetch_suppressions();
}

/// Restores the program's bindings and gives the memory back. The library stays loaded, because
/// the program may have copied a hook's address.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn unbury_detach() {
    // The thread was stopped in `operator new`, inside a hook. unbury will try another moment.
    if !current::is_in_hook() {
        stop();
    }
}

fn stop() {
    // In the other order, the last stacks and frees would be seen through half of the hooks.
    if let Some(tracker) = current::tracker() {
        end_tracking(tracker);
    }
    // A child that is not tracked has its parent's handlers.
    signals::spare(signals::ALL);
    install::uninstall();
    jumps::uninstall();
}
