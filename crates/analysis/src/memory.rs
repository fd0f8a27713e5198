//! Where the private bytes went that no finding explains.

use crate::Summary;
use crate::counters;
use crate::units::size;
use recording::{Amount, BlindSpot, Breakdown, Process, Resource};

/// What an allocator and the agent may add to each block.
const BLOCK_OVERHEAD: u64 = 64;
/// Less memory than this is not worth explaining.
const NOTABLE: u64 = 8 << 20;
/// Nor is less than this worth a scan.
const WORTH_A_SCAN: u64 = 32 << 20;

fn weight(amount: Amount) -> f64 {
    amount.bytes as f64 + BLOCK_OVERHEAD as f64 * amount.blocks as f64
}

/// What the heap and the usable mappings and stacks held at their peaks, and at the end.
fn explained(process: &Process) -> (f64, f64) {
    let resources = process.resources.iter().filter(|(resource, _)| **resource != Resource::Handle);
    let held = |(own, is_heap): (&Process, bool)| {
        own.timeline.ticks().iter().fold((0.0, 0.0), |(peak, live), tick| {
            let usable =
                tick.rows().filter(|row| is_heap || own.sites[row.site.index()].heap != Resource::RESERVED);
            let live = live + usable.map(|row| weight(row.allocated) - weight(row.freed)).sum::<f64>();
            (f64::max(peak, live), live)
        })
    };
    let parts = resources.map(|(_, own)| (own, false)).chain([(process, true)]).map(held);
    parts.fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1))
}

/// Whether most of a process's memory is a riddle that no scan has looked into.
pub fn is_unexplained(process: &Process) -> bool {
    let private = process.timeline.ticks().last().and_then(|tick| tick.private_bytes).unwrap_or(0);
    private >= WORTH_A_SCAN
        && !(process.identity.attached || process.role.is_fork)
        && process.breakdown.is_none_or(|known| known.total() < private / 2)
        && private as f64 > 3.0 * explained(process).1
}

/// What to tell someone whose program's memory is mostly free space that the allocator keeps.
pub fn fragmentation(process: &Process) -> Option<String> {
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
    (free >= NOTABLE && free >= parts.total() / 2).then(|| {
        format!(
            "That is fragmentation, and no leak: the program has freed about {}, which the allocator keeps around {} of live blocks. {fix}",
            size(free),
            size(heap)
        )
    })
}

/// Growth of private bytes that is more than twice what was seen.
pub fn unexplained_growth(process: &Process, summary: &Summary) -> Option<BlindSpot> {
    let gain = counters::private_growth(summary)
        .filter(|gain| *gain >= NOTABLE as f64 && summary.fragmentation.is_none())?;
    let message = format!(
        "The private bytes of {} grew by {} and have not levelled off, and neither its heap nor its mappings explain that. Look at raw system calls, the stacks of its threads, or an allocator of its own.",
        process.name(),
        size(gain as u64)
    );
    (gain > 2.0 * explained(process).0).then(|| BlindSpot::minor("unexplained_growth", message))
}
