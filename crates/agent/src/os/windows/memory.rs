//! Pages.

use super::threads::keeping_last_error;
use core::ops::Range;
use core::ptr::null;
use windows_sys::Win32::System::Memory::*;

pub const PAGE: usize = 4096;
/// Allocations start at multiples of this.
pub const GRANULE: usize = 1 << 16;

/// `VirtualAlloc`, anywhere if `range` starts at zero.
///
/// # Safety
/// With a `kind` that does not reserve, the pages must be the agent's, and with `MEM_RESET` their
/// contents must not be needed.
pub unsafe fn allocate(range: Range<usize>, kind: u32, protection: u32) -> Option<usize> {
    // SAFETY: reserving replaces no mapping, and the caller vouches for anything else.
    let start = keeping_last_error(|| unsafe {
        VirtualAlloc(range.start as *const _, range.len(), kind, protection)
    });
    (!start.is_null()).then_some(start as usize)
}

/// # Safety
/// `start` must come from [`allocate`], and nothing may use the allocation afterwards.
pub unsafe fn free(start: usize) {
    // SAFETY: the caller vouches for it.
    keeping_last_error(|| unsafe { VirtualFree(start as *mut _, 0, MEM_RELEASE) });
}

/// Only addresses: committed pages count against the system's limit even while untouched.
pub fn map(len: usize) -> Option<usize> {
    // SAFETY: it reserves.
    unsafe { allocate(0..len, MEM_RESERVE | super::arch::PLACEMENT, PAGE_READWRITE) }
}

/// # Safety
/// The pages must be the agent's.
pub unsafe fn commit(range: Range<usize>) -> bool {
    // SAFETY: the caller vouches for them.
    unsafe { allocate(range, MEM_COMMIT, PAGE_READWRITE) }.is_some()
}

pub use commit as extend;
pub use commit as prepare;

/// # Safety
/// The pages must be private, and zero must be a valid value for all that they hold.
pub unsafe fn discard(range: Range<usize>) {
    // Decommitting would make a thread that is still reading them fault.
    // SAFETY: the caller vouches for the pages.
    unsafe { allocate(range.clone(), MEM_RESET, PAGE_READWRITE) };
    // SAFETY: unlocking pages that are not locked only takes them out of the working set.
    keeping_last_error(|| unsafe { VirtualUnlock(range.start as *const _, range.len()) });
}

/// The run of like pages from the one that has `address`.
pub fn query(address: usize) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut info = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: the call only fills in the buffer, whose size it is told.
    let len = keeping_last_error(|| unsafe {
        VirtualQuery(
            null::<u8>().wrapping_add(address).cast(),
            &mut info,
            size_of_val(&info),
        )
    });
    (len != 0).then_some(info)
}

pub fn can_read(info: &MEMORY_BASIC_INFORMATION) -> bool {
    info.State == MEM_COMMIT && info.Protect & (PAGE_GUARD | PAGE_NOACCESS | PAGE_EXECUTE) == 0
}

#[allow(dead_code, reason = "only a walk without unwind tables asks")]
pub fn is_executable(address: usize) -> bool {
    let executable =
        PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
    query(address).is_some_and(|info| info.State == MEM_COMMIT && info.Protect & executable != 0)
}

/// How many bytes from `address` on are known to be readable.
pub fn readable_len(address: usize) -> usize {
    query(address).filter(can_read).map_or(0, |info| {
        info.BaseAddress as usize + info.RegionSize - address
    })
}

pub fn is_readable(address: usize) -> bool {
    readable_len(address) > 0
}

/// Writes to code or to constants.
///
/// # Safety
/// The process must be sound with these bytes there, and no other thread may be using them.
pub unsafe fn overwrite(address: usize, bytes: &[u8], is_code: bool) -> bool {
    use windows_sys::Win32::System::{
        Diagnostics::Debug::FlushInstructionCache, Threading::GetCurrentProcess,
    };
    let place = address as *mut u8;
    let mut before = 0;
    // Code stays executable, because the function that changes protection may be on the same page.
    let writable = if is_code {
        PAGE_EXECUTE_READWRITE
    } else {
        PAGE_READWRITE
    };
    // SAFETY: the caller vouches for the bytes, and the protection is put back.
    keeping_last_error(|| unsafe {
        let allowed = VirtualProtect(place.cast(), bytes.len(), writable, &mut before) != 0;
        if allowed {
            for (index, byte) in bytes.iter().enumerate() {
                place.add(index).write_volatile(*byte);
            }
            VirtualProtect(place.cast(), bytes.len(), before, &mut 0);
            FlushInstructionCache(GetCurrentProcess(), place.cast(), bytes.len());
        }
        allowed
    })
}

/// Windows has no call that is cheaper than the faults.
pub fn populate(_: Range<usize>) {}
