//! Pages, through raw system calls.

use super::arch::{self, page_size, syscall};
use crate::shared::FIRST_LEN;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use ledger::Ledger;
use libc::*;

/// The smallest page that a kernel may use.
pub const PAGE: usize = 4096;

const READ_WRITE: usize = (PROT_READ | PROT_WRITE) as usize;

/// How many places are tried for a ledger.
const LEDGER_PLACES: usize = 8;

/// Set once the program may have asked for all new mappings to be locked.
pub static UNDOES_LOCKS: AtomicBool = AtomicBool::new(false);

fn map_with(
    hint: usize,
    len: usize,
    protection: usize,
    flags: c_int,
    file: isize,
) -> Option<usize> {
    let flags = (flags | MAP_NORESERVE) as usize;
    // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
    let start = usize::try_from(unsafe {
        syscall(SYS_mmap, [hint, len, protection, flags, file as usize, 0])
    })
    .ok()?;
    // SAFETY: these two pieces of advice change no contents.
    unsafe {
        syscall(SYS_madvise, [start, len, MADV_DONTDUMP as usize]);
        // The tables are sparse, so a huge page would hold mostly nothing.
        syscall(SYS_madvise, [start, len, MADV_NOHUGEPAGE as usize]);
    }
    Some(start)
}

pub fn map(len: usize) -> Option<usize> {
    if !UNDOES_LOCKS.load(Relaxed) {
        return map_with(0, len, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
    // The kernel fills a locked mapping as soon as it is accessible.
    let start = map_with(0, len, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1)?;
    unlock(start..start + len);
    commit(start..start + len).then_some(start)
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
#[inline(always)]
pub fn prepare(_: Range<usize>) -> bool {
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

/// Maps the start of the ledger in an open file, and returns the addresses that all of it would take.
///
/// The rest is mapped as it is needed, because even unused addresses count against a limit. So the
/// ledger goes far below the libraries, where the kernel puts nothing that would be in its way.
pub fn reserve(file: isize) -> Option<Range<usize>> {
    /// An earlier ledger leaves less than this behind, and each new one begins that much higher.
    const LEFT_BEHIND: usize = 1 << 20;
    static EARLIER: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: only the position of the agent's own descriptor changes.
    let len = usize::try_from(unsafe { syscall(SYS_lseek, [file as usize, 0, SEEK_END as usize]) })
        .ok()?;
    let far_below = (&raw const EARLIER as usize / 2).next_multiple_of(LEFT_BEHIND);
    let first = far_below + EARLIER.fetch_add(1, Relaxed) * LEFT_BEHIND;
    for place in 0..LEDGER_PLACES {
        let hint = first + place * Ledger::MAX_LEN;
        let start = map_with(hint, FIRST_LEN, 0, MAP_SHARED, file)?;
        if start == hint || place + 1 == LEDGER_PLACES {
            if UNDOES_LOCKS.load(Relaxed) {
                unlock(start..start + FIRST_LEN);
            }
            return Some(start..start + len);
        }
        // SAFETY: the mapping was just made.
        unsafe { unmap(start..start + FIRST_LEN) };
    }
    None
}

/// The same for the file at `path`. It keeps no descriptor: daemons close them.
pub fn reserve_file(path: &core::ffi::CStr) -> Option<Range<usize>> {
    let arguments = [
        AT_FDCWD as usize,
        path.as_ptr() as usize,
        (O_RDWR | O_CLOEXEC) as usize,
    ];
    // SAFETY: the path is a C string.
    let file = Some(unsafe { syscall(SYS_openat, arguments) }).filter(|file| *file >= 0)?;
    let range = reserve(file);
    // SAFETY: the descriptor is this function's own.
    unsafe { syscall(SYS_close, [file as usize]) };
    range
}

/// Lengthens the mapping that ends at the start of `range`. That fails if another thread just has.
pub fn extend(range: Range<usize>) -> bool {
    let page = page_size();
    // SAFETY: without `MREMAP_MAYMOVE` nothing moves, and nothing is replaced.
    unsafe {
        syscall(
            SYS_mremap,
            [range.start - page, page, page + range.len(), 0],
        ) > 0
    }
}

pub fn commit(range: Range<usize>) -> bool {
    // SAFETY: allowing more access breaks nothing.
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
    // The kernel reads the signal set before it rejects the invalid operation. Sandboxes allow
    // this call, unlike `process_vm_readv`.
    // SAFETY: the operation is invalid, so nothing changes.
    address != 0
        && unsafe { syscall(SYS_rt_sigprocmask, [usize::MAX, address, 0, 8]) } != -EFAULT as isize
}

/// The word at `address`, if its page is still there.
pub fn read(address: usize) -> Option<usize> {
    // SAFETY: the word was just found readable.
    is_readable(address).then(|| unsafe { (address as *const usize).read_unaligned() })
}

/// A page near `image` that a jump `reaches`. It is sought below the image first, because an
/// executable's heap is above. Below a library there may be no gap within a short jump's reach.
pub fn map_near(image: Range<usize>, reaches: impl Fn(usize) -> bool) -> Option<usize> {
    const STEP: usize = 64 << 10;
    let flags = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE) as usize;
    let below = (1..170)
        .map_while(|step| (image.start & !(page_size() - 1)).checked_sub(step * step * STEP));
    // Even steps take next to nothing from the room of the stack, which is above the last library.
    let above = (0..2048).map(|step| image.end.next_multiple_of(STEP) + step * STEP);
    below
        .chain(above)
        .filter(|place| reaches(*place) && reaches(place + PAGE))
        .find(|place| {
            // SAFETY: the mapping replaces nothing. An old kernel takes the address as a hint, and a
            // page elsewhere is given back.
            unsafe {
                let start = syscall(
                    SYS_mmap,
                    [*place, PAGE, PROT_READ as usize, flags, usize::MAX, 0],
                );
                if start > 0 && start as usize != *place {
                    syscall(SYS_munmap, [start as usize, PAGE]);
                }
                start as usize == *place
            }
        })
}

/// Overwrites code, and leaves its pages executable. Some security policies refuse that.
///
/// # Safety
/// No thread may be running these bytes, and the program must work as before with the new ones.
pub unsafe fn write_code(address: usize, bytes: &[u8]) -> Option<()> {
    let start = address & !(page_size() - 1);
    // SAFETY: the pages never lose access that they had, and the caller vouches for the bytes.
    unsafe {
        let protect = |access: c_int| {
            let arguments = [
                start,
                address + bytes.len() - start,
                (access | PROT_READ | PROT_EXEC) as usize,
            ];
            (syscall(SYS_mprotect, arguments) == 0).then_some(())
        };
        protect(PROT_WRITE)?;
        core::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len());
        arch::publish_code(address..address + bytes.len());
        protect(0)
    }
}
