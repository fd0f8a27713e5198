//! The common case of an allocation and of a free: a remembered stack, an open tally and a block of
//! ordinary size. Anything else falls back to [`crate::call`], which can do everything.
//!
//! The cost here is the count of instructions. So every rare condition is folded into one compare
//! with the thread's stamp, and the fallbacks are tail calls, which need no registers saved.

use crate::call::{self, Call};
use crate::cpu::Caller;
use crate::journal::add;
use crate::os;
use crate::sampling::{self, Skipped};
use crate::thread::place;
use crate::unwind::{Remembered, Stack};
use ledger::table::LARGE;

/// Enters the agent if the thread is tracked, in the program, and up to date with the clock.
#[inline(always)]
fn enter() -> Option<Call> {
    let call = Call::unchecked().filter(|call| call.place() == place::PROGRAM)?;
    call.move_to(place::AGENT);
    if call.thread.stamp.get() != call.tracker.stamp() {
        call.move_to(place::PROGRAM);
        return None;
    }
    Some(call)
}

/// Gets ready to call the real allocator, if the block is of ordinary size and the caller's stack is remembered.
#[inline(always)]
pub fn before(caller: Caller, size: usize) -> Option<(Call, Remembered)> {
    ((size as u64) < LARGE).then_some(())?;
    let call = enter()?;
    let remembered = call.thread.memo.find(caller);
    call.move_to(if remembered.is_some() {
        place::ALLOCATOR
    } else {
        place::PROGRAM
    });
    Some((call, remembered?))
}

/// Notes the real allocator's result, leaves the agent, and returns `address`.
#[inline(always)]
pub fn after(call: Call, remembered: Remembered, address: usize, size: usize) -> usize {
    call.move_to(place::AGENT);
    let (stack, born) = (remembered.id(), call.thread.journal.tick());
    if let Some(tally) = remembered
        .tally()
        .get()
        .filter(|tally| tally.is_for(stack, born))
        && call
            .tracker
            .table
            .insert_ordinary(address as u64, size as u64, stack, born)
    {
        add(&tally.allocated, size as u64);
        call.move_to(place::PROGRAM);
        return address;
    }
    after_slowly(call, remembered, address, size)
}

#[inline(never)]
fn after_slowly(call: Call, remembered: Remembered, address: usize, size: usize) -> usize {
    let (journal, stack) = (&call.thread.journal, remembered.id());
    remembered
        .tally()
        .set(journal.tally(call.tracker, stack, journal.tick(), journal.tick()));
    let address = call.after(Stack::known(stack), address, size, size);
    // A heap of small blocks comes here each time that it has grown into a new leaf of the table.
    os::make_room(0..=0);
    address
}

/// As [`call::allocate`]. `real` takes the arguments, so that the fallback need not save them.
#[inline(always)]
pub fn allocate<A: Copy>(
    caller: Caller,
    size: usize,
    unwritten: usize,
    arguments: A,
    real: impl Fn(A) -> usize,
) -> usize {
    #[inline(never)]
    fn slowly<A>(
        caller: Caller,
        size: usize,
        unwritten: usize,
        arguments: A,
        real: impl Fn(A) -> usize,
    ) -> usize {
        call::allocate(caller, size, unwritten, || real(arguments))
    }
    #[inline(never)]
    fn quickly<A: Copy>(
        caller: Caller,
        size: usize,
        unwritten: usize,
        arguments: A,
        real: impl Fn(A) -> usize,
    ) -> usize {
        match before(caller, size) {
            Some((call, remembered)) => after(call, remembered, real(arguments), size),
            // As when `operator new` calls `malloc`.
            None if Call::unchecked().is_some_and(|call| call.place() == place::ALLOCATOR) => {
                real(arguments)
            }
            None => slowly(caller, size, unwritten, arguments, real),
        }
    }
    #[inline(never)]
    fn marked<A>(skipped: Skipped, arguments: A, real: impl Fn(A) -> usize) -> usize {
        skipped.call(|| real(arguments))
    }
    match sampling::skip(size) {
        Some(skipped) if skipped.is_plain() => real(arguments),
        Some(skipped) => marked(skipped, arguments, real),
        None => quickly(caller, size, unwritten, arguments, real),
    }
}

/// Forgets a block as [`call::free`] does. If it returns false, it has done nothing.
#[inline(always)]
pub fn free(address: usize) -> bool {
    let Some(call) = enter() else { return false };
    let done = call.tracker.table.remove_ordinary(address as u64, |block| {
        call.thread
            .journal
            .open_tally(block.stack, block.born)
            .map(|tally| add(&tally.freed, block.size))
    });
    call.move_to(place::PROGRAM);
    done
}
