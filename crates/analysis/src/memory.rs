//! Where the private bytes went that no finding explains.

use crate::units::size;
use recording::{Amount, Breakdown, Process, Resource, Tick, Totals};

/// What an allocator and the agent may add to each block.
const BLOCK_OVERHEAD: u64 = 64;
/// Less memory than this is not worth explaining.
const NOTABLE: u64 = 8 << 20;
/// Nor is less than this worth a scan.
const WORTH_A_SCAN: u64 = 32 << 20;

fn weight(amount: Amount) -> f64 {
    amount.bytes as f64 + BLOCK_OVERHEAD as f64 * amount.blocks as f64
}

/// What the heap, the usable mappings and the threads' stacks held: for each, its level at the end of each tick.
pub fn levels(process: &Process) -> impl Iterator<Item = Vec<(u64, f64)>> {
    let resources = process.resources.iter().filter(|(resource, _)| **resource != Resource::Handle);
    let held = |(own, is_heap): (&Process, bool)| {
        let level = |live: &mut f64, tick: &Tick| {
            let usable =
                tick.rows().filter(|row| is_heap || own.sites[row.site.index()].heap != Resource::RESERVED);
            *live += usable.map(|row| weight(row.allocated) - weight(row.freed)).sum::<f64>();
            Some((tick.end, *live))
        };
        own.timeline.ticks().iter().scan(0.0, level).collect()
    };
    resources.map(|(_, own)| (own, false)).chain([(process, true)]).map(held)
}

/// The most of the allocator's memory that the blocks which were seen can have left free, or use as headers.
pub fn most_spare(parts: Breakdown, totals: Totals) -> u64 {
    match parts.has_unknown_blocks {
        true => 0,
        false => (weight(totals.freed) as u64).saturating_add(parts.blocks.saturating_mul(BLOCK_OVERHEAD)),
    }
}

/// Whether most of a process's memory is a riddle that no scan has looked into.
pub fn is_unexplained(process: &Process) -> bool {
    let private = process.timeline.ticks().last().and_then(|tick| tick.private_bytes).unwrap_or(0);
    private >= WORTH_A_SCAN
        && !(process.identity.attached || process.role.is_fork)
        && process.breakdown.is_none_or(|known| known.total() < private / 2)
        && private as f64 > 3.0 * levels(process).filter_map(|own| Some(own.last()?.1)).sum::<f64>()
}

/// What to tell someone whose program's memory is mostly free space that the allocator keeps.
pub fn fragmentation(process: &Process, totals: Totals) -> Option<String> {
    let parts @ Breakdown { heap, blocks, allocator, .. } =
        process.breakdown.filter(|parts| !parts.has_unknown_blocks)?;
    let free = allocator.saturating_sub(blocks.saturating_mul(BLOCK_OVERHEAD / 2));
    let fix = match process.heaps.first() {
        Some(heap) if heap.starts_with("libc") => {
            "Calling malloc_trim(0) gives its whole pages back. MALLOC_ARENA_MAX=2, keeping long-lived blocks apart from short-lived ones, or an allocator such as jemalloc makes less of it."
        }
        _ => {
            "Keeping long-lived blocks apart from short-lived ones makes less of it, and the allocator may have a setting to give pages back sooner."
        }
    };
    // What was never seen to be freed may be blocks that were never seen at all.
    (free >= NOTABLE && free >= parts.total() / 2 && free <= most_spare(parts, totals)).then(|| {
        format!(
            "That is fragmentation, and no leak: the program has freed about {}, which the allocator keeps around {} of live blocks. {fix}",
            size(free),
            size(heap)
        )
    })
}
