//! Gives each heap a small id, and lists a heap's blocks.

use super::start::tracker;
use super::threads::keeping_last_error;
use crate::call::Call;
use crate::tracker::Tracker;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use ledger::HEAPS;
use windows_sys::Win32::System::Memory::{GetProcessHeap, HeapSize, HeapWalk, PROCESS_HEAP_ENTRY};

const ID_SHIFT: u32 = 48;
const DESTROYED: u64 = ledger::Heap::DESTROYED;
const ENTRY_BUSY: u16 = 4;

/// Recent heaps, by their handles.
static CACHE: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

/// A heap's handle, with its id in the top bits.
#[derive(Clone, Copy)]
pub struct Heap(u64);

#[inline(always)]
fn cached(handle: usize) -> &'static AtomicU64 {
    &CACHE[(handle >> 16 ^ handle >> 26) % CACHE.len()]
}

/// The records that have ids of their own.
fn records(tracker: &Tracker) -> &'static [ledger::Heap] {
    &tracker.header().heaps[..HEAPS - 1]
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
    let claim = |record: &ledger::Heap| match record.handle.load(Acquire) {
        0 => record
            .handle
            .compare_exchange(0, handle as u64, AcqRel, Acquire)
            .map_or_else(|won| won, |_| handle as u64),
        found => found,
    };
    records(tracker)
        .iter()
        .position(|record| claim(record) == handle as u64)
}

impl Heap {
    pub const MANY: bool = true;
    /// For a stack that names no heap, or a block that must not be measured.
    pub const NONE: Heap = Heap(0);

    #[inline(always)]
    pub fn of(handle: usize) -> Heap {
        let heap = Heap(cached(handle).load(Relaxed));
        if heap.handle() == handle {
            heap
        } else {
            Self::look_up(handle)
        }
    }

    /// For a call that needs no id.
    #[inline(always)]
    pub fn unnamed(handle: usize) -> Heap {
        Heap(handle as u64)
    }

    #[cold]
    fn look_up(handle: usize) -> Heap {
        // A heap allocates from itself while it is being created, before it has its creator's id.
        let Some(tracker) = tracker().get().filter(|_| !Call::is_under_way()) else {
            return Heap(handle as u64);
        };
        let heap = Heap(
            handle as u64 | (find_or_add(tracker, handle).unwrap_or(HEAPS - 1) as u64) << ID_SHIFT,
        );
        cached(handle).store(heap.0, Relaxed);
        heap
    }

    #[inline(always)]
    pub fn id(self) -> u16 {
        (self.0 >> ID_SHIFT) as u16
    }

    #[inline(always)]
    fn handle(self) -> usize {
        (self.0 & ((1 << ID_SHIFT) - 1)) as usize
    }

    /// The size of a block that the program is about to free.
    pub fn size_of(self, address: usize) -> u64 {
        if self.handle() == 0 {
            return 0;
        }
        // SAFETY: a block that may be freed may also be measured.
        let size = keeping_last_error(|| unsafe { HeapSize(self.handle() as _, 0, address as _) });
        if size == usize::MAX { 0 } else { size as u64 }
    }
}

pub fn process_heap() -> usize {
    // SAFETY: the call has no effect.
    unsafe { GetProcessHeap() as usize }
}

/// Starts afresh for a new tracker, with the process's own heap as id zero.
pub fn begin(tracker: &Tracker) {
    CACHE.iter().for_each(|entry| entry.store(0, Relaxed));
    find_or_add(tracker, process_heap());
}

/// Notes a new heap, before the program knows its handle.
pub fn created(tracker: &Tracker, handle: usize, creator: u32) {
    // The end of an earlier heap with this handle may have gone unseen.
    destroyed(tracker, handle);
    let take_over = |record: &ledger::Heap| {
        let revive = |old: u64| (old & DESTROYED != 0).then_some(handle as u64);
        record.creator.load(Relaxed) == creator
            && record.handle.fetch_update(AcqRel, Acquire, revive).is_ok()
    };
    if !records(tracker)
        .iter()
        .take_while(|record| record.handle.load(Relaxed) != 0)
        .any(take_over)
        && let Some(record) = find_or_add(tracker, handle).and_then(|id| records(tracker).get(id))
    {
        record.creator.store(creator, Release);
    }
}

/// Notes a heap's end, and says whether it may have tracked blocks.
pub fn destroyed(tracker: &Tracker, handle: usize) -> bool {
    cached(handle).store(0, Relaxed);
    let record = find(tracker, handle).and_then(|id| records(tracker).get(id));
    record
        .inspect(|record| _ = record.handle.fetch_or(DESTROYED, Release))
        .is_some()
        || records(tracker)
            .last()
            .is_some_and(|last| last.handle.load(Relaxed) != 0)
}

/// Passes on the address and the size of each of a heap's blocks.
///
/// # Safety
/// `handle` must be a heap that no other thread is changing.
pub unsafe fn walk(handle: usize, mut visit: impl FnMut(usize, usize)) {
    let mut entry = PROCESS_HEAP_ENTRY::default();
    keeping_last_error(|| {
        // SAFETY: the caller vouches for the heap, and the entry is the one that the last call gave.
        while unsafe { HeapWalk(handle as _, &mut entry) } != 0 {
            if entry.wFlags & ENTRY_BUSY != 0 {
                visit(entry.lpData as usize, entry.cbData as usize);
            }
        }
    });
}
