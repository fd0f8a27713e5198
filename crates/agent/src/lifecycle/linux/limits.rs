//! Keeps the agent's memory from using up a limit that is the program's.
//!
//! While its address space or its data size is limited, the agent tests now and then that there is
//! room for what the program asks and a margin more. If not, it *sheds* its tracking: it has the
//! process scanned one last time, and gives its memory back.

use super::stop;
use crate::mailbox::linux as mailbox;
use crate::os::linux::limits::{read_into, soft_limit};
use crate::os::linux::{memory, procfs, threads};
use crate::tracking::linux::own_tracker;
use crate::tracking::{Tracker, current};
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use ledger::{Limit, Request};
use libc::RLIMIT_MEMLOCK;

/// The margin is for what no hook announces: stacks that grow, libraries, and an allocator's next
/// chunk. It is two of the usual stacks, or this fraction of the limit if that is more.
const LEAST_MARGIN: usize = 16 << 20;
const MARGIN_SHARE: usize = 32;
/// The room is tested again after so many bytes have been asked for.
const TEST_STEP: usize = 1 << 20;
/// How long a thread waits for another to finish shedding.
const SHEDDING_MILLISECONDS: u32 = 10_000;

/// How many bytes were asked for since the last test, and how many the agent had taken by then.
static ASKED: AtomicUsize = AtomicUsize::new(TEST_STEP);
static TAKEN: AtomicUsize = AtomicUsize::new(0);
/// The thread that is shedding, or zero.
static SHEDDER: AtomicU32 = AtomicU32::new(0);

/// Call it when the program has changed a limit.
pub fn changed() {
    if let Some(tracker) = own_tracker() {
        read_into(&tracker.header().limits);
        ASKED.store(TEST_STEP, Relaxed);
        make_room(0..=0);
    }
}

/// Call it outside the agent, before the program takes a number of bytes that is within `needed`.
#[inline(always)]
pub fn make_room(needed: RangeInclusive<usize>) {
    match current::tracker() {
        Some(tracker) if tracker.header().limits.is_any() => {
            heed(tracker, *needed.start(), *needed.end())
        }
        None if SHEDDER.load(Relaxed) != 0 => await_shedder(),
        _ => {}
    }
}

#[cold]
#[inline(never)]
fn heed(tracker: &'static Tracker, least: usize, most: usize) {
    if current::is_in_hook() {
        return;
    }
    let limits = &tracker.header().limits;
    if limits.is_group_full.load(Relaxed) != 0 {
        return shed(tracker, Limit::ControlGroup);
    }
    let Some((kind, limit)) = limits.lowest() else {
        return;
    };
    // The agent takes a new part of its table when the heap has grown, also by blocks that are not
    // counted here.
    let taken = tracker.arena().allowance.spent();
    let has_grown = taken.wrapping_sub(TAKEN.load(Relaxed)) >= TEST_STEP;
    let asked = ASKED
        .fetch_add(most.min(TEST_STEP), Relaxed)
        .saturating_add(most);
    // A sample stands for many blocks.
    let is_sampling = tracker.sampling.samples.is_some();
    let is_test_due = asked >= TEST_STEP || has_grown || is_sampling;
    let fails_anyway = most as u64 > limit;
    if fails_anyway || !is_test_due {
        return;
    }
    ASKED.store(0, Relaxed);
    TAKEN.store(taken, Relaxed);
    let has_room = |len| memory::has_room(len, limits.data_size.load(Relaxed) != 0);
    let margin = LEAST_MARGIN.max(limit as usize / MARGIN_SHARE);
    if has_room(most.saturating_add(margin)) {
        return;
    }
    // A program that asks for far more than there is gains nothing by the agent's going.
    let would_help = has_room(least.saturating_sub(footprint(tracker))) || !has_room(margin);
    if would_help {
        shed(tracker, kind);
    }
}

/// How many bytes shedding would give back.
fn footprint(tracker: &Tracker) -> usize {
    let tables = &tracker.arena().tables;
    let tables_len = tracker.visit(|| tables.regions().map(|region| region.len()).sum());
    tables_len.unwrap_or(0) + tracker.storage.ledger.mapping().len()
}

fn await_shedder() {
    // A thread inside a hook is one that the shedder waits for.
    if current::is_in_hook() {
        return;
    }
    for _ in 0..SHEDDING_MILLISECONDS {
        let shedder = SHEDDER.load(Acquire);
        if shedder == 0 || shedder == threads::thread_id() {
            return;
        }
        threads::pause();
    }
}

/// A child has a copy of the word, and not the thread that it names.
pub fn forget_shedder() {
    SHEDDER.store(0, Relaxed);
}

fn shed(tracker: &'static Tracker, limit: Limit) {
    // A `vfork` child must leave its parent's tracking alone.
    if tracker.pid != threads::process_id() {
        return;
    }
    if SHEDDER
        .compare_exchange(0, threads::thread_id(), AcqRel, Acquire)
        .is_err()
    {
        return await_shedder();
    }
    if tracker.is_current() {
        // A scan takes memory, of which a control group has none by now.
        if limit != Limit::ControlGroup {
            mailbox::tell(tracker.header(), Request::Shedding);
        }
        tracker.header().limits.shed_for.store(limit as u32, SeqCst);
        stop::end_tracking(tracker);
    }
    SHEDDER.store(0, Release);
}

/// Stands in for `mlockall`, which refuses a process that has mapped more than it may lock.
/// `real` returns whether it worked.
pub fn lock_all(flags: i32, real: impl Fn() -> bool) -> bool {
    let Some(tracker) = own_tracker() else {
        return real();
    };
    let mut is_locked = real();
    if !is_locked && flags & libc::MCL_CURRENT != 0 && !current::is_in_hook() {
        let limit = soft_limit(RLIMIT_MEMLOCK as usize);
        let is_in_the_way = |mapped: usize| {
            mapped as u64 > limit && mapped.saturating_sub(footprint(tracker)) as u64 <= limit
        };
        if procfs::mapped_bytes().is_none_or(is_in_the_way) {
            shed(tracker, Limit::LockedMemory);
            is_locked = real();
        }
    }
    if is_locked {
        keep_unlocked(tracker);
    }
    is_locked
}

/// Leaves the program all that it may lock, now and as the agent maps more.
pub fn keep_unlocked(tracker: &Tracker) {
    memory::UNDOES_LOCKS.store(true, Relaxed);
    for region in tracker.arena().lasting.regions() {
        memory::unlock(region);
    }
    tracker.visit(|| {
        for region in tracker.arena().tables.regions() {
            memory::unlock(region);
        }
        memory::unlock(tracker.storage.ledger.mapping());
    });
}
