//! Pages, through raw system calls.

use super::arch::{page_size, syscall};

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use libc::*;

/// The smallest page that a kernel may use.
pub const PAGE: usize = 4096;

/// The size of the kernel's set of signals.
const SIGNAL_SET_LEN: usize = 8;
const READ_WRITE: usize = (PROT_READ | PROT_WRITE) as usize;

/// Set once the program may have asked for all new mappings to be locked.
pub static UNDOES_LOCKS: AtomicBool = AtomicBool::new(false);

/// Maps pages that no core dump has, at `hint` if there is room. `flags` must not have `MAP_FIXED`.
fn map_with(
    hint: usize,
    len: usize,
    protection: usize,
    flags: c_int,
    file: isize,
) -> Option<usize> {
    let flags = (flags | MAP_NORESERVE) as usize;
    let arguments = [hint, len, protection, flags, file as usize, 0];
    // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
    let start = usize::try_from(unsafe { syscall(SYS_mmap, arguments) }).ok()?;
    // SAFETY: these two pieces of advice change no contents.
    unsafe {
        syscall(SYS_madvise, [start, len, MADV_DONTDUMP as usize]);
        // The tables are sparse, so a huge page would hold mostly nothing.
        syscall(SYS_madvise, [start, len, MADV_NOHUGEPAGE as usize]);
    }
    Some(start)
}

/// Maps the start of an open file, without access, at `hint` if there is room.
pub fn map_shared(hint: usize, len: usize, file: isize) -> Option<usize> {
    map_with(hint, len, 0, MAP_SHARED, file)
}

pub fn map(len: usize) -> Option<usize> {
    if !UNDOES_LOCKS.load(Relaxed) {
        return map_with(0, len, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
    // The kernel fills a locked mapping as soon as it is accessible.
    let start = map_with(0, len, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1)?;
    unlock(start..start + len);
    // SAFETY: the pages were just mapped.
    unsafe { commit(start..start + len) }.then_some(start)
}

pub fn unlock(range: Range<usize>) {
    // SAFETY: the call changes no contents.
    unsafe { syscall(SYS_munlock, [range.start, range.len()]) };
}

/// # Safety
/// Nothing may use these pages again.
pub unsafe fn unmap(range: Range<usize>) {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(SYS_munmap, [range.start, range.len()]) };
}

/// Puts the pages of `range` in the place of those at `target`, in one step.
///
/// # Safety
/// Both must be the agent's, and whatever uses the target must be sound with the new contents.
pub unsafe fn move_over(range: Range<usize>, target: usize) {
    let flags = (MREMAP_MAYMOVE | MREMAP_FIXED) as usize;
    // SAFETY: the caller vouches for it.
    unsafe {
        syscall(
            SYS_mremap,
            [range.start, range.len(), range.len(), flags, target],
        )
    };
}

/// Whether the process's limits would let it map `len` bytes more, if need be `as_data`.
pub fn has_room(len: usize, as_data: bool) -> bool {
    let protection = if as_data && !UNDOES_LOCKS.load(Relaxed) {
        READ_WRITE
    } else {
        0
    };
    let flags = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) as usize;
    // SAFETY: the mapping replaces nothing, and nothing uses it.
    unsafe {
        let start = syscall(SYS_mmap, [0, len, protection, flags, usize::MAX, 0]);
        if start >= 0 {
            unmap(start as usize..start as usize + len);
        }
        start != -ENOMEM as isize
    }
}

/// The kernel does this at the first touch.
///
/// # Safety
/// The pages must come from [`map`].
#[inline(always)]
pub unsafe fn prepare(_: Range<usize>) -> bool {
    true
}

/// The pages that lie wholly inside `range`.
fn whole_pages(range: Range<usize>) -> Range<usize> {
    let page = page_size();
    range.start.next_multiple_of(page)..range.end & !(page - 1)
}

/// Kernels before 5.14 refuse, and the pages then come one by one.
pub fn populate(range: Range<usize>) {
    let range = whole_pages(range);
    // SAFETY: this advice changes no contents.
    unsafe {
        syscall(
            SYS_madvise,
            [range.start, range.len(), MADV_POPULATE_WRITE as usize],
        )
    };
}

/// Lengthens the mapping that ends at the start of `range`. That fails if another thread just has.
///
/// # Safety
/// That mapping must be the agent's.
pub unsafe fn extend(range: Range<usize>) -> bool {
    let page = page_size();
    // SAFETY: without `MREMAP_MAYMOVE` nothing moves, and nothing is replaced.
    unsafe {
        syscall(
            SYS_mremap,
            [range.start - page, page, page + range.len(), 0],
        ) > 0
    }
}

/// # Safety
/// The pages must be the agent's.
pub unsafe fn commit(range: Range<usize>) -> bool {
    // SAFETY: the caller vouches that they are the agent's, which runs no code in them.
    unsafe { syscall(SYS_mprotect, [range.start, range.len(), READ_WRITE]) == 0 }
}

/// # Safety
/// The pages must be private, and zero must be a valid value for all that they hold.
pub unsafe fn discard(range: Range<usize>) {
    let range = whole_pages(range);
    // SAFETY: the caller vouches for the pages.
    unsafe {
        syscall(
            SYS_madvise,
            [range.start, range.len(), MADV_DONTNEED as usize],
        )
    };
}

pub fn is_readable(address: usize) -> bool {
    const INVALID_OPERATION: usize = usize::MAX;
    if address == 0 {
        return false;
    }
    // The kernel reads the signal set before it rejects the invalid operation. Sandboxes allow
    // this call, unlike `process_vm_readv`.
    let arguments = [INVALID_OPERATION, address, 0, SIGNAL_SET_LEN];
    // SAFETY: the operation is invalid, so nothing changes.
    let error = unsafe { syscall(SYS_rt_sigprocmask, arguments) };
    error != -EFAULT as isize
}

/// The word at `address`, if its page is still there.
pub fn read(address: usize) -> Option<usize> {
    // SAFETY: the word was just found readable.
    is_readable(address).then(|| unsafe { (address as *const usize).read_unaligned() })
}
