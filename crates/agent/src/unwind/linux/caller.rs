//! Where a stack begins.

use crate::os::Heap;

/// The registers at a hook's entry. Only an entry stub makes one, and passes it in two registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    return_slot: usize,
    frame_pointer: usize,
}

impl Caller {
    /// The address of the return address, which is just below the caller's stack pointer. On Arm
    /// the stub has put it there.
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
        Heap
    }
}
