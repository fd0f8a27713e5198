//! Gives each heap a small id, which is its place among the ledger's records of heaps.

use crate::os::Heap;
use crate::os::windows::heap::process_heap;
use crate::tracking::current;
use crate::tracking::tracker::Tracker;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use ledger::HEAPS;

/// The id of all the heaps that there is no record for.
const SHARED_ID: usize = HEAPS - 1;
const DESTROYED: u64 = ledger::Heap::DESTROYED;

/// Recent heaps, by their handles.
static CACHE: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

#[inline(always)]
fn cached(handle: usize) -> &'static AtomicU64 {
    // A handle is the start of an allocation, so its low 16 bits tell nothing.
    &CACHE[(handle >> 16 ^ handle >> 26) % CACHE.len()]
}

/// The records that have ids of their own.
fn records(tracker: &Tracker) -> &'static [ledger::Heap] {
    &tracker.header().heaps[..SHARED_ID]
}

fn find(tracker: &Tracker, handle: usize) -> Option<usize> {
    let handles = records(tracker)
        .iter()
        .map(|record| record.handle.load(Acquire));
    handles
        .take_while(|found| *found != 0)
        .position(|found| found == handle as u64)
}

/// Records are claimed in order, so two threads that meet the same heap agree on its id.
fn find_or_add(tracker: &Tracker, handle: usize) -> Option<usize> {
    let handle = handle as u64;
    records(tracker).iter().position(|record| {
        let found = record.handle.load(Acquire);
        if found != 0 {
            return found == handle;
        }
        match record.handle.compare_exchange(0, handle, AcqRel, Acquire) {
            Ok(_) => true,
            Err(winner) => winner == handle,
        }
    })
}

/// The heap with this handle, with its id.
#[inline(always)]
pub fn named(handle: usize) -> Heap {
    let heap = Heap::from_bits(cached(handle).load(Relaxed));
    if heap.handle() == handle {
        heap
    } else {
        look_up(handle)
    }
}

#[cold]
fn look_up(handle: usize) -> Heap {
    // A heap allocates from itself while it is being created, before it has its creator's id.
    let Some(tracker) = current::tracker().filter(|_| !current::is_in_hook()) else {
        return Heap::unnamed(handle);
    };
    let heap = Heap::new(
        handle,
        find_or_add(tracker, handle).unwrap_or(SHARED_ID) as u16,
    );
    cached(handle).store(heap.to_bits(), Relaxed);
    heap
}

/// Starts afresh for a new tracker, with the process's own heap as id zero.
pub fn begin(tracker: &Tracker) {
    for entry in &CACHE {
        entry.store(0, Relaxed);
    }
    find_or_add(tracker, process_heap());
}

/// Notes a new heap, before the program knows its handle.
pub fn created(tracker: &Tracker, handle: usize, creator: u32) {
    // The end of an earlier heap with this handle may have gone unseen.
    destroyed(tracker, handle);
    // A program that makes and destroys heaps over and over must not use up the ids.
    let revive = |old: u64| (old & DESTROYED != 0).then_some(handle as u64);
    let used = records(tracker)
        .iter()
        .take_while(|record| record.handle.load(Relaxed) != 0);
    for record in used {
        if record.creator.load(Relaxed) == creator
            && record.handle.fetch_update(AcqRel, Acquire, revive).is_ok()
        {
            return;
        }
    }
    if let Some(record) = find_or_add(tracker, handle).and_then(|id| records(tracker).get(id)) {
        record.creator.store(creator, Release);
    }
}

/// Notes a heap's end, and says whether it may have tracked blocks.
pub fn destroyed(tracker: &Tracker, handle: usize) -> bool {
    cached(handle).store(0, Relaxed);
    if let Some(record) = find(tracker, handle).and_then(|id| records(tracker).get(id)) {
        record.handle.fetch_or(DESTROYED, Release);
        return true;
    }
    // Once all records are used, it may be one of those that share an id.
    records(tracker)
        .last()
        .is_some_and(|last| last.handle.load(Relaxed) != 0)
}
