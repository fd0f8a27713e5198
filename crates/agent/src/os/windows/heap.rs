//! The process's heaps, and their blocks.

use super::threads::keeping_last_error;
use windows_sys::Win32::System::Memory::{GetProcessHeap, HeapSize, HeapWalk, PROCESS_HEAP_ENTRY};

/// No handle has bits from here up.
const ID_SHIFT: u32 = 48;
const ENTRY_BUSY: u16 = 4;

/// A heap's handle, with the id that the tracking has given it in the top bits.
#[derive(Clone, Copy)]
pub struct Heap(u64);

impl Heap {
    pub const MANY: bool = true;
    /// For a stack that names no heap, or a block that must not be measured.
    pub const NONE: Heap = Heap(0);

    pub fn new(handle: usize, id: u16) -> Heap {
        Heap(handle as u64 | u64::from(id) << ID_SHIFT)
    }

    /// For a call that needs no id.
    #[inline(always)]
    pub fn unnamed(handle: usize) -> Heap {
        Heap(handle as u64)
    }

    #[inline(always)]
    pub fn from_bits(bits: u64) -> Heap {
        Heap(bits)
    }

    pub fn to_bits(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn id(self) -> u16 {
        (self.0 >> ID_SHIFT) as u16
    }

    #[inline(always)]
    pub fn handle(self) -> usize {
        (self.0 & ((1 << ID_SHIFT) - 1)) as usize
    }

    /// The size of a block, or zero if that cannot be asked.
    ///
    /// # Safety
    /// `address` must be a live block of this heap, unless that is [`Heap::NONE`].
    pub unsafe fn size_of(self, address: usize) -> u64 {
        if self.handle() == 0 {
            return 0;
        }
        // SAFETY: the caller vouches for the block.
        let size = keeping_last_error(|| unsafe { HeapSize(self.handle() as _, 0, address as _) });
        if size == usize::MAX { 0 } else { size as u64 }
    }
}

pub fn process_heap() -> usize {
    // SAFETY: the call has no effect.
    unsafe { GetProcessHeap() as usize }
}

/// Passes on the address and the size of each of a heap's blocks.
///
/// # Safety
/// `handle` must be a heap that no other thread is changing.
pub unsafe fn walk(handle: usize, mut visit: impl FnMut(usize, usize)) {
    let mut entry = PROCESS_HEAP_ENTRY::default();
    keeping_last_error(|| {
        // SAFETY: the caller vouches for the heap, and the entry is the one that the last call
        // gave.
        while unsafe { HeapWalk(handle as _, &mut entry) } != 0 {
            if entry.wFlags & ENTRY_BUSY != 0 {
                visit(entry.lpData as usize, entry.cbData as usize);
            }
        }
    });
}
