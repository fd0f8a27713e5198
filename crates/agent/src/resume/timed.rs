//! Calls that wait for events. Each waits again for those that it lacks, in the time that it has
//! left.

use super::wait::{Deadline, Unfinished};
use ledger::interrupted::{INTERRUPTED, SYS_IO_PGETEVENTS};
use libc::{c_long, timespec};

const MILLISECOND: u64 = 1_000_000;
/// The size of a `struct io_event`.
const EVENT_LEN: u64 = 32;
/// Flags of `io_uring_enter`. With the first, its fifth argument is a [`RingArgument`]. With the
/// second, the timeout in that is a deadline. With the third, it lies in memory that was
/// registered.
const RING_EXTENDED: u64 = 1 << 3;
const RING_ABSOLUTE: u64 = 1 << 5;
const RING_REGISTERED: u64 = 1 << 6;

/// `struct io_uring_getevents_arg`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RingArgument {
    mask: u64,
    mask_len_and_least_wait: u64,
    timeout: u64,
}

/// The deadline of a call whose timeout is at `address`, which may be null.
///
/// # Safety
/// The address must be one that the call has read a `timespec` from.
unsafe fn deadline(call: Unfinished, address: u64) -> Option<Deadline> {
    // SAFETY: the caller vouches for it.
    let span = (address != 0).then(|| unsafe { (address as *const timespec).read_unaligned() })?;
    Some(Deadline::after_span(call.began, span))
}

fn address_of(span: &Option<timespec>) -> u64 {
    span.as_ref().map_or(0, |span| &raw const *span as u64)
}

/// # Safety
/// The other parameters must be those of the call's [`Kind`](ledger::interrupted::Kind).
#[inline(never)]
pub unsafe fn finish_milliseconds(call: Unfinished, timeout: usize, mask: Option<usize>) -> i64 {
    let mut arguments = call.arguments;
    let has_mask = mask.is_some_and(|place| arguments[place] != 0);
    let milliseconds = u64::try_from(arguments[timeout] as i32).ok();
    let deadline =
        milliseconds.map(|milliseconds| Deadline::after(call.began, milliseconds * MILLISECOND));
    loop {
        if let Some(deadline) = deadline {
            arguments[timeout] = deadline.nanoseconds_left().div_ceil(MILLISECOND);
        }
        // SAFETY: this is the program's call, with a shorter timeout.
        let outcome = unsafe { call.block(call.number as c_long, &arguments, has_mask) };
        if !outcome.is_void() {
            return outcome.result;
        }
    }
}

/// # Safety
/// The other parameters must be those of the call's [`Kind`](ledger::interrupted::Kind).
#[inline(never)]
pub unsafe fn finish_timespec(call: Unfinished, timeout: usize, mask: Option<usize>) -> i64 {
    let mut arguments = call.arguments;
    let has_mask = mask.is_some_and(|place| arguments[place] != 0);
    // SAFETY: that is the call's timeout.
    let deadline = unsafe { deadline(call, arguments[timeout]) };
    loop {
        let left = deadline.map(Deadline::span_left);
        arguments[timeout] = address_of(&left);
        // SAFETY: this is the program's call, with a shorter timeout.
        let outcome = unsafe { call.block(call.number as c_long, &arguments, has_mask) };
        if !outcome.is_void() {
            return outcome.result;
        }
    }
}

/// # Safety
/// The other parameters must be those of the call's [`Kind`](ledger::interrupted::Kind).
#[inline(never)]
pub unsafe fn finish_masked(call: Unfinished, mask: usize, is_indirect: bool) -> i64 {
    // SAFETY: the call has read the mask's address there.
    let has_mask =
        !is_indirect || unsafe { (call.arguments[mask] as *const u64).read_unaligned() } != 0;
    loop {
        // SAFETY: this is the program's call.
        let outcome = unsafe { call.block(call.number as c_long, &call.arguments, has_mask) };
        if !outcome.is_void() {
            return outcome.result;
        }
    }
}

/// # Safety
/// The call must be `io_getevents` or `io_pgetevents`.
#[inline(never)]
pub unsafe fn finish_events(call: Unfinished) -> i64 {
    let [context, least, most, events, timeout, masks] = call.arguments;
    let takes_mask = call.number as c_long == SYS_IO_PGETEVENTS && masks != 0;
    // SAFETY: `io_pgetevents` takes null, or the address of a mask's address.
    let has_mask = takes_mask && unsafe { (masks as *const u64).read_unaligned() } != 0;
    // SAFETY: that is the call's timeout.
    let deadline = unsafe { deadline(call, timeout) };
    let mut count = call.result.max(0) as u64;
    loop {
        let left = deadline.map(Deadline::span_left);
        let rest = events + count * EVENT_LEN;
        let arguments = [
            context,
            least - count,
            most - count,
            rest,
            address_of(&left),
            masks,
        ];
        // SAFETY: this is the program's call, for the rest of its array.
        let outcome = unsafe { call.block(call.number as c_long, &arguments, has_mask) };
        count += outcome.result.max(0) as u64;
        if !outcome.may_be_cut_short() || count >= least {
            return outcome.or_count(count);
        }
    }
}

/// # Safety
/// The call must be `io_uring_enter`.
#[inline(never)]
pub unsafe fn finish_ring(call: Unfinished) -> i64 {
    let [ring, _, to_complete, flags, argument, argument_len] = call.arguments;
    // A timeout in the ring ends a wait for several completions with fewer, and a second wait might
    // never end.
    if to_complete as u32 > 1 && call.was_asleep == 0 && call.result != INTERRUPTED {
        return call.result;
    }
    let is_extended = flags & (RING_EXTENDED | RING_REGISTERED) == RING_EXTENDED && argument != 0;
    // SAFETY: with that flag, the call has read such a structure there.
    let mut own =
        is_extended.then(|| unsafe { (argument as *const RingArgument).read_unaligned() });
    let has_mask = own.map_or(flags & RING_EXTENDED == 0 && argument != 0, |own| {
        own.mask != 0
    });
    // SAFETY: that is the call's timeout.
    let deadline = own
        .filter(|_| flags & RING_ABSOLUTE == 0)
        .and_then(|own| unsafe { deadline(call, own.timeout) });
    loop {
        let left = deadline.map(Deadline::span_left);
        let mut arguments = [ring, 0, to_complete, flags, argument, argument_len];
        if let Some(own) = own.as_mut().filter(|_| left.is_some()) {
            own.timeout = address_of(&left);
            arguments[4] = &raw const *own as u64;
        }
        // SAFETY: this is the program's call, with nothing more to submit.
        let outcome = unsafe { call.block(call.number as c_long, &arguments, has_mask) };
        // A wait that ends early returns zero if there is any completion at all.
        let may_be_cut_short = outcome.is_void() || outcome.was_stopped && outcome.result == 0;
        if !may_be_cut_short {
            let submitted = call.result.max(0) as u64;
            return outcome.or_count(submitted);
        }
    }
}
