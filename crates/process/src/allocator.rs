//! Makes running out of memory a message, where Rust would abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::TryReserveError;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The size of the block that a caller is asking for and can do without, or zero. A flag for each
/// thread would itself need memory on Windows.
static OPTIONAL_SIZE: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, and what to do when that has no more.
pub struct Allocator {
    give_up: fn() -> !,
}

impl Allocator {
    /// `give_up` ends the process. It must not allocate or panic.
    pub const fn new(give_up: fn() -> !) -> Self {
        Allocator { give_up }
    }

    fn checked(&self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() && size != OPTIONAL_SIZE.load(Relaxed) {
            (self.give_up)();
        }
        block
    }
}

// SAFETY: every call goes to the system's allocator as it is, and its result comes back unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        self.checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        self.checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the block is the system's.
        self.checked(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the block is the system's.
        unsafe { System.dealloc(block, layout) }
    }
}

/// [`Vec::try_reserve_exact`], which under an [`Allocator`] would end the process before it could
/// fail.
pub fn try_reserve_exact<T>(table: &mut Vec<T>, additional: usize) -> Result<(), TryReserveError> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let capacity = table.len().saturating_add(additional);
    OPTIONAL_SIZE.store(capacity.saturating_mul(size_of::<T>()), Relaxed);
    let reserved = table.try_reserve_exact(additional);
    OPTIONAL_SIZE.store(0, Relaxed);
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
