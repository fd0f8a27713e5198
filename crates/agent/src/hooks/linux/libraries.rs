//! Tells the recorder of libraries as the loader maps them, and hooks the allocators that it finds
//! in them.
//!
//! Nothing wraps glibc's `dlopen`, which searches from its caller's library. But the loader
//! allocates after it has mapped a library and before it runs any of it, in every namespace. So the
//! hooks go in before the first block, and the recorder opens the file before the program can
//! delete it.

use super::jumps;
use crate::hooks::sites;
use crate::lifecycle::linux::signals;
use crate::mailbox::linux as mailbox;
use crate::os::linux::heap::USABLE_SIZE;
use crate::os::linux::{c_library, image, loader};
use crate::tracking::linux::own_tracker;
use crate::tracking::{Tracker, current};
use crate::unwind::Caller;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};
use ledger::{Patch, Request, Span};

/// The loader's count of changes when the recorder was last told.
static CHANGES: AtomicU64 = AtomicU64::new(0);
/// Set once a library may have run before the recorder was told of it.
static HAS_MISSED: AtomicBool = AtomicBool::new(false);

/// Call it when tracking has begun. After an attach, the recorder has listed the allocators
/// already.
pub fn begin(tracker: &Tracker, is_late: bool) {
    let changes = image::changes();
    if is_late {
        hook(tracker, true, |_| false);
    } else {
        // This is the only thread.
        ask(tracker, |_| false);
    }
    CHANGES.store(changes, Release);
}

/// Call it in a hook that the loader may call.
#[inline(always)]
pub fn notice(caller: Caller) {
    if loader::is_in_loader(caller.return_address()) {
        from_loader();
    }
}

#[cold]
#[inline(never)]
pub fn from_loader() {
    if c_library::may_be_loading() {
        catch_up(|function| image::is_relocated(function).unwrap_or(HAS_MISSED.load(Relaxed)));
    }
}

/// Call it after a load that gave no earlier sign.
pub fn after_loading() {
    catch_up(|_| true);
}

fn catch_up(may_be_running: impl Fn(usize) -> bool) {
    let Some(tracker) = own_tracker().filter(|_| !current::is_in_hook()) else {
        return;
    };
    let changes = image::changes();
    if changes != CHANGES.load(Acquire) {
        ask(tracker, may_be_running);
        // Only now, so that the thread which is loading waits too if another got here first.
        CHANGES.store(changes, Release);
    }
}

fn ask(tracker: &Tracker, may_be_running: impl Fn(usize) -> bool) {
    let header = tracker.header();
    let prepare = || header.library_patches[0].role.store(0, Relaxed);
    let read = || tracker.visit(|| hook(tracker, false, may_be_running));
    if mailbox::ask(header, Request::Libraries, prepare, read).is_none() {
        HAS_MISSED.store(true, Relaxed);
    }
    signals::spare(header.uncaught.load(Relaxed));
}

/// Hooks the allocators that the recorder has listed, and tells it how that went.
fn hook(tracker: &Tracker, others_run: bool, may_be_running: impl Fn(usize) -> bool) {
    let patches = Patch::used(&tracker.header().library_patches);
    let layout = &tracker.header().layout;
    let is_second_allocator = |patch: &Patch| patch.library.get() != layout.allocator.get();
    if patches.iter().any(is_second_allocator) {
        tracker.blocks.pack();
        // One allocator cannot measure another's blocks.
        USABLE_SIZE.store(0, Relaxed);
    }
    // SAFETY: the recorder has found the functions in this process's libraries, by their names.
    unsafe { jumps::install(patches, layout, others_run, may_be_running) };
    // An allocator is hooked whole or not at all, so its first function tells.
    for first in sites::groups(patches).filter_map(<[Patch]>::first) {
        let library = first.library.get();
        if first.jump.load(Relaxed) == 0 {
            layout.unhooked.store(library.start, Relaxed);
            continue;
        }
        let is_free_or_same = |slot: &&Span| slot.get().is_empty() || slot.get() == library;
        if let Some(slot) = layout.hooked.iter().find(is_free_or_same) {
            slot.set(library);
        }
    }
}
