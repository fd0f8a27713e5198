//! The blocks of a program's own pools. They lie inside other blocks, so they have a table of their own.
//!
//! The pool's functions run outside the agent, so what they take from the heap is tracked as ever.

use crate::arena::Arena;
use crate::call::Call;
use crate::cpu::Caller;
use crate::table::Table;
use crate::thread::place;
use crate::unwind;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};

/// The link of a pool's oldest block. A block that is in no list has zero.
const LAST: u64 = 1;

#[derive(Clone, Copy)]
pub struct Pools {
    pub blocks: Table,
    /// For pools that free in bulk: each one's newest block, and for each block the one before it.
    /// A block that is freed singly stays in its list.
    lists: Option<[Table; 2]>,
}

impl Pools {
    pub fn new(arena: &Arena, frees_in_bulk: bool) -> Option<Self> {
        let table = || Table::new(arena, true);
        let lists = if frees_in_bulk { Some([table()?, table()?]) } else { None };
        Some(Pools { blocks: table()?, lists })
    }
}

/// A cell holds no lower bits of an address.
fn aligned(address: usize) -> u64 {
    address as u64 & !7
}

fn forget(call: Call, pools: &Pools, address: u64) -> Option<()> {
    pools.blocks.remove(address).map(|block| call.count_free(address as usize, (block, 1)))
}

fn insert(call: Call, pools: &Pools, pool: usize, address: u64, size: u64, stack: u32) -> Option<()> {
    // A pool that hands an address out again has freed it, by whatever means.
    forget(call, pools, address);
    call.insert_into(&pools.blocks, address, size, stack)?;
    if call.tracker.careful.load(Relaxed) {
        call.tracker.keep_event(address, size, stack, false);
    }
    let Some([newest, links]) = &pools.lists else { return Some(()) };
    let link = links.fine_word(address, &call.tracker.arena)?;
    if link.load(Relaxed) == 0 {
        let before = newest.fine_word(aligned(pool), &call.tracker.arena)?.swap(address, AcqRel);
        link.store(before.max(LAST), Relaxed);
    }
    Some(())
}

fn inside(work: impl FnOnce(Call, &Pools)) {
    let Some(call) = Call::enter() else { return };
    if let Some(pools) = &call.tracker.pools {
        work(call, pools);
    }
    call.move_to(place::PROGRAM);
}

/// Notes a block that the caller was given. `pool` is zero if there is only one.
pub fn allocated(caller: Caller, pool: usize, address: usize, size: usize) {
    inside(|call, pools| {
        let stack = unwind::stack(call.tracker, call.thread, caller).id();
        if address != 0 && insert(call, pools, pool, aligned(address), size as u64, stack).is_none() {
            call.tracker.header().counts.drop_one();
        }
    });
}

/// Forgets the first of the `candidates` that is a block.
pub fn free(candidates: &[usize]) {
    inside(|call, pools| _ = candidates.iter().find_map(|address| forget(call, pools, aligned(*address))));
}

/// Forgets all blocks of a pool, and those of the pool that has no name.
pub fn reset(pool: usize) {
    let take = |word: Option<&AtomicU64>| word.map(|word| word.swap(0, AcqRel)).filter(|next| *next > LAST);
    inside(|call, pools| {
        let Some([newest, links]) = &pools.lists else { return };
        for pool in [aligned(pool), 0] {
            let first = take(newest.existing_fine_word(pool));
            core::iter::successors(first, |address| take(links.existing_fine_word(*address)))
                .for_each(|address| _ = forget(call, pools, address));
        }
    });
}
