//! Tells the recorder of libraries as the loader maps them, and hooks the allocators that it finds in them.
//!
//! Nothing wraps glibc's `dlopen`, which searches from its caller's library. But the loader allocates
//! after it has mapped a library and before it runs any of it, in every namespace. So the hooks go in
//! before the first block, and the recorder opens the file before the program can delete it.

use super::hooks::built_in;
use super::start::{self, LOADER};
use super::{c_library, image, mailbox, real, signals};
use crate::built_in::groups;
use crate::call::Call;
use crate::cpu::Caller;
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};
use ledger::{Patch, Request};

/// The loader's count of changes when the recorder was last told.
static CHANGES: AtomicU64 = AtomicU64::new(0);
/// Set once a library may have run before the recorder was told of it.
static HAS_MISSED: AtomicBool = AtomicBool::new(false);

/// Call it when tracking has begun. After an attach, the recorder has listed the allocators already.
pub fn begin(tracker: &Tracker, late: bool) {
    let changes = image::changes();
    if late {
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
    if LOADER.get().contains(&(caller.return_address() as u64)) {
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
    let Some(tracker) = start::own_tracker().filter(|_| !Call::is_under_way()) else {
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
fn hook(tracker: &Tracker, running: bool, may_be_running: impl Fn(usize) -> bool) {
    let (patches, layout) = (
        Patch::used(&tracker.header().library_patches),
        &tracker.header().layout,
    );
    if patches
        .iter()
        .any(|patch| patch.library.get() != layout.allocator.get())
    {
        tracker.table.pack();
        // One allocator cannot measure another's blocks.
        real::USABLE_SIZE.store(0, Relaxed);
    }
    built_in::install(patches, layout, running, may_be_running);
    for first in groups(patches).filter_map(<[Patch]>::first) {
        let library = first.library.get();
        if first.jump.load(Relaxed) == 0 {
            layout.unhooked.store(library.start, Relaxed);
        } else if let Some(slot) = layout
            .hooked
            .iter()
            .find(|slot| slot.get().is_empty() || slot.get() == library)
        {
            slot.set(library);
        }
    }
}
