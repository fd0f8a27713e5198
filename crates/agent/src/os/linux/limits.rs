//! Keeps the agent's memory from using up a limit that is the program's.
//!
//! While its address space or its data size is limited, the agent tests now and then that there is
//! room for what the program asks and a margin more. If not, it *sheds* its tracking: it has the
//! process scanned one last time, and gives its memory back.

use super::arch::syscall;
use super::{late, mailbox, memory, procfs, start, threads};
use crate::call::Call;
use crate::tracker::Tracker;
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use ledger::{Limit, Request};
use libc::{RLIMIT_AS, RLIMIT_DATA, RLIMIT_MEMLOCK, SYS_prlimit64};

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

/// The soft limit on a resource.
pub fn soft_limit(resource: usize) -> u64 {
    let mut limit = [u64::MAX; 2];
    // SAFETY: the call only fills in the pair.
    unsafe { syscall(SYS_prlimit64, [0, resource, 0, limit.as_mut_ptr() as usize]) };
    limit[0]
}

/// Notes the process's limits in its ledger.
pub fn read_into(limits: &ledger::Limits) {
    limits.set(
        soft_limit(RLIMIT_AS as usize),
        soft_limit(RLIMIT_DATA as usize),
    );
}

/// Call it when the program has changed a limit.
pub fn changed() {
    if let Some(tracker) = start::own_tracker() {
        read_into(&tracker.header().limits);
        ASKED.store(TEST_STEP, Relaxed);
        make_room(0..=0);
    }
}

/// Call it outside the agent, before the program takes a number of bytes that is within `needed`.
#[inline(always)]
pub fn make_room(needed: RangeInclusive<usize>) {
    match start::tracker().get() {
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
    if Call::is_under_way() {
        return;
    }
    let limits = &tracker.header().limits;
    if limits.is_group_full.load(Relaxed) != 0 {
        return shed(tracker, Limit::ControlGroup);
    }
    let Some((kind, limit)) = limits.lowest() else {
        return;
    };
    // The agent takes a new part of its table when the heap has grown, also by blocks that are not counted here.
    let taken = tracker.arena.allowance.spent();
    let asked = ASKED
        .fetch_add(most.min(TEST_STEP), Relaxed)
        .saturating_add(most);
    let has_grown = taken.wrapping_sub(TAKEN.load(Relaxed)) >= TEST_STEP;
    // A sample stands for many blocks.
    if most as u64 > limit || asked < TEST_STEP && !has_grown && tracker.samples.is_none() {
        return;
    }
    ASKED.store(0, Relaxed);
    TAKEN.store(taken, Relaxed);
    let has_room = |len| memory::has_room(len, limits.data_size.load(Relaxed) != 0);
    let margin = LEAST_MARGIN.max(limit as usize / MARGIN_SHARE);
    // A program that asks for far more than there is gains nothing by the agent's going.
    let would_help = || has_room(least.saturating_sub(footprint(tracker))) || !has_room(margin);
    if !has_room(most.saturating_add(margin)) && would_help() {
        shed(tracker, kind);
    }
}

/// How many bytes shedding would give back.
fn footprint(tracker: &Tracker) -> usize {
    let regions = || {
        tracker
            .arena
            .tables
            .regions()
            .map(|region| region.len())
            .sum::<usize>()
    };
    tracker.visit(regions).unwrap_or(0) + tracker.shared.mapping().len()
}

fn await_shedder() {
    let is_busy = |_: &u32| ![0, threads::thread_id()].contains(&SHEDDER.load(Acquire));
    // A thread inside a hook is one that the shedder waits for.
    if !Call::is_under_way() {
        (0..SHEDDING_MILLISECONDS)
            .take_while(is_busy)
            .for_each(|_| threads::pause());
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
            mailbox::ask(tracker.header(), Request::Shedding, || (), || ());
        }
        tracker.header().limits.shed_for.store(limit as u32, SeqCst);
        late::end_tracking(tracker);
    }
    SHEDDER.store(0, Release);
}

/// Stands in for `mlockall`, which refuses a process that has mapped more than it may lock.
/// `real` returns whether it worked.
pub fn lock_all(flags: i32, real: impl Fn() -> bool) -> bool {
    let Some(tracker) = start::own_tracker() else {
        return real();
    };
    let mut is_locked = real();
    if !is_locked && flags & libc::MCL_CURRENT != 0 && !Call::is_under_way() {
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
    tracker.arena.lasting.regions().for_each(memory::unlock);
    tracker.visit(|| {
        tracker.arena.tables.regions().for_each(memory::unlock);
        memory::unlock(tracker.shared.mapping());
    });
}
