//! The hooks on mappings, which tell the allocator's memory from the program's.
//!
//! glibc's own allocator maps without these, and the scanner recognises its memory by shape.

use super::super::arch::page_size;
use super::super::limits;
use super::super::real::forward;
use super::super::start::start;
use super::{built_in, kernel};
use crate::call::Call;
use crate::cpu::Caller;
use crate::resources;
use crate::thread::place;
use crate::tracker::Tracker;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use ledger::MapChange;

type W = usize;

const FAILED: W = W::MAX;

fn is_allocators(tracker: &Tracker, caller: Caller) -> bool {
    // An allocator also maps outside any hook: in its constructor and its own threads.
    Call::current().is_some_and(|call| call.place() == place::ALLOCATOR)
        || tracker
            .header()
            .layout
            .allocator
            .get()
            .contains(&(caller.return_address() as u64))
        || built_in::is_starting()
}

fn pages(start: W, len: W) -> Option<Range<W>> {
    let page = page_size();
    start
        .is_multiple_of(page)
        .then_some(start..start.checked_add(len.checked_next_multiple_of(page)?)?)
}

fn note(range: Option<Range<W>>, change: MapChange, caller: Option<Caller>) {
    let (Some(tracker), Some(range)) = (start(), range.filter(|range| !range.is_empty())) else {
        return;
    };
    match (
        change,
        caller.is_some_and(|caller| is_allocators(tracker, caller)),
    ) {
        (_, false) => resources::remapped(tracker, range, change, caller),
        (MapChange::Mapped | MapChange::Reserved, true) => {
            resources::remapped(tracker, range, MapChange::Allocator, None)
        }
        (_, true) => {}
    }
}

fn real<const F: W>(arguments: [W; 6]) -> W {
    start();
    // SAFETY: hooks pass on the arguments that the program gave to this same function.
    unsafe { forward::<F, 6>(arguments) }
}

/// An allocator may hold a lock that threads inside hooks wait for, so the agent cannot make room then.
fn make_room(len: W, caller: Caller) {
    if !start().is_some_and(|tracker| is_allocators(tracker, caller)) {
        limits::make_room(len..=len);
    }
}

pub extern "C" fn mapped<const F: W>(
    hint: W,
    len: W,
    access: W,
    flags: W,
    e: W,
    f: W,
    from: Caller,
) -> W {
    // A fixed mapping takes the place of a reservation, as a rule.
    if flags as i32 & libc::MAP_FIXED == 0 {
        make_room(len, from);
    }
    let address = real::<F>([hint, len, access, flags, e, f]);
    let change = if access as i32 == libc::PROT_NONE {
        MapChange::Reserved
    } else {
        MapChange::Mapped
    };
    note(pages(address, len), change, Some(from));
    // Code is reached by relative jumps.
    if address == hint || access as i32 & libc::PROT_EXEC != 0 {
        note(pages(address, len), MapChange::Pinned, Some(from));
    }
    address
}

pub extern "C" fn unmapped<const F: W>(address: W, len: W) -> W {
    note(pages(address, len), MapChange::Unmapped, None);
    real::<F>([address, len, 0, 0, 0, 0])
}

pub extern "C" fn remapped<const F: W>(
    old: W,
    old_len: W,
    len: W,
    flags: W,
    to: W,
    _: W,
    from: Caller,
) -> W {
    make_room(len.saturating_sub(old_len), from);
    if flags as i32 & libc::MREMAP_DONTUNMAP == 0 {
        note(pages(old, old_len), MapChange::Unmapped, None);
    }
    let address = real::<F>([old, old_len, len, flags, to, 0]);
    let range = if address == FAILED {
        pages(old, old_len)
    } else {
        pages(address, len)
    };
    note(range, MapChange::Mapped, Some(from));
    address
}

pub extern "C" fn protected<const F: W>(address: W, len: W, access: W, _: W, from: Caller) -> i32 {
    // Pages that become writable count as data.
    if start().is_some_and(|tracker| tracker.header().limits.data_size.load(Relaxed) != 0)
        && access as i32 & libc::PROT_WRITE != 0
    {
        make_room(len, from);
    }
    let status = real::<F>([address, len, access, 0, 0, 0]) as i32;
    let change = if access as i32 == libc::PROT_NONE {
        MapChange::Decommitted
    } else {
        MapChange::Committed
    };
    note(
        pages(address, len).filter(|_| status == 0),
        change,
        Some(from),
    );
    status
}

fn note_break(old: W, new: W, from: Caller) {
    if new > old {
        note(Some(old..new), MapChange::Mapped, Some(from));
        note(Some(old..new), MapChange::Pinned, Some(from));
    } else {
        note(Some(new..old), MapChange::Unmapped, None);
    }
}

pub extern "C" fn break_moved<const F: W>(change: W, _: W, _: W, _: W, from: Caller) -> W {
    make_room((change as isize).max(0) as W, from);
    let old = real::<F>([change, 0, 0, 0, 0, 0]);
    if old != FAILED {
        note_break(old, old.wrapping_add(change), from);
    }
    old
}

pub extern "C" fn break_set<const F: W>(new: W, _: W, _: W, _: W, from: Caller) -> i32 {
    // SAFETY: with no address, the call only tells where the break is.
    let old = unsafe { super::super::arch::syscall(libc::SYS_brk, [0]) } as W;
    make_room(new.saturating_sub(old), from);
    let status = real::<F>([new, 0, 0, 0, 0, 0]) as i32;
    // Before `sbrk` has run, the C library calls this with zero to learn the same.
    if status == 0 && new != 0 && !start().is_some_and(|tracker| is_in_libc(tracker, from)) {
        note_break(old, new, from);
    }
    status
}

fn is_in_libc(tracker: &Tracker, caller: Caller) -> bool {
    tracker
        .header()
        .layout
        .libc
        .get()
        .contains(&(caller.return_address() as u64))
}

/// Only the kernel may be left knowing where an alternate stack is.
pub extern "C" fn signal_stack_set<const F: W>(new: W, old: W) -> i32 {
    let status = real::<F>([new, old, 0, 0, 0, 0]) as i32;
    if status == 0 && new != 0 {
        // SAFETY: the kernel has just read the structure.
        let stack = unsafe { *(new as *const libc::stack_t) };
        let start = stack.ss_sp as W;
        note(
            Some(start..start.saturating_add(1)),
            MapChange::Pinned,
            None,
        );
        kernel::signal_stack_set((stack.ss_flags & libc::SS_DISABLE == 0).then_some(start));
    }
    status
}
