//! The heap, of which an allocator on Linux has only one.

use super::functions;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The allocator's `malloc_usable_size`, after a late attach.
pub static USABLE_SIZE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub struct Heap;

impl Heap {
    pub const MANY: bool = false;

    #[inline(always)]
    pub fn id(self) -> u16 {
        0
    }

    /// The size of a block, or zero if that cannot be asked.
    ///
    /// # Safety
    /// `address` must be a live block.
    pub unsafe fn size_of(self, address: usize) -> u64 {
        match USABLE_SIZE.load(Relaxed) {
            0 => 0,
            // SAFETY: the caller vouches for the block.
            function => unsafe { functions::call(function, [address]) as u64 },
        }
    }
}
