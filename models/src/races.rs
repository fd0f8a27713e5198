//! Two threads at a time, in every order with up to three preemptions.

use crate::journals::Journals;
use crate::memory::{Local, Slot};
use crate::os;
use crate::tables::{Stacks, count_block};
use crate::tracking::{Thread, Tracker};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{CHUNK_TALLIES, root};
use std::ptr;

const ATOMICS: usize = 64;

/// Checks `race` in a fresh tracker, for which `prepare` has run alone.
fn check<T: 'static>(prepare: fn(&'static Tracker) -> T, race: fn(&'static Tracker, T)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(3));
    model.check(move || {
        let tracker = Tracker::new().unwrap();
        let prepared = prepare(tracker);
        core::race(ATOMICS, || race(tracker, prepared));
        // SAFETY: every thread was joined, and the tracker is not used again.
        unsafe { os::unmap_all() };
    });
}

/// Runs `work` on two threads, each with its id.
fn twice<T: 'static>(work: impl Fn(u32) -> T + Copy + 'static) -> [T; 2] {
    let run = move |id| {
        os::THREAD.with(|own| own.set(id));
        work(id)
    };
    let other = loom::thread::spawn(move || run(10));
    [run(11), other.join().unwrap()]
}

#[test]
fn the_arena_hands_out_no_byte_twice_and_lists_every_region() {
    // The first region has room for one of the two.
    const WORDS: usize = 3 << 17;
    check(
        |_| (),
        |tracker, ()| {
            let [first, second] = twice(move |_| {
                tracker
                    .storage
                    .arena
                    .slice::<AtomicU64>(WORDS)
                    .unwrap()
                    .as_ptr() as u64
            });
            assert!(first.abs_diff(second) >= WORDS as u64 * 8);
            let layout = &tracker.storage.header().layout;
            for start in [first, second] {
                let mut regions = layout
                    .regions
                    .iter()
                    .take(layout.region_count.load(Relaxed) as usize);
                assert!(regions.any(|span| span.get().contains(&start)
                    && start + WORDS as u64 * 8 <= span.get().end));
            }
        },
    );
}

#[test]
fn a_slot_is_filled_once() {
    check(
        |tracker| tracker.storage.arena.one::<Slot<AtomicU64>>().unwrap(),
        |tracker, slot| {
            twice(move |_| {
                tracker
                    .storage
                    .arena
                    .fill(slot)
                    .unwrap()
                    .fetch_add(1, Relaxed)
            });
            assert_eq!(slot.get().unwrap().load(Relaxed), 2);
        },
    );
}

#[test]
fn a_stacks_id_always_leads_to_its_frames() {
    check(
        |_| (),
        |tracker, ()| {
            twice(move |_| {
                let buffers = [0u64; 4].map(std::cell::Cell::new);
                // SAFETY: a `Local` is a transparent `Cell`.
                let buffers = unsafe {
                    std::mem::transmute::<[std::cell::Cell<u64>; 4], [Local<u64>; 4]>(buffers)
                };
                let (frames, hashes) = buffers.split_at(2);
                frames[0].set(0x2000);
                frames[1].set(0x1000);
                let (mut id, _) = tracker
                    .stacks
                    .intern(&tracker.storage, frames, hashes, root::BROKEN)
                    .unwrap();
                for frame in frames {
                    let node = Stacks::node(&tracker.storage, id).unwrap();
                    assert_eq!(node.frame.load(Relaxed), frame.get());
                    id = node.parent.load(Relaxed);
                }
                assert_eq!(id, root::BROKEN);
            });
        },
    );
}

fn count(tracker: &Tracker, thread: &Thread, stack: u32, tick: u32) {
    let tally = thread.journal.tally(&tracker.storage, stack, tick, tick);
    count_block(&tally.unwrap().allocated, 8);
}

/// The sum of the stack ids of the blocks that were counted since the last call.
fn drain(tracker: &Tracker, journals: &mut Journals) -> u64 {
    let mut sum = 0;
    journals.drain(tracker.ledger, u32::MAX, |gain| {
        sum += gain.allocated.blocks * u64::from(gain.stack)
    });
    journals.release(tracker.ledger);
    assert!(!journals.damaged);
    sum
}

#[test]
fn an_ended_threads_state_goes_to_one_new_thread() {
    check(
        |tracker| tracker.join().unwrap(),
        |tracker, ended| {
            let states = twice(move |id| {
                let own = tracker.join().unwrap();
                count(tracker, own, id, 0);
                own
            });
            assert_eq!(
                states
                    .iter()
                    .filter(|state| ptr::eq(**state, ended))
                    .count(),
                1
            );
            assert_eq!(drain(tracker, &mut Journals::default()), 10 + 11);
        },
    );
}

#[test]
fn the_recorder_counts_each_block_once_while_a_chunk_is_reused() {
    check(
        |tracker| {
            let thread = tracker.join().unwrap();
            let mut journals = Journals::default();
            for tick in 0..2 * CHUNK_TALLIES as u32 {
                count(tracker, thread, 1, tick);
            }
            drain(tracker, &mut journals);
            (thread, journals)
        },
        |tracker, (thread, mut journals)| {
            let last = 2 * CHUNK_TALLIES as u32 - 1;
            let writer = loom::thread::spawn(move || {
                count(tracker, thread, 1, last);
                count(tracker, thread, 100, last + 1);
            });
            let meanwhile = drain(tracker, &mut journals);
            writer.join().unwrap();
            assert_eq!(meanwhile + drain(tracker, &mut journals), 101);
        },
    );
}
