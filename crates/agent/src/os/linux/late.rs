//! Starts and stops tracking in a process that is already running.
//!
//! unbury makes one of the program's threads call these, at a point where it holds none of the C
//! library's locks, while the others run on.

use super::arch::syscall;
use super::image::Image;
use super::{hooks, memory, start};
use crate::call::Call;
use crate::shared::Shared;
use crate::tracker::Tracker;

/// Begins tracking into the ledger that is open as `file`, and closes that.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn unbury_attach(file: i32) {
    stop();
    forget_path();
    let ledger = memory::reserve(file as isize);
    // SAFETY: unbury had the descriptor opened for this call alone.
    unsafe { syscall(libc::SYS_close, [file as usize]) };
    // SAFETY: the mapping is shared, and only `give_back` replaces it.
    if let Some(shared) = ledger.and_then(|ledger| unsafe { Shared::claim(ledger.start, ledger.len()) }) {
        start::track(shared, true);
        hooks::sanitizer::fetch_suppressions();
    }
}

/// Restores the program's bindings and gives the memory back. The library stays loaded, because
/// the program may have copied a hook's address.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn unbury_detach() {
    // The thread was stopped in `operator new`, inside a hook. unbury will try another moment.
    if !Call::is_under_way() {
        stop();
    }
}

fn stop() {
    if let Some(tracker) = start::tracker().get() {
        // In the other order, the last stacks and frees would be seen through half of the hooks.
        if tracker.retire() {
            give_back(tracker);
        }
        start::settle(None);
        hooks::uninstall();
    }
}

/// Leaves zeros in place of a retired tracker's memory, except for the tracker itself.
fn give_back(tracker: &Tracker) {
    for region in tracker.arena.regions() {
        // SAFETY: only `Modules::unload` may still be running, and it skips a zeroed module.
        unsafe { memory::discard(region.start + memory::PAGE..region.end) };
    }
    // Last, because a zeroed stamp would let a thread onto the hot path.
    let (ledger, used) = tracker.shared.close();
    // SAFETY: records accept zeros, and none was handed out past the used part.
    unsafe { memory::release(ledger, used) };
}

/// The library was loaded through a descriptor whose number the program will reuse, and a debugger
/// would open whatever that is by then.
pub fn forget_path() {
    if let Some(agent) = Image::at(unbury_attach as *const () as usize) {
        // SAFETY: the loader's copy of the path is longer than one byte, and stays a C string.
        unsafe { (agent.identity() as *mut u8).write_volatile(b'#') };
    }
}
