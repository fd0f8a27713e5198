//! The hooks on mappings, which tell the allocator's memory from the program's.
//!
//! glibc's own allocator maps without these, and the scanner recognises its memory by shape.

use super::super::real::forward;
use super::super::start::start;
use crate::call::Call;
use crate::os::PAGE;
use crate::thread::place;
use crate::tracker::Tracker;
use core::ops::Range;
use ledger::Owner;

type W = usize;

const FAILED: W = W::MAX;

fn owner(tracker: &Tracker, return_address: W) -> Option<Owner> {
    // An allocator also maps outside any hook: in its constructor and its own threads.
    let by_allocator = Call::current().is_some_and(|call| call.place() == place::ALLOCATOR)
        || tracker.header().layout.allocator.get().contains(&(return_address as u64));
    Some(if by_allocator { Owner::Allocator } else { Owner::Program })
}

fn pages(start: W, len: W) -> Option<Range<W>> {
    start.is_multiple_of(PAGE).then_some(start..start.checked_add(len.checked_next_multiple_of(PAGE)?)?)
}

fn note(range: Option<Range<W>>, owner: impl FnOnce(&Tracker) -> Option<Owner>) {
    if let (Some(tracker), Some(range)) = (start(), range) {
        tracker.note_mapping(range, owner(tracker));
    }
}

fn real<const F: W>(arguments: [W; 6]) -> W {
    start();
    // SAFETY: hooks pass on the arguments that the program gave to this same function.
    unsafe { forward::<F, 6>(arguments) }
}

pub extern "C" fn mapped<const F: W>(hint: W, len: W, c: W, d: W, e: W, f: W, from: W) -> W {
    let address = real::<F>([hint, len, c, d, e, f]);
    note(pages(address, len), |tracker| owner(tracker, from));
    address
}

pub extern "C" fn unmapped<const F: W>(address: W, len: W) -> W {
    note(pages(address, len), |_| None);
    real::<F>([address, len, 0, 0, 0, 0])
}

pub extern "C" fn remapped<const F: W>(old: W, old_len: W, len: W, flags: W, target: W, _: W, from: W) -> W {
    note(pages(old, old_len), |_| None);
    let address = real::<F>([old, old_len, len, flags, target, 0]);
    note(if address == FAILED { pages(old, old_len) } else { pages(address, len) }, |tracker| {
        owner(tracker, from)
    });
    address
}

pub extern "C" fn break_moved<const F: W>(change: W, _: W, _: W, _: W, _: W, _: W, from: W) -> W {
    let old = real::<F>([change, 0, 0, 0, 0, 0]);
    let new = old.wrapping_add(change);
    if old != FAILED && new != old {
        note(Some(old.min(new)..old.max(new)), |tracker| owner(tracker, from).filter(|_| new > old));
    }
    old
}
