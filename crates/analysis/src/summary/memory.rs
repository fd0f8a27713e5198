//! Where the private bytes went that no finding explains.

use crate::series::{Workload, seconds};
use recording::{Amount, Breakdown, Counter, Process, Profile, Resource, Row, Totals};

/// What an allocator and the agent may add to each block.
const BLOCK_OVERHEAD: u64 = 64;
/// Less memory than this is not worth explaining.
const NOTABLE: u64 = 8 << 20;
/// Nor is less than this worth a scan.
const WORTH_A_SCAN: u64 = 32 << 20;
/// What was seen explains the private bytes if those are at most this many times as much.
const EXPLAINED: f64 = 3.0;

/// The most memory that some blocks take.
fn footprint(amount: Amount) -> f64 {
    amount.bytes as f64 + BLOCK_OVERHEAD as f64 * amount.blocks as f64
}

/// The memory that a profile's blocks took at the end of a tick.
#[derive(Clone, Copy)]
pub struct Level {
    pub time: u64,
    pub bytes: f64,
}

fn levels_of(profile: &Profile) -> Vec<Level> {
    let is_usable =
        |row: &Row| profile.is_heap() || profile.sites[row.site.index()].heap != Resource::RESERVED;
    let mut levels = Vec::new();
    let mut bytes = 0.0;
    for tick in profile.timeline.ticks() {
        let usable = tick.rows().filter(is_usable);
        bytes += usable
            .map(|row| footprint(row.allocated) - footprint(row.freed))
            .sum::<f64>();
        levels.push(Level {
            time: tick.end,
            bytes,
        });
    }
    levels
}

/// The levels over time of each of the heap, the usable mappings and the threads' stacks.
pub fn levels(process: &Process) -> impl Iterator<Item = Vec<Level>> {
    let is_memory = |profile: &&Profile| profile.resource != Some(Resource::Handle);
    process.profiles().filter(is_memory).map(levels_of)
}

/// The most of the allocator's memory that the blocks which were seen can have left free, or use as
/// headers.
pub fn most_spare(parts: Breakdown, totals: Totals) -> u64 {
    if parts.has_unknown_blocks {
        return 0;
    }
    let headers = parts.blocks.saturating_mul(BLOCK_OVERHEAD);
    (footprint(totals.freed) as u64).saturating_add(headers)
}

/// Whether most of a process's memory is a riddle that no scan has looked into.
pub fn is_unexplained(process: &Process) -> bool {
    let last_tick = process.heap.timeline.ticks().last();
    let private = last_tick.and_then(|tick| tick.private_bytes).unwrap_or(0);
    let was_scanned = process
        .breakdown
        .is_some_and(|known| known.total() >= private / 2);
    if private < WORTH_A_SCAN || process.has_older_blocks() || was_scanned {
        return false;
    }
    let seen: f64 = levels(process)
        .filter_map(|levels| Some(levels.last()?.bytes))
        .sum();
    private as f64 > EXPLAINED * seen
}

/// The private bytes at the end of each tick that has them.
fn private_bytes(process: &Process) -> impl Iterator<Item = u64> {
    let ticks = process.heap.timeline.ticks();
    ticks.iter().filter_map(|tick| tick.private_bytes)
}

/// The most memory that a process is known to have had.
pub fn peak(process: &Process, totals: Totals) -> u64 {
    let samples = process.counters[Counter::PrivateBytes as usize].whole();
    let highest_sample = samples.map(|whole| whole.high);
    private_bytes(process)
        .chain(highest_sample)
        .fold(totals.live().bytes, u64::max)
}

/// Memory in which unbury saw no single block, so that only its total can show a leak.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unexamined {
    /// What the process had before the attach.
    pub older: u64,
    /// What it had written in its own mappings, at the scan when it had most memory.
    pub mapped: u64,
}

impl Unexamined {
    pub(super) fn of(process: &Process) -> Self {
        if process.identity.attached {
            return Unexamined {
                older: private_bytes(process).next().unwrap_or(0),
                mapped: 0,
            };
        }
        Unexamined {
            older: 0,
            mapped: process.breakdown.map_or(0, |parts| parts.mappings),
        }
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

impl Fragmentation {
    /// The fragmentation of a process whose memory is mostly that.
    pub(super) fn of(workload: &Workload, totals: Totals) -> Option<Self> {
        let process = workload.process;
        let parts = process
            .breakdown
            .filter(|parts| !parts.has_unknown_blocks)?;
        let usual_headers = parts.blocks.saturating_mul(BLOCK_OVERHEAD / 2);
        let spare = parts.allocator.saturating_sub(usual_headers);
        let is_most = |free: u64| free >= NOTABLE && free >= parts.total() / 2;
        // What was never seen to be freed may be blocks that were never seen at all.
        if !is_most(spare) || spare > most_spare(parts, totals) {
            return None;
        }
        let free = spare.saturating_sub(freed_by_shutdown(workload, parts.time));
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
}

/// The room that the shutdown had freed by the `time` of a scan.
fn freed_by_shutdown(workload: &Workload, time: u64) -> u64 {
    let clock = workload.heap_clock();
    if seconds(time) <= clock.end() {
        return 0;
    }
    let shutdown = &workload.process.heap.timeline.ticks()[clock.step_of.len()..];
    let rows = shutdown.iter().flat_map(|tick| tick.rows());
    rows.map(|row| footprint(row.freed) - footprint(row.allocated))
        .sum::<f64>() as u64
}
