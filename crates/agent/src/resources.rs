//! Threads, handles and mappings. The first two are counted as blocks at addresses that no program
//! has. Mappings can be split and overlaid, so the recorder works those out from a ring of events.

use crate::call::Call;
use crate::cpu::Caller;
use crate::os;
use crate::table::Block;
use crate::thread::place;
use crate::tracker::Tracker;
use crate::unwind;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use ledger::table::{COARSE_BITS, address_of};
use ledger::{Frame, Header, MAP_EVENTS, MapChange, Resource};

/// Runs `work` inside the agent. A `vfork` child has its parent's memory and handles of its own.
fn inside(work: impl FnOnce(Call) -> Option<()>) {
    let Some(call) = Call::enter() else { return };
    if call.tracker.pid == os::process_id() && work(call).is_none() {
        call.tracker.header().counts.drop_one();
    }
    call.move_to(place::PROGRAM);
}

fn forget(call: Call, address: u64) {
    let inherited = |block: &Block| block.stack < call.tracker.stacks.first();
    if let Some(block) = call
        .tracker
        .table
        .remove(address)
        .filter(|block| !inherited(block))
    {
        call.tally_free(block, 1);
    }
}

/// A thread may be joined, or detach itself, before its maker is back in the agent. Both come
/// here, and this is true for the second.
fn is_second(tracker: &Tracker, address: u64) -> Option<bool> {
    Some(
        tracker
            .table
            .word(address + (2 << COARSE_BITS), &tracker.arena)?
            .fetch_xor(2, AcqRel)
            != 0,
    )
}

/// Notes a resource that the caller has just made.
pub fn made(caller: Caller, resource: Resource, key: u64, size: u64) {
    inside(|call| {
        let (tracker, address) = (call.tracker, address_of(resource, key));
        let callers = unwind::stack(tracker, call.thread, caller).id();
        let stack = tracker
            .stacks
            .marked(tracker, Frame::of_resource(resource), callers)?;
        // The key's last owner may have gone by a way that is not hooked.
        forget(call, address);
        call.insert_into(&tracker.table, address, size, stack)?;
        if resource == Resource::Thread && is_second(tracker, address)? {
            forget(call, address);
        }
        Some(())
    });
}

/// Forgets a resource. Call it before the system can hand its key out again, where that is possible.
pub fn released(resource: Resource, key: u64) {
    inside(|call| {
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
    let stack = caller.and_then(|caller| {
        let call = Call::enter()?;
        let stack = unwind::stack(call.tracker, call.thread, caller);
        call.move_to(place::PROGRAM);
        Some(stack.id())
    });
    tracker.visit(|| announce(tracker.header(), range, change, stack.unwrap_or(0)));
}

fn announce(header: &Header, range: Range<usize>, change: MapChange, stack: u32) {
    let number = header.map_count.fetch_add(1, Relaxed);
    let event = &header.map_events[number as usize % MAP_EVENTS];
    event.number.store(0, Relaxed);
    core::sync::atomic::fence(Release);
    event.span.set(range.start as u64..range.end as u64);
    event.change.store(change as u32, Relaxed);
    event.stack.store(stack, Relaxed);
    event.read_in.store(0, Relaxed);
    event.number.store(number.wrapping_add(1) as u32, Release);
    if number.wrapping_add(1).is_multiple_of(MAP_EVENTS as u64 / 8) {
        os::ring(&header.mailbox);
    }
}
