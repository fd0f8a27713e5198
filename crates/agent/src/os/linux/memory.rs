//! Pages, through raw system calls.

use super::arch::{self, page_size, syscall};

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use libc::*;

/// The smallest page that a kernel may use.
pub const PAGE: usize = 4096;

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
            // SAFETY: the mapping replaces nothing. An old kernel takes the address as a hint, and
            // a page elsewhere is given back.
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
