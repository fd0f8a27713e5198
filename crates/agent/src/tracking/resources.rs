//! Threads, handles and mappings. The first two are counted as blocks at addresses that no program
//! has. Mappings can be split and overlaid, so the recorder works those out from a ring of events.

use super::call::Call;
use super::events;
use super::tracker::Tracker;
use crate::os;
use crate::tables::WeightedBlock;
use crate::unwind::Caller;
use core::ops::Range;
use core::sync::atomic::Ordering::AcqRel;
use ledger::table::{COARSE_BITS, address_of};
use ledger::{Frame, MapChange, Resource};

/// Runs `work` inside the agent, and counts a loss if it fails.
fn inside_agent(work: impl FnOnce(Call) -> Option<()>) {
    let Some(call) = Call::enter() else { return };
    // A `vfork` child has its parent's memory, but handles of its own.
    let is_own_process = call.tracker.pid == os::process_id();
    if is_own_process && work(call).is_none() {
        call.tracker.header().counts.drop_one();
    }
    call.leave();
}

fn forget(call: Call, address: u64) {
    let Some(block) = call.tracker.blocks.remove(address) else {
        return;
    };
    let is_inherited = block.stack < call.tracker.unwinder.stacks.first_id();
    if !is_inherited {
        call.tally_free(WeightedBlock::single(block));
    }
}

/// A thread may be joined, or detach itself, before its maker is back in the agent. Both come
/// here, and this is true for the second.
fn is_second(tracker: &Tracker, address: u64) -> Option<bool> {
    // The lowest bit would make the cell a block's.
    const HAS_ARRIVED: u64 = 2;
    // A resource's first two cells are for it and for its size.
    let third_cell = address + (2 << COARSE_BITS);
    let flag = tracker.blocks.coarse_word(third_cell, tracker.arena())?;
    Some(flag.fetch_xor(HAS_ARRIVED, AcqRel) != 0)
}

/// Notes a resource that the caller has just made.
pub fn made(caller: Caller, resource: Resource, key: u64, size: u64) {
    inside_agent(|call| {
        let tracker = call.tracker;
        let address = address_of(resource, key);
        let callers = call.stack(caller).id();
        let marker = Frame::of_resource(resource);
        let stack = tracker
            .unwinder
            .stacks
            .marked(&tracker.storage, marker, callers)?;
        // The key's last owner may have gone by a way that is not hooked.
        forget(call, address);
        call.insert_into(&tracker.blocks, address, size, stack)?;
        if resource == Resource::Thread && is_second(tracker, address)? {
            forget(call, address);
        }
        Some(())
    });
}

/// Forgets a resource. Call it before the system can hand its key out again, where that is
/// possible.
pub fn released(resource: Resource, key: u64) {
    inside_agent(|call| {
        let address = address_of(resource, key);
        if resource != Resource::Thread || is_second(call.tracker, address)? {
            forget(call, address);
        }
        Some(())
    });
}

/// Notes a change to `range`. Call it before an unmap and after a map, so that the events are in
/// the order in which the addresses changed hands.
pub fn remapped(tracker: &Tracker, range: Range<usize>, change: MapChange, caller: Option<Caller>) {
    let mut stack = None;
    if let Some(caller) = caller
        && let Some(call) = Call::enter()
    {
        stack = Some(call.stack(caller).id());
        call.leave();
    }
    events::keep_map_change(tracker, range, change, stack);
}
