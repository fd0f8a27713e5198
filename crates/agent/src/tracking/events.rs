//! The ledger's two rings of single events: allocations and frees, and changes to mappings.

use super::tracker::Tracker;
use crate::{mailbox, os};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::fence;
use ledger::{EVENTS, MAP_EVENTS, MapChange};

/// How long a trace waits for a recorder that is busy, before the program goes on without it.
const TRACE_NANOSECONDS: u64 = 5_000_000_000;
/// The recorder is woken after so many events, which is well before each ring is full.
const EVENTS_PER_WAKE: u32 = EVENTS as u32 / 4;
const MAP_EVENTS_PER_WAKE: u64 = MAP_EVENTS as u64 / 8;

#[inline(always)]
pub fn keep_allocation(tracker: &Tracker, address: u64, size: u64, stack: u32) {
    keep(tracker, address, size, stack, false);
}

#[inline(always)]
pub fn keep_free(tracker: &Tracker, address: u64, size: u64, stack: u32) {
    keep(tracker, address, size, stack, true);
}

/// Keeps one event, or notes that there is no more room for them.
#[cold]
fn keep(tracker: &Tracker, address: u64, size: u64, stack: u32, is_free: bool) {
    let Some(number) = claim(tracker) else {
        // Only the checking mode still keeps calls off the fast path.
        tracker
            .is_careful
            .store(tracker.unwinder.checks_stacks, Relaxed);
        return;
    };
    let event = &tracker.header().events[number % EVENTS];
    event.address.store(address, Relaxed);
    event.size.store(size, Relaxed);
    event.stack.store(stack, Relaxed);
    event.freed.store(is_free.into(), Relaxed);
    event.time.store(os::now(), Release);
}

/// The number of the next event, once the ring has room. Only a trace waits for that.
fn claim(tracker: &Tracker) -> Option<usize> {
    let header = tracker.header();
    let mut full_since = None;
    while header.events_ended.load(Relaxed) == 0 {
        let released = header.events_released.load(Acquire);
        let is_traced = header.trace.load(Relaxed) != 0;
        let step = |count: u32| {
            let has_room = count.wrapping_sub(released) < EVENTS as u32;
            has_room.then_some(count.wrapping_add(1))
        };
        if let Ok(number) = header.event_count.fetch_update(Relaxed, Relaxed, step) {
            if is_traced && number.is_multiple_of(EVENTS_PER_WAKE) {
                mailbox::ring(&header.mailbox);
            }
            return Some(number as usize);
        }
        if !tracker.is_current() {
            break;
        }
        let since = *full_since.get_or_insert_with(os::now);
        if !is_traced || !wait_for_room(tracker, released, since) {
            header.events_ended.store(1, Relaxed);
            break;
        }
    }
    None
}

/// Waits until the recorder has released more events than `released`, or tracking has stopped.
/// False if the recorder is gone or takes too long.
fn wait_for_room(tracker: &Tracker, released: u32, since: u64) -> bool {
    let header = tracker.header();
    let is_late = || os::now().saturating_sub(since) > TRACE_NANOSECONDS;
    let is_over =
        || header.events_released.load(Relaxed) != released || !tracker.is_current() || is_late();
    mailbox::ring(&header.mailbox);
    mailbox::wait(header, is_over) && !is_late()
}

/// Keeps a change to a mapping, unless tracking has stopped. It needs no [`super::Call`].
pub fn keep_map_change(
    tracker: &Tracker,
    range: Range<usize>,
    change: MapChange,
    stack: Option<u32>,
) {
    tracker.visit(|| {
        let header = tracker.header();
        let number = header.map_count.fetch_add(1, Relaxed);
        let event = &header.map_events[number as usize % MAP_EVENTS];
        // The number works as a sequence lock: the recorder skips an event that is being written.
        event.number.store(0, Relaxed);
        fence(Release);
        event.span.set(range.start as u64..range.end as u64);
        event.change.store(change as u32, Relaxed);
        event.stack.store(stack.unwrap_or(0), Relaxed);
        event.read_in.store(0, Relaxed);
        let count = number.wrapping_add(1);
        event.number.store(count as u32, Release);
        if count.is_multiple_of(MAP_EVENTS_PER_WAKE) {
            mailbox::ring(&header.mailbox);
        }
    });
}
