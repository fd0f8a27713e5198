//! The common case of an allocation and of a free: a remembered stack, an open tally and a block of
//! ordinary size. Anything else falls back to [`Call`], which can do everything.
//!
//! The cost here is the count of instructions. So every rare condition is folded into one compare
//! with the thread's stamp, and the fallbacks are tail calls, which need no registers saved.

use super::call::Call;
use super::thread::place;
use crate::tables::{Block, count_block};
use crate::unwind::{Caller, MemoEntry};
use ledger::table::LARGE;

/// Enters the agent if the thread is tracked, in the program, and up to date with the clock.
#[inline(always)]
fn enter() -> Option<Call> {
    let call = Call::unchecked()?;
    if call.place() != place::PROGRAM {
        return None;
    }
    call.move_to(place::AGENT);
    // No two trackers have the same stamp, so this also shows that the state is this tracker's.
    if call.thread.stamp.get() != call.tracker.storage.stamp() {
        call.leave();
        return None;
    }
    Some(call)
}

/// Gets ready to call the real allocator, if the block is of ordinary size and the caller's stack
/// is remembered.
#[inline(always)]
pub fn before_allocation(caller: Caller, size: usize) -> Option<(Call, MemoEntry)> {
    if size as u64 >= LARGE {
        return None;
    }
    let call = enter()?;
    let entry = call.thread.memo.find(caller);
    // One store for both outcomes leaves the compiler more registers than an early return does.
    let next_place = if entry.is_some() {
        place::ALLOCATOR
    } else {
        place::PROGRAM
    };
    call.move_to(next_place);
    Some((call, entry?))
}

/// Notes the real allocator's result, and leaves the agent. If that takes more than a store to the
/// table and two to the journal, it returns false and is still inside.
#[inline(always)]
pub fn after_allocation(call: Call, entry: MemoEntry, address: usize, size: usize) -> bool {
    call.move_to(place::AGENT);
    let block = Block {
        size: size as u64,
        stack: entry.stack(),
        born: call.thread.journal.tick(),
    };
    let Some(tally) = entry.tally().get() else {
        return false;
    };
    // The entry's tally may be of an earlier tick, or by now another stack's.
    if !tally.is_for(block.stack, block.born) {
        return false;
    }
    if !call.tracker.blocks.try_insert(address as u64, block) {
        return false;
    }
    count_block(&tally.allocated, block.size);
    call.leave();
    true
}

/// Gives the entry its stack's tally of this tick, so that the next allocation finds it.
#[inline(always)]
pub fn renew_tally(call: Call, entry: MemoEntry) {
    let journal = &call.thread.journal;
    let now = journal.tick();
    entry
        .tally()
        .set(journal.tally(&call.tracker.storage, entry.stack(), now, now));
}

/// Forgets a block and counts its free. If it returns false, it has done nothing.
#[inline(always)]
pub fn free(address: usize) -> bool {
    let Some(call) = enter() else { return false };
    let count = |block: Block| {
        let Some(tally) = call.thread.journal.open_tally(block.stack, block.born) else {
            return false;
        };
        count_block(&tally.freed, block.size);
        true
    };
    let is_done = call.tracker.blocks.try_remove(address as u64, count);
    call.leave();
    is_done
}
