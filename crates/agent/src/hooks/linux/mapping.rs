//! The hooks on mappings, which tell the allocator's memory from the program's.
//!
//! glibc's own allocator maps without these, and the scan recognises its memory by shape.

use super::start::{forward_started, start};
use super::{jumps, kernel_pointers};
use crate::lifecycle;
use crate::os::linux::arch::{page_size, syscall};
use crate::tracking::{Call, Tracker, place, resources};
use crate::unwind::Caller;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{MapChange, Span};

/// `MAP_FAILED`, which `sbrk` returns too.
const FAILED: usize = usize::MAX;

fn is_called_from(image: &Span, caller: Caller) -> bool {
    image.get().contains(&(caller.return_address() as u64))
}

fn is_allocators(tracker: &Tracker, caller: Caller) -> bool {
    let is_in_hooked_call = Call::current().is_some_and(|call| call.place() == place::ALLOCATOR);
    // An allocator also maps outside any hook: in its constructor and its own threads.
    is_in_hooked_call
        || is_called_from(&tracker.header().layout.allocator, caller)
        || jumps::is_starting()
}

/// The whole pages of a mapping. `None` for what the kernel refuses, and so for [`FAILED`].
fn pages(start: usize, len: usize) -> Option<Range<usize>> {
    let page = page_size();
    if !start.is_multiple_of(page) {
        return None;
    }
    Some(start..start.checked_add(len.checked_next_multiple_of(page)?)?)
}

fn note(range: Option<Range<usize>>, change: MapChange, caller: Option<Caller>) {
    let Some(tracker) = start() else { return };
    let Some(range) = range.filter(|range| !range.is_empty()) else {
        return;
    };
    if !caller.is_some_and(|caller| is_allocators(tracker, caller)) {
        resources::remapped(tracker, range, change, caller);
    } else if matches!(change, MapChange::Mapped | MapChange::Reserved) {
        resources::remapped(tracker, range, MapChange::Allocator, None);
    }
}

/// An allocator may hold a lock that threads inside hooks wait for, so the agent cannot make room
/// then.
fn make_room(len: usize, caller: Caller) {
    if !start().is_some_and(|tracker| is_allocators(tracker, caller)) {
        lifecycle::make_room(len..=len);
    }
}

/// `mmap`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn mapped<const F: usize>(
    hint: usize,
    len: usize,
    access: usize,
    flags: usize,
    file: usize,
    offset: usize,
    caller: Caller,
) -> usize {
    // A fixed mapping takes the place of a reservation, as a rule.
    if flags as i32 & libc::MAP_FIXED == 0 {
        make_room(len, caller);
    }
    // SAFETY: the caller vouches for the call.
    let address = unsafe { forward_started::<F, 6>([hint, len, access, flags, file, offset]) };
    let change = match access as i32 {
        libc::PROT_NONE => MapChange::Reserved,
        _ => MapChange::Mapped,
    };
    note(pages(address, len), change, Some(caller));
    // The program needs no pointer to an address that it chose, nor to code, which relative jumps
    // reach.
    let is_code = access as i32 & libc::PROT_EXEC != 0;
    if address == hint || is_code {
        note(pages(address, len), MapChange::Pinned, Some(caller));
    }
    address
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn unmapped<const F: usize>(address: usize, len: usize) -> usize {
    note(pages(address, len), MapChange::Unmapped, None);
    // SAFETY: the caller vouches for the call.
    unsafe { forward_started::<F, 2>([address, len]) }
}

/// `mremap`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn remapped<const F: usize>(
    old: usize,
    old_len: usize,
    len: usize,
    flags: usize,
    target: usize,
    _: usize,
    caller: Caller,
) -> usize {
    make_room(len.saturating_sub(old_len), caller);
    if flags as i32 & libc::MREMAP_DONTUNMAP == 0 {
        note(pages(old, old_len), MapChange::Unmapped, None);
    }
    // SAFETY: the caller vouches for the call.
    let address = unsafe { forward_started::<F, 5>([old, old_len, len, flags, target]) };
    let range = match address {
        FAILED => pages(old, old_len),
        _ => pages(address, len),
    };
    note(range, MapChange::Mapped, Some(caller));
    address
}

/// `mprotect`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn protected<const F: usize>(
    address: usize,
    len: usize,
    access: usize,
    _: usize,
    caller: Caller,
) -> i32 {
    // Pages that become writable count as data.
    let is_data_limited =
        start().is_some_and(|tracker| tracker.header().limits.data_size.load(Relaxed) != 0);
    if is_data_limited && access as i32 & libc::PROT_WRITE != 0 {
        make_room(len, caller);
    }
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward_started::<F, 3>([address, len, access]) } as i32;
    let change = match access as i32 {
        libc::PROT_NONE => MapChange::Decommitted,
        _ => MapChange::Committed,
    };
    if status == 0 {
        note(pages(address, len), change, Some(caller));
    }
    status
}

fn note_break(old: usize, new: usize, caller: Caller) {
    if new > old {
        note(Some(old..new), MapChange::Mapped, Some(caller));
        note(Some(old..new), MapChange::Pinned, Some(caller));
    } else {
        note(Some(new..old), MapChange::Unmapped, None);
    }
}

/// `sbrk`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn break_moved<const F: usize>(
    change: usize,
    _: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    let growth = (change as isize).max(0) as usize;
    make_room(growth, caller);
    // SAFETY: the caller vouches for the call.
    let old = unsafe { forward_started::<F, 1>([change]) };
    if old != FAILED {
        note_break(old, old.wrapping_add(change), caller);
    }
    old
}

/// `brk`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn break_set<const F: usize>(
    new: usize,
    _: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> i32 {
    // SAFETY: with no address, the call only tells where the break is.
    let old = unsafe { syscall(libc::SYS_brk, [0]) } as usize;
    make_room(new.saturating_sub(old), caller);
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward_started::<F, 1>([new]) } as i32;
    // Before `sbrk` has run, the C library calls this with zero to learn the same.
    if status != 0 || new == 0 {
        return status;
    }
    let is_from_libc =
        start().is_some_and(|tracker| is_called_from(&tracker.header().layout.libc, caller));
    if !is_from_libc {
        note_break(old, new, caller);
    }
    status
}

/// `sigaltstack`. Only the kernel may be left knowing where an alternate stack is.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn signal_stack_set<const F: usize>(new: usize, old: usize) -> i32 {
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward_started::<F, 2>([new, old]) } as i32;
    if status == 0 && new != 0 {
        // SAFETY: the kernel has just read the structure.
        let stack = unsafe { *(new as *const libc::stack_t) };
        let start = stack.ss_sp as usize;
        note(
            Some(start..start.saturating_add(1)),
            MapChange::Pinned,
            None,
        );
        let is_enabled = stack.ss_flags & libc::SS_DISABLE == 0;
        kernel_pointers::signal_stack_set(is_enabled.then_some(start));
    }
    status
}
