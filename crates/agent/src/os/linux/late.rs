//! Starts and stops tracking in a process that is already running.
//!
//! unbury makes one of the program's threads call these, at a point where it holds none of the C
//! library's locks, while the others run on.

use super::arch::{page_size, syscall};
use super::image::Image;
use super::{hooks, memory, procfs, signals, start, threads};
use crate::call::Call;
use crate::shared::Shared;
use crate::tracker::Tracker;
use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Header;

/// Begins tracking into the ledger that is open as `file`, and closes that.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn unbury_attach(file: i32) {
    stop();
    forget_path();
    // Any thread may have turned the processor's clock off by now, and nothing shows that.
    threads::use_kernel_clock();
    let ledger = memory::reserve(file as isize);
    // SAFETY: unbury had the descriptor opened for this call alone.
    unsafe { syscall(libc::SYS_close, [file as usize]) };
    // SAFETY: the mapping is shared, and only `release_ledger` replaces it.
    if let Some(shared) =
        ledger.and_then(|ledger| unsafe { Shared::claim(ledger.start, ledger.len()) })
    {
        if shared.header().mailbox.forbids_loading.load(Relaxed) != 0 {
            procfs::IS_FORBIDDEN.store(true, Relaxed);
        }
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
    // In the other order, the last stacks and frees would be seen through half of the hooks.
    start::tracker().get().into_iter().for_each(end_tracking);
    // A child that is not tracked has its parent's handlers.
    signals::spare(u64::MAX);
    hooks::uninstall();
    hooks::built_in::uninstall();
}

/// Retires a tracker and gives its memory back. The hooks then pass every call through.
pub fn end_tracking(tracker: &Tracker) {
    signals::spare(u64::MAX);
    if tracker.retire() {
        // SAFETY: no thread is inside the agent, and none can enter it. Zero is valid for all that is
        // lasting, except the tracker in a first page.
        unsafe {
            tracker
                .arena
                .tables
                .regions()
                .for_each(|region| memory::unmap(region));
            for region in tracker.arena.lasting.regions() {
                memory::discard(region.start + memory::PAGE..region.end);
            }
            release_ledger(tracker);
        }
    }
    start::settle(None);
}

/// Unmaps a tracker's ledger. A thread may be about to read the start of its header, so a private
/// one takes the place of that.
///
/// # Safety
/// No thread may use the ledger's rings or records again.
pub unsafe fn release_ledger(tracker: &Tracker) {
    tracker.shared.close();
    let mapping = tracker.shared.mapping();
    let kept = offset_of!(Header, events).next_multiple_of(page_size());
    // SAFETY: the caller vouches for it.
    unsafe { memory::unmap(mapping.start + kept..mapping.end) };
    let Some(stand_in) = memory::map(kept) else {
        return;
    };
    let field = |offset: usize| stand_in + offset;
    // SAFETY: these fields are within the new pages, and a header accepts zeros for the others.
    unsafe {
        // No thread has this stamp, so none gets onto the hot path.
        (field(offset_of!(Header, clock)) as *mut u64).write(u64::MAX);
        (field(offset_of!(Header, abandoned)) as *mut u32).write(1);
        memory::move_over(stand_in..stand_in + kept, mapping.start);
    }
}

/// The library was loaded through a descriptor whose number the program will reuse, and a debugger
/// would open whatever that is by then.
pub fn forget_path() {
    if let Some(agent) = Image::at(unbury_attach as *const () as usize) {
        // SAFETY: the loader's copy of the path is longer than one byte, and stays a C string.
        unsafe { (agent.identity() as *mut u8).write_volatile(b'#') };
    }
}
