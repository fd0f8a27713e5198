//! Where a stack begins.

use crate::os::Heap;

/// The registers at a hook's entry, and the heap that it was called for.
#[derive(Clone, Copy)]
pub struct Caller {
    return_slot: usize,
    frame_pointer: usize,
    heap: Heap,
}

impl Caller {
    /// # Safety
    /// The registers must be those that an entry stub has passed, and the result must not be used
    /// once that has returned.
    #[inline(always)]
    pub unsafe fn new(return_slot: usize, frame_pointer: usize, heap: Heap) -> Self {
        Caller {
            return_slot,
            frame_pointer,
            heap,
        }
    }

    /// The address of the return address.
    #[inline(always)]
    pub fn return_slot(self) -> usize {
        self.return_slot
    }

    #[inline(always)]
    pub fn frame_pointer(self) -> usize {
        self.frame_pointer
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: the hook has not returned yet, so its return address is still in its slot.
        unsafe { *(self.return_slot as *const usize) }
    }

    #[inline(always)]
    pub fn heap(self) -> Heap {
        self.heap
    }

    /// An argument after the fourth, counted from zero.
    ///
    /// # Safety
    /// The hooked function must have that argument.
    pub unsafe fn argument(self, index: usize) -> usize {
        // SAFETY: every argument has a word above the return address.
        unsafe { *(self.return_slot as *const usize).add(1 + index) }
    }

    /// How many bytes of arguments the hooked function pops.
    #[cfg(target_arch = "x86")]
    pub fn popped(self) -> usize {
        // SAFETY: the entry has not returned yet, and keeps the number there.
        unsafe { *(self.return_slot as *const usize).sub(2) }
    }
}
