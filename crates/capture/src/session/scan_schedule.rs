//! When a running process can afford a scan that nobody asked for.
//!
//! A killed process cannot be scanned, and a tidy one frees the evidence. So scan when growth first
//! shows, again as the run gets longer, and once near the memory limit, but only as time affords.
//! Whether there is growth is for the session's observer to say.

use super::observer::Observer;
use recording::Process;
use std::time::{Duration, Instant};

/// Scanning may take about this fraction of the time.
const SCAN_SHARE: u32 = 20;
/// Sampling is meant to cost next to nothing, so its scans get less.
const SAMPLED_SCAN_SHARE: u32 = 100;
/// Looking for growth may take about this fraction of the time, and comes at most this often.
const LOOK_SHARE: u32 = 100;
const SHORTEST_LOOK: Duration = Duration::from_millis(400);
/// A scan that is over in this time holds up no process noticeably, however young it is.
const UNNOTICED: Duration = Duration::from_millis(100);
/// The next scan comes when the run is this many times as long.
const BACKOFF: u32 = 3;
/// Rough costs of a scan.
const NANOSECONDS_PER_BLOCK: u64 = 200;
const BYTES_PER_NANOSECOND: u64 = 1;
/// The limit is near when this fraction of it is left.
const NEAR_LIMIT: u64 = 8;

/// About how long a scan takes of a process with so many blocks and private bytes.
fn cost(blocks: u64, bytes: u64) -> Duration {
    let for_blocks = blocks.saturating_mul(NANOSECONDS_PER_BLOCK);
    Duration::from_nanos(for_blocks.saturating_add(bytes / BYTES_PER_NANOSECOND))
}

/// Whether a scan of so many blocks would hold up a process of this age noticeably.
pub fn is_costly(blocks: u64, age: Duration) -> bool {
    cost(blocks, 0) > (age / SCAN_SHARE).max(UNNOTICED)
}

/// The age from which a scan is a small enough part of a process's time.
fn affordable_from(process: &Process, live_blocks: u64) -> Duration {
    let last_tick = process.heap.timeline.ticks().last();
    let bytes = last_tick.and_then(|tick| tick.private_bytes).unwrap_or(0);
    let is_sampled = !process.intervals.is_empty();
    let share = if is_sampled {
        SAMPLED_SCAN_SHARE
    } else {
        SCAN_SHARE
    };
    cost(live_blocks, bytes).saturating_mul(share)
}

fn is_near_limit(process: &Process) -> bool {
    let limit = process.limit;
    limit.is_some_and(|limit| limit.available < limit.total / NEAR_LIMIT)
}

/// Its times are ages of the process.
#[derive(Default)]
pub struct ScanSchedule {
    next_look: Duration,
    next_scan: Duration,
    scanned_near_limit: bool,
}

impl ScanSchedule {
    /// Whether to scan now. It asks the `observer` only if a scan could follow.
    pub fn wants_scan(
        &mut self,
        process: &Process,
        live_blocks: u64,
        observer: &impl Observer,
    ) -> bool {
        let age = Duration::from_nanos(process.heap.timeline.duration());
        let may_look = age >= self.next_look.max(SHORTEST_LOOK);
        let is_due = age >= self.next_scan.max(affordable_from(process, live_blocks));
        let is_urgent = !self.scanned_near_limit && is_near_limit(process);
        if !may_look || !(is_due || is_urgent) {
            return false;
        }
        let start = Instant::now();
        let is_growing = observer.shows_growth(process);
        self.next_look = age + SHORTEST_LOOK.max(start.elapsed() * LOOK_SHARE);
        if is_growing {
            self.next_scan = age * BACKOFF;
            self.scanned_near_limit |= is_urgent;
        }
        is_growing
    }
}
