//! Maps a ledger's file into the process, and takes it out again.

use crate::memory::LedgerMap;
use crate::os::linux::arch::{page_size, syscall};
use crate::os::linux::memory;
use core::ffi::CStr;
use core::mem::offset_of;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Header, Ledger};
use libc::{AT_FDCWD, O_CLOEXEC, O_RDWR, SEEK_END, SYS_close, SYS_lseek, SYS_openat};

/// How many places are tried for a ledger.
const PLACES: usize = 8;
/// An earlier ledger leaves less than this behind, and each new one begins that much higher.
const LEFT_BEHIND: usize = 1 << 20;

/// How many ledgers the process has had.
static EARLIER: AtomicUsize = AtomicUsize::new(0);

/// The addresses that all of a ledger would take, of which only the start is mapped.
pub struct Reserved(Range<usize>);

impl Reserved {
    /// Takes the ledger over, unless it is not one or has an owner.
    pub fn claim(self) -> Option<LedgerMap> {
        // SAFETY: the mapping is shared, and only `release` replaces it.
        unsafe { LedgerMap::claim(self.0.start, self.0.len()) }
    }

    /// The header, for a ledger that the agent has to fill in itself.
    pub fn header(&self) -> Option<&Header> {
        let start = self.0.start;
        // SAFETY: the pages are the start of this mapping.
        if !unsafe { memory::commit(start..start + size_of::<Header>()) } {
            return None;
        }
        // SAFETY: they were just made usable, and nothing else is read through this view.
        Some(unsafe { Ledger::new(start as *const u8, self.0.len()) }?.header())
    }
}

/// Maps the start of the ledger in an open file.
///
/// The rest is mapped as it is needed, because even unused addresses count against a limit. So the
/// ledger goes far below the libraries, where the kernel puts nothing that would be in its way.
pub fn reserve(file: isize) -> Option<Reserved> {
    // SAFETY: only the position of the agent's own descriptor changes.
    let len = unsafe { syscall(SYS_lseek, [file as usize, 0, SEEK_END as usize]) };
    let len = usize::try_from(len).ok()?;
    let among_libraries = &raw const EARLIER as usize;
    let far_below = (among_libraries / 2).next_multiple_of(LEFT_BEHIND);
    let first_hint = far_below + EARLIER.fetch_add(1, Relaxed) * LEFT_BEHIND;
    for attempt in 0..PLACES {
        let hint = first_hint + attempt * Ledger::MAX_LEN;
        let start = memory::map_shared(hint, LedgerMap::FIRST_LEN, file)?;
        let mapped = start..start + LedgerMap::FIRST_LEN;
        let is_last_attempt = attempt + 1 == PLACES;
        if start == hint || is_last_attempt {
            if memory::UNDOES_LOCKS.load(Relaxed) {
                memory::unlock(mapped);
            }
            return Some(Reserved(start..start + len));
        }
        // SAFETY: the mapping was just made.
        unsafe { memory::unmap(mapped) };
    }
    None
}

/// The same for the file at `path`. It keeps no descriptor: daemons close them.
pub fn reserve_path(path: &CStr) -> Option<Reserved> {
    let flags = (O_RDWR | O_CLOEXEC) as usize;
    // SAFETY: the path is a C string.
    let file = unsafe {
        syscall(
            SYS_openat,
            [AT_FDCWD as usize, path.as_ptr() as usize, flags],
        )
    };
    if file < 0 {
        return None;
    }
    let reserved = reserve(file);
    // SAFETY: the descriptor is this function's own.
    unsafe { syscall(SYS_close, [file as usize]) };
    reserved
}

/// Unmaps a ledger. A thread may be about to read the start of its header, so a private one takes
/// the place of that.
///
/// # Safety
/// No thread may use the ledger's rings or records again.
pub unsafe fn release(ledger: &LedgerMap) {
    ledger.close();
    let mapping = ledger.mapping();
    let kept_len = offset_of!(Header, events).next_multiple_of(page_size());
    // SAFETY: the caller vouches for it.
    unsafe { memory::unmap(mapping.start + kept_len..mapping.end) };
    let Some(stand_in) = memory::map(kept_len) else {
        return;
    };
    let clock = (stand_in + offset_of!(Header, clock)) as *mut u64;
    let abandoned = (stand_in + offset_of!(Header, abandoned)) as *mut u32;
    // SAFETY: these fields are within the new pages, and a header accepts zeros for the others.
    unsafe {
        // No thread has this stamp, so none gets onto the fast path.
        clock.write(u64::MAX);
        abandoned.write(1);
        memory::move_over(stand_in..stand_in + kept_len, mapping.start);
    }
}
