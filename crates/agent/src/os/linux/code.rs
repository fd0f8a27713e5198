//! Makes room for new machine code, and writes it.

use super::arch::{self, page_size, syscall};
use super::memory::{self, PAGE};
use core::ops::Range;
use libc::*;

/// The distance between the places that are tried.
const STEP: usize = 64 << 10;
/// The squares of these steps go down to just within the two gigabytes that a jump on x86 reaches.
const STEPS_BELOW: usize = 170;
/// These go up to the 128 megabytes that a jump on Arm reaches.
const STEPS_ABOVE: usize = 2048;

/// Maps a page at `address`, unless that is taken.
fn map_at(address: usize) -> bool {
    let flags = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE) as usize;
    // SAFETY: the mapping replaces nothing.
    let start = unsafe {
        syscall(
            SYS_mmap,
            [address, PAGE, PROT_READ as usize, flags, usize::MAX, 0],
        )
    };
    let is_there = start as usize == address;
    // An old kernel takes the address as a hint.
    if start > 0 && !is_there {
        // SAFETY: the page was just mapped.
        unsafe { memory::unmap(start as usize..start as usize + PAGE) };
    }
    is_there
}

/// A page near `image` that a jump `reaches`. It is sought below the image first, because an
/// executable's heap is above. Below a library there may be no gap within a short jump's reach.
pub fn map_near(image: Range<usize>, reaches: impl Fn(usize) -> bool) -> Option<usize> {
    let first_page = image.start & !(page_size() - 1);
    let below = (1..STEPS_BELOW).map_while(|step| first_page.checked_sub(step * step * STEP));
    // Even steps take next to nothing from the room of the stack, which is above the last library.
    let above = (0..STEPS_ABOVE).map(|step| image.end.next_multiple_of(STEP) + step * STEP);
    below
        .chain(above)
        .find(|page| reaches(*page) && reaches(page + PAGE) && map_at(*page))
}

/// Overwrites code, and leaves its pages executable. Some security policies refuse that.
///
/// # Safety
/// No thread may be running these bytes, and the program must work as before with the new ones.
pub unsafe fn write(address: usize, bytes: &[u8]) -> Option<()> {
    let first_page = address & !(page_size() - 1);
    let end = address + bytes.len();
    let protect = |access: c_int| {
        // SAFETY: the pages never lose the access that code needs.
        unsafe {
            syscall(
                SYS_mprotect,
                [first_page, end - first_page, access as usize],
            ) == 0
        }
    };
    if !protect(PROT_READ | PROT_WRITE | PROT_EXEC) {
        return None;
    }
    // SAFETY: the pages are writable, and the caller vouches for the bytes.
    unsafe {
        core::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len());
        arch::publish_code(address..end);
    }
    protect(PROT_READ | PROT_EXEC).then_some(())
}
