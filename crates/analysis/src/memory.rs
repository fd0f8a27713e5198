//! Where the private bytes went that no finding explains.

use crate::growth::{Clock, seconds};
use recording::{Amount, Breakdown, Counter, Process, Profile, Resource, Tick, Totals};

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
    let resources = process
        .resources
        .iter()
        .filter(|(resource, _)| **resource != Resource::Handle);
    let held = |(own, is_heap): (&Profile, bool)| {
        let level = |live: &mut f64, tick: &Tick| {
            let usable = tick
                .rows()
                .filter(|row| is_heap || own.sites[row.site.index()].heap != Resource::RESERVED);
            *live += usable
                .map(|row| weight(row.allocated) - weight(row.freed))
                .sum::<f64>();
            Some((tick.end, *live))
        };
        own.timeline.ticks().iter().scan(0.0, level).collect()
    };
    resources
        .map(|(_, own)| (own, false))
        .chain([(&process.heap, true)])
        .map(held)
}

/// The most of the allocator's memory that the blocks which were seen can have left free, or use as headers.
pub fn most_spare(parts: Breakdown, totals: Totals) -> u64 {
    match parts.has_unknown_blocks {
        true => 0,
        false => (weight(totals.freed) as u64)
            .saturating_add(parts.blocks.saturating_mul(BLOCK_OVERHEAD)),
    }
}

/// Whether most of a process's memory is a riddle that no scan has looked into.
pub fn is_unexplained(process: &Process) -> bool {
    let private = process
        .heap
        .timeline
        .ticks()
        .last()
        .and_then(|tick| tick.private_bytes)
        .unwrap_or(0);
    private >= WORTH_A_SCAN
        && !process.has_older_blocks()
        && process
            .breakdown
            .is_none_or(|known| known.total() < private / 2)
        && private as f64
            > 3.0
                * levels(process)
                    .filter_map(|own| Some(own.last()?.1))
                    .sum::<f64>()
}

/// The most memory that a process is known to have had.
pub fn peak(process: &Process, totals: Totals) -> u64 {
    let private = process
        .heap
        .timeline
        .ticks()
        .iter()
        .filter_map(|tick| tick.private_bytes);
    let counted = process.counters[Counter::PrivateBytes as usize]
        .whole()
        .map(|whole| whole.high);
    private.chain(counted).fold(totals.live().bytes, u64::max)
}

/// Memory in which unbury saw no single block, so that only its total can show a leak.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unexamined {
    /// What the process had before the attach.
    pub older: u64,
    /// What it had written in its own mappings, at the scan when it had most memory.
    pub mapped: u64,
}

pub fn unexamined(process: &Process) -> Unexamined {
    let first = process
        .heap
        .timeline
        .ticks()
        .iter()
        .find_map(|tick| tick.private_bytes);
    Unexamined {
        older: first.filter(|_| process.identity.attached).unwrap_or(0),
        mapped: process
            .breakdown
            .filter(|_| !process.identity.attached)
            .map_or(0, |parts| parts.mappings),
    }
}

/// Free space that the allocator keeps between live blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fragmentation {
    /// The free bytes.
    pub free: u64,
    /// The bytes of the live blocks.
    pub live: u64,
    /// Whether the allocator is the C library's.
    pub is_libc: bool,
}

/// The room that the shutdown had freed by the time of `parts`.
fn freed_by_shutdown(process: &Process, parts: Breakdown) -> u64 {
    let clock = Clock::new(process, &process.heap, None);
    if seconds(parts.time) <= clock.axis.seconds[clock.axis.last()] {
        return 0;
    }
    let rows = process.heap.timeline.ticks()[clock.step_of.len()..]
        .iter()
        .flat_map(|tick| tick.rows());
    rows.map(|row| weight(row.freed) - weight(row.allocated))
        .sum::<f64>() as u64
}

/// The fragmentation of a process whose memory is mostly that.
pub fn fragmentation(process: &Process, totals: Totals) -> Option<Fragmentation> {
    let parts = process
        .breakdown
        .filter(|parts| !parts.has_unknown_blocks)?;
    let spare = parts
        .allocator
        .saturating_sub(parts.blocks.saturating_mul(BLOCK_OVERHEAD / 2));
    let is_most = |free: u64| free >= NOTABLE && free >= parts.total() / 2;
    // What was never seen to be freed may be blocks that were never seen at all.
    if !is_most(spare) || spare > most_spare(parts, totals) {
        return None;
    }
    let free = spare.saturating_sub(freed_by_shutdown(process, parts));
    let is_libc = process
        .heaps
        .first()
        .is_some_and(|heap| heap.starts_with("libc"));
    is_most(free).then_some(Fragmentation {
        free,
        live: parts.heap,
        is_libc,
    })
}
