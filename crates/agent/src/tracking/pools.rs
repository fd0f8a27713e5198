//! Counts the blocks of a program's own pools.
//!
//! The pool's functions run outside the agent, so what they take from the heap is tracked as ever.

use super::call::Call;
use super::events;
use super::pool_tables::PoolTables;
use crate::tables::WeightedBlock;
use crate::unwind::Caller;
use core::sync::atomic::Ordering::Relaxed;

/// Stands for the pool of functions that take none, because the program has only one.
pub const UNNAMED: usize = 0;

/// A cell holds no lower bits of an address.
fn aligned(address: usize) -> u64 {
    address as u64 & !7
}

/// Forgets the block at `address`, and says whether there was one.
fn forget(call: Call, pools: &PoolTables, address: u64) -> bool {
    let Some(block) = pools.blocks.remove(address) else {
        return false;
    };
    call.count_free(address as usize, WeightedBlock::single(block));
    true
}

fn insert(
    call: Call,
    pools: &PoolTables,
    pool: usize,
    address: u64,
    size: u64,
    stack: u32,
) -> Option<()> {
    // A pool that hands an address out again has freed it, by whatever means.
    forget(call, pools, address);
    call.insert_into(&pools.blocks, address, size, stack)?;
    if call.tracker.is_careful.load(Relaxed) {
        events::keep_allocation(call.tracker, address, size, stack);
    }
    if let Some(lists) = &pools.lists {
        lists.add(aligned(pool), address, call.tracker.arena())?;
    }
    Some(())
}

fn inside_agent(work: impl FnOnce(Call, &PoolTables)) {
    let Some(call) = Call::enter() else { return };
    if let Some(pools) = &call.tracker.pools {
        work(call, pools);
    }
    call.leave();
}

/// Notes a block that the caller was given.
pub fn allocated(caller: Caller, pool: usize, address: usize, size: usize) {
    inside_agent(|call, pools| {
        let stack = call.stack(caller).id();
        if address == 0 {
            return;
        }
        if insert(call, pools, pool, aligned(address), size as u64, stack).is_none() {
            call.tracker.header().counts.drop_one();
        }
    });
}

/// Forgets the first of the `candidates` that is a block.
pub fn free(candidates: &[usize]) {
    inside_agent(|call, pools| {
        for address in candidates {
            if forget(call, pools, aligned(*address)) {
                break;
            }
        }
    });
}

/// Forgets all blocks of a pool, and those of the pool that has no name.
pub fn reset(pool: usize) {
    inside_agent(|call, pools| {
        let Some(lists) = &pools.lists else { return };
        for pool in [pool, UNNAMED] {
            for address in lists.take(aligned(pool)) {
                forget(call, pools, address);
            }
        }
    });
}
