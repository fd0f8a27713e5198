//! What is special to a 32-bit process: it has few addresses to spare, and a jump reaches them all.

use crate::os::windows::{heap, memory};
use core::sync::atomic::Ordering::Relaxed;
use ledger::Header;
use ledger::samples::FIRST_INTERVAL;

/// Only so much of the section is mapped. It holds about a million and a half frames.
pub const LEDGER_LEN: usize = 32 << 20;

/// Unless the user says otherwise, the agent takes at most this part of the address space.
const SHARE: u64 = 8;
/// The third word of a segment heap.
const SEGMENT_HEAP: u32 = 0xddee_ddee;

/// Fills in what the user left open, to suit the process.
pub fn adapt(header: &Header) {
    let has_upper_half = memory::query(1 << 31).is_some();
    let address_space: u64 = if has_upper_half { 4 << 30 } else { 2 << 30 };
    let _ = header
        .max_memory
        .compare_exchange(0, address_space / SHARE, Relaxed, Relaxed);
    // SAFETY: a heap's handle is the address of its header.
    let signature = unsafe { *(heap::process_heap() as *const u32).add(2) };
    // A segment heap puts blocks closer than the table's cells are. Samples may lie anywhere.
    if signature == SEGMENT_HEAP
        && header
            .interval
            .compare_exchange(0, FIRST_INTERVAL, Relaxed, Relaxed)
            .is_ok()
    {
        header.interval_adapts.store(1, Relaxed);
    }
}

/// A trampoline needs nothing besides its code: a jump reaches the hook, and exceptions need no
/// tables.
pub mod extras {
    use crate::cpu::trampoline::Trampoline;
    use crate::os::Image;

    /// Trampolines may be anywhere.
    pub const REACH: Option<usize> = None;

    pub struct Extras;

    impl Extras {
        pub fn fill(&mut self, _: Image, _: u32, _: &Trampoline, hook: usize) -> usize {
            hook
        }
    }

    /// # Safety
    /// It does nothing.
    pub unsafe fn register<'a>(
        _: usize,
        _: &mut [[u32; 3]],
        _: impl Iterator<Item = (usize, &'a Extras)>,
    ) -> bool {
        true
    }
}

/// An executable's own functions have many calling conventions, so none is hooked. The recorder
/// says so.
pub mod jumps {
    use crate::os::windows::others::Others;
    use ledger::Patch;

    /// # Safety
    /// It does nothing.
    pub unsafe fn prepare(_: &[Patch]) {}

    /// # Safety
    /// It does nothing.
    pub unsafe fn write(_: &[Patch], _: &Others) {}
}
