//! Gives a tracker's memory back.

use crate::mailbox::windows::connect;
use crate::os::windows::others::Others;
use crate::os::windows::{image, memory, threads};
use crate::tracking::Tracker;
use ledger::Handover;
use windows_sys::Win32::System::Memory::{MEMORY_MAPPED_VIEW_ADDRESS, UnmapViewOfFile};

/// How often it looks for a moment when no thread is in the agent's code.
const ATTEMPTS: usize = 100;

/// Frees a tracker that is not current, if no thread can still reach it. `unhook` runs first, while
/// the other threads are suspended.
pub fn give_up(tracker: &'static Tracker, unhook: impl Fn(&Others)) {
    let code = image::own().map_or(0..usize::MAX, |image| image.span());
    for _ in 0..ATTEMPTS {
        let Some(others) = Others::suspend() else {
            return;
        };
        unhook(&others);
        // Outside its own code, the agent holds on to a tracker only while it is marked as inside.
        let is_any_in_code = others
            .all()
            .iter()
            .filter_map(|thread| thread.address())
            .any(|address| code.contains(&address));
        if !is_any_in_code && tracker.threads.are_outside(tracker.pid) {
            // SAFETY: that was just shown, and the threads are still suspended.
            return unsafe { free(tracker, &others) };
        }
        // The threads must run during the pause.
        drop(others);
        threads::pause();
    }
}

/// # Safety
/// No thread may have a reference into the tracker, other than in its thread-local word.
unsafe fn free(tracker: &'static Tracker, others: &Others) {
    // This closes the recorder's handles.
    connect(&Handover::default());
    let arena = tracker.arena();
    let is_the_trackers = |value: usize| {
        arena
            .lasting
            .regions()
            .any(|region| region.contains(&value))
    };
    for word in others.words(threads::claim_word()) {
        // SAFETY: the word is the agent's, and its thread is suspended or is this one.
        unsafe {
            if is_the_trackers(*word) {
                *word = 0;
            }
        }
    }
    let view = MEMORY_MAPPED_VIEW_ADDRESS {
        Value: tracker.storage.ledger.mapping().start as _,
    };
    // SAFETY: with those words cleared, the caller vouches that nothing leads to this memory.
    unsafe { UnmapViewOfFile(view) };
    // The tracker itself is in the lasting ones, so they go last.
    for region in arena.tables.regions().chain(arena.lasting.regions()) {
        // SAFETY: as above.
        unsafe { memory::free(region.start) };
    }
}
