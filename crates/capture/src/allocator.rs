//! Makes running out of memory a message, where Rust would abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::TryReserveError;

thread_local! {
    /// Whether this thread's caller can do without the memory. It has no destructor, so it never allocates.
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// The system's allocator, and what to do when that has no more.
pub struct Allocator {
    give_up: fn() -> !,
}

impl Allocator {
    /// `give_up` ends the process. It must not allocate or panic.
    pub const fn new(give_up: fn() -> !) -> Self {
        Allocator { give_up }
    }

    fn checked(&self, block: *mut u8) -> *mut u8 {
        // The flag stays set, so that an allocation on the way out cannot come here again.
        if block.is_null() && !MAY_FAIL.replace(true) {
            (self.give_up)();
        }
        block
    }
}

// SAFETY: every call goes to the system's allocator as it is, and its result comes back unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        self.checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        self.checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the block is the system's.
        self.checked(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the block is the system's.
        unsafe { System.dealloc(block, layout) }
    }
}

/// [`Vec::try_reserve_exact`], which under an [`Allocator`] would end the process before it could fail.
pub fn try_reserve_exact<T>(table: &mut Vec<T>, additional: usize) -> Result<(), TryReserveError> {
    let before = MAY_FAIL.replace(true);
    let reserved = table.try_reserve_exact(additional);
    MAY_FAIL.set(before);
    reserved
}

#[cfg(test)]
mod tests {
    #[global_allocator]
    static ALLOCATOR: super::Allocator = super::Allocator::new(std::process::abort);

    #[test]
    fn a_reservation_can_still_fail() {
        let mut table = Vec::<u8>::new();
        assert!(super::try_reserve_exact(&mut table, isize::MAX as usize).is_err());
        assert!(super::try_reserve_exact(&mut table, 100).is_ok() && table.capacity() == 100);
    }
}
