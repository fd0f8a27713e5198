//! The blocks of a program's own pools. They lie inside other blocks, so they have a table of their own.
//!
//! The pool's functions run outside the agent, so what they take from the heap is tracked as ever.

use crate::arena::Arena;
use crate::call::Call;
use crate::cpu::Caller;
use crate::lists::Lists;
use crate::table::Table;
use crate::thread::place;
use crate::unwind;
use core::sync::atomic::Ordering::Relaxed;

#[derive(Clone)]
pub struct Pools {
    pub blocks: Table,
    /// For pools that free in bulk, each one's blocks. A block that is freed singly stays in its list.
    lists: Option<Lists>,
}

impl Pools {
    pub fn new(arena: &Arena, frees_in_bulk: bool) -> Option<Self> {
        let lists = if frees_in_bulk {
            Some(Lists::new(arena)?)
        } else {
            None
        };
        Some(Pools {
            blocks: Table::new(arena, true)?,
            lists,
        })
    }
}

/// A cell holds no lower bits of an address.
fn aligned(address: usize) -> u64 {
    address as u64 & !7
}

fn forget(call: Call, pools: &Pools, address: u64) -> Option<()> {
    pools
        .blocks
        .remove(address)
        .map(|block| call.count_free(address as usize, (block, 1)))
}

fn insert(
    call: Call,
    pools: &Pools,
    pool: usize,
    address: u64,
    size: u64,
    stack: u32,
) -> Option<()> {
    // A pool that hands an address out again has freed it, by whatever means.
    forget(call, pools, address);
    call.insert_into(&pools.blocks, address, size, stack)?;
    if call.tracker.careful.load(Relaxed) {
        call.tracker.keep_event(address, size, stack, false);
    }
    pools.lists.as_ref().map_or(Some(()), |lists| {
        lists.add(aligned(pool), address, &call.tracker.arena)
    })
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
        if address != 0 && insert(call, pools, pool, aligned(address), size as u64, stack).is_none()
        {
            call.tracker.header().counts.drop_one();
        }
    });
}

/// Forgets the first of the `candidates` that is a block.
pub fn free(candidates: &[usize]) {
    inside(|call, pools| {
        _ = candidates
            .iter()
            .find_map(|address| forget(call, pools, aligned(*address)))
    });
}

/// Forgets all blocks of a pool, and those of the pool that has no name.
pub fn reset(pool: usize) {
    inside(|call, pools| {
        let Some(lists) = &pools.lists else { return };
        for pool in [aligned(pool), 0] {
            lists
                .take(pool)
                .for_each(|address| _ = forget(call, pools, address));
        }
    });
}
