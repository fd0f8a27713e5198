//! When to scan a running process without being asked.
//!
//! A killed process cannot be scanned, and a tidy one frees the evidence. So scan when growth first
//! shows, again as the run gets longer, and once near the memory limit, but only as time affords.

use recording::Process;
use std::time::{Duration, Instant};

/// Scanning, and looking for growth, may each take about this fraction of the time.
const SHARE: u32 = 20;
/// Sampling is meant to cost next to nothing, so its scans get less.
const SAMPLED_SHARE: u32 = 100;
const SHORTEST_LOOK: Duration = Duration::from_millis(400);
/// The next scan comes when the run is this many times as long.
const BACKOFF: u32 = 3;
/// Rough costs of a scan.
const NANOSECONDS_PER_BLOCK: u64 = 200;
const BYTES_PER_NANOSECOND: u64 = 1;
/// The limit is near when this fraction of it is left.
const NEAR_LIMIT: u64 = 8;

/// Whether a scan of so many blocks would hold up a process of this age noticeably.
pub fn is_costly(blocks: u64, age: Duration) -> bool {
    Duration::from_nanos(blocks.saturating_mul(NANOSECONDS_PER_BLOCK))
        > (age / SHARE).max(SHORTEST_LOOK / 4)
}

#[derive(Default)]
pub struct Policy {
    next_look: Duration,
    next_scan: Duration,
    scanned_near_limit: bool,
}

impl Policy {
    pub fn wants_scan(
        &mut self,
        process: &Process,
        live_blocks: u64,
        shows_growth: fn(&Process) -> bool,
    ) -> bool {
        let age = Duration::from_nanos(process.timeline.duration());
        let bytes = process
            .timeline
            .ticks()
            .last()
            .and_then(|tick| tick.private_bytes)
            .unwrap_or(0);
        let cost = Duration::from_nanos(
            live_blocks
                .saturating_mul(NANOSECONDS_PER_BLOCK)
                .saturating_add(bytes / BYTES_PER_NANOSECOND),
        );
        let share = if process.intervals.is_empty() {
            SHARE
        } else {
            SAMPLED_SHARE
        };
        let urgent = !self.scanned_near_limit
            && process
                .limit
                .is_some_and(|limit| limit.available < limit.total / NEAR_LIMIT);
        if age < self.next_look.max(SHORTEST_LOOK)
            || !(urgent || age >= self.next_scan.max(cost.saturating_mul(share)))
        {
            return false;
        }
        let start = Instant::now();
        let growing = shows_growth(process);
        self.next_look = age + SHORTEST_LOOK.max(start.elapsed() * SHARE * 5);
        if growing {
            self.next_scan = age * BACKOFF;
            self.scanned_near_limit |= urgent;
        }
        growing
    }
}
