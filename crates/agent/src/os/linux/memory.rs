//! Pages, through raw system calls.

use super::arch::syscall;
use core::ops::Range;
use libc::*;

pub const PAGE: usize = 4096;

const READ_WRITE: usize = (PROT_READ | PROT_WRITE) as usize;

fn map_with(len: usize, protection: usize, flags: c_int, file: isize) -> Option<usize> {
    let flags = (flags | MAP_NORESERVE) as usize;
    // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
    let start =
        usize::try_from(unsafe { syscall(SYS_mmap, [0, len, protection, flags, file as usize, 0]) }).ok()?;
    // SAFETY: these two pieces of advice change no contents.
    unsafe {
        syscall(SYS_madvise, [start, len, MADV_DONTDUMP as usize]);
        // The tables are sparse, so a huge page would hold mostly nothing.
        syscall(SYS_madvise, [start, len, MADV_NOHUGEPAGE as usize]);
    }
    Some(start)
}

pub fn map(len: usize) -> Option<usize> {
    map_with(len, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)
}

/// Reserves addresses for the whole file at `path`, and keeps no descriptor: daemons close them.
pub fn reserve_file(path: &core::ffi::CStr) -> Option<Range<usize>> {
    // SAFETY: the path is a C string, and the descriptor is this function's own.
    unsafe {
        let file =
            syscall(SYS_openat, [AT_FDCWD as usize, path.as_ptr() as usize, (O_RDWR | O_CLOEXEC) as usize]);
        let len = usize::try_from(syscall(SYS_lseek, [usize::try_from(file).ok()?, 0, SEEK_END as usize]));
        let range =
            len.ok().and_then(|len| map_with(len, 0, MAP_SHARED, file).map(|start| start..start + len));
        syscall(SYS_close, [file as usize]);
        range
    }
}

pub fn commit(range: Range<usize>) -> bool {
    // SAFETY: allowing more access breaks nothing.
    unsafe { syscall(SYS_mprotect, [range.start, range.len(), READ_WRITE]) == 0 }
}

/// # Safety
/// The pages must be private, and zero must be a valid value for all that they hold.
pub unsafe fn discard(range: Range<usize>) {
    // SAFETY: the caller vouches for the pages.
    unsafe { syscall(SYS_madvise, [range.start, range.len(), MADV_DONTNEED as usize]) };
}

pub fn is_readable(address: usize) -> bool {
    // The kernel reads the signal set before it rejects the invalid operation. Sandboxes allow
    // this call, unlike `process_vm_readv`.
    // SAFETY: the operation is invalid, so nothing changes.
    address != 0 && unsafe { syscall(SYS_rt_sigprocmask, [usize::MAX, address, 0, 8]) } != -EFAULT as isize
}
