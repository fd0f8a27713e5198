//! Where the current tracker is on Linux, so that no child goes on with its parent's.

use super::tracker::Tracker;
use crate::memory::Slot;
use crate::os::linux::{arch, functions, threads};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// Keeps the slot out of the cache set that the starts of all pages share.
const GAP_LEN: usize = 1984;

/// A page of its own, which the kernel zeroes in a child. That stops tracking even after a raw
/// `clone`, which runs no handlers.
#[repr(C)]
struct Current {
    _page: arch::PageAligned,
    _gap: [u8; GAP_LEN],
    slot: Slot<Tracker>,
    /// Set once it is decided whether this process is tracked.
    is_settled: AtomicBool,
}

static CURRENT: Current = Current {
    _page: arch::PageAligned,
    _gap: [0; GAP_LEN],
    slot: Slot::empty(),
    is_settled: AtomicBool::new(false),
};
/// The same tracker, which a child can still read.
static INHERITED: Slot<Tracker> = Slot::empty();

#[inline(always)]
pub(super) fn tracker_slot() -> &'static Slot<Tracker> {
    &CURRENT.slot
}

/// The tracker, unless this is a `vfork` child that is borrowing its parent's memory.
pub fn own_tracker() -> Option<&'static Tracker> {
    tracker_slot()
        .get()
        .filter(|tracker| tracker.pid == threads::process_id())
}

/// Decides that this process has the tracker `new`, or none.
pub fn settle(new: Option<&'static Tracker>) {
    INHERITED.set(new);
    CURRENT.is_settled.store(true, Relaxed);
    tracker_slot().set(new);
}

/// False before the agent has started, and in a child that has not decided for itself yet.
pub fn is_settled() -> bool {
    CURRENT.is_settled.load(Relaxed)
}

/// In such a child, the tracker of its parent.
pub fn parents_tracker() -> Option<&'static Tracker> {
    INHERITED
        .get()
        .filter(|parent| parent.pid != threads::process_id())
}

/// Has the kernel empty the slot in every child.
pub fn wipe_on_fork() {
    let page = &raw const CURRENT as usize;
    let advice = libc::MADV_WIPEONFORK as usize;
    // SAFETY: the page holds only the slot, and an empty slot is valid.
    unsafe { arch::syscall(libc::SYS_madvise, [page, arch::page_size(), advice]) };
}

/// Tells the recorder which module has the allocator.
pub fn name_allocator(tracker: &Tracker) {
    let malloc = functions::MALLOC.load(Relaxed);
    let module = tracker.unwinder.modules().at(&tracker.storage, malloc);
    let id = module.map_or(0, |module| module.id.into());
    tracker.header().layout.allocator_module.store(id, Relaxed);
}
