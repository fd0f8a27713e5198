//! What unbury starts a thread for, in a process that is already running. Each returns one if it worked.

use super::others::Others;
use super::patch::Patches;
use super::start::{self, tracker};
use super::{mailbox, memory, threads};
use crate::call::Call;
use crate::thread::place;
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::Acquire;
use ledger::Handover;
use windows_sys::Win32::System::Memory::{MEMORY_MAPPED_VIEW_ADDRESS, UnmapViewOfFile};

/// How often a detach looks for a moment when no thread is in the agent's code.
const ATTEMPTS: usize = 100;
/// How long a thread waits to be told that it is the one to hold the others.
const HOLD_PATIENCE_NANOSECONDS: u64 = 2_000_000_000;

/// Begins tracking.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "system" fn unbury_attach(handover: &Handover) -> u32 {
    unbury_detach(0);
    start::track(*handover, true).is_some().into()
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
    if let Some(tracker) = tracker().get() {
        tracker.retire();
        give_up(tracker);
    }
    1
}

/// Holds the other threads still for a scan.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "system" fn unbury_hold(_: usize) -> u32 {
    let Some(call) = Call::enter() else { return 0 };
    let (header, start) = (call.tracker.header(), threads::now());
    // The recorder learns this thread's id only once it has started.
    let is_told = || header.mailbox.hold.load(Acquire) == threads::thread_id();
    mailbox::wait(header, || {
        is_told() || threads::now() - start > HOLD_PATIENCE_NANOSECONDS
    });
    mailbox::hold_if_asked(header);
    call.move_to(place::PROGRAM);
    1
}

/// Removes the hooks of a tracker that is not current, and frees it if no thread can still reach it.
pub fn give_up(tracker: &'static Tracker) {
    let code = start::own_image().map_or(0..usize::MAX, |image| image.span());
    for _ in 0..ATTEMPTS {
        let Some(others) = Others::suspend() else {
            return;
        };
        Patches::latest().inspect(|patches| patches.remove(&others));
        // Outside its own code, the agent holds on to a tracker only while it is marked as inside.
        let is_elsewhere = |address: usize| !code.contains(&address);
        if others
            .all()
            .iter()
            .filter_map(|thread| thread.address())
            .all(is_elsewhere)
            && tracker.threads.are_outside(tracker.pid)
        {
            // SAFETY: that was just shown, and the threads are still suspended.
            return unsafe { free(tracker, &others) };
        }
        drop(others);
        threads::pause();
    }
}

/// # Safety
/// No thread may have a reference into the tracker, other than in its thread-local word.
unsafe fn free(tracker: &'static Tracker, others: &Others) {
    mailbox::connect(&Handover::default());
    let ledger = tracker.shared.mapping();
    // The tracker itself is in the lasting ones, so they go last.
    let regions = tracker
        .arena
        .tables
        .regions()
        .chain(tracker.arena.lasting.regions());
    let is_the_trackers = |value: usize| {
        tracker
            .arena
            .lasting
            .regions()
            .any(|region| region.contains(&value))
    };
    // SAFETY: with those words cleared, the caller vouches that nothing leads to this memory.
    unsafe {
        others
            .words(threads::claim_word())
            .filter(|word| is_the_trackers(**word))
            .for_each(|word| *word = 0);
        UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS {
            Value: ledger.start as _,
        });
        regions.for_each(|region| memory::free(region.start));
    }
}
