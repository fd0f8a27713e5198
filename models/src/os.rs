//! A system whose pages last for one execution of a model.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::ops::Range;

pub const PAGE: usize = 4096;
/// The id of a thread that has ended.
pub const ENDED: u32 = 1;

std::thread_local!(static MAPPED: RefCell<Vec<(*mut u8, Layout)>> = RefCell::default());
loom::thread_local!(pub static THREAD: Cell<u32> = Cell::new(ENDED));

pub fn map(len: usize) -> Option<usize> {
    // The allocator takes a block this large straight from the system, and so need not zero it.
    let layout = Layout::array::<u8>(len.max(64 << 20) + PAGE).ok()?;
    // SAFETY: the size is not zero.
    let start = unsafe { System.alloc_zeroed(layout) };
    MAPPED.with_borrow_mut(|mapped| mapped.push((start, layout)));
    Some((start as usize).next_multiple_of(PAGE))
}

/// # Safety
/// Nothing that was mapped may be used again.
pub unsafe fn unmap_all() {
    for (start, layout) in MAPPED.take() {
        // SAFETY: each block came from `map`, and is freed once.
        unsafe { System.dealloc(start, layout) };
    }
}

/// # Safety
/// It does nothing.
pub unsafe fn prepare(_: Range<usize>) -> bool {
    true
}

pub use prepare as commit;
pub use prepare as extend;

pub fn pause() {
    loom::thread::yield_now();
}

/// Leaves the pages as they were, which the contract allows.
///
/// # Safety
/// It does nothing.
pub unsafe fn discard(_: Range<usize>) {}

pub fn process_id() -> u32 {
    1
}

pub fn thread_id() -> u32 {
    THREAD.with(Cell::get)
}

pub fn thread_has_ended(_process: u32, thread: u32) -> bool {
    thread == ENDED
}
