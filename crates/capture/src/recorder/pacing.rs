//! Sets the interval between samples, and records it.

use super::Recorder;
use ledger::samples::{BLOCK_COST, LONGEST_INTERVAL};
use process::Rate;
use recording::{Amount, Row, Update, Writer};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// An interval that adapts aims at so many samples a second, and at most so many live ones.
const SAMPLES_PER_SECOND: f64 = 2000.0;
const LIVE_SAMPLES: f64 = 50_000.0;
const SHORTEST_INTERVAL: f64 = 4096.0;
/// After a burst, it halves in about so many seconds.
const HALF_LIFE: f64 = 0.5;
/// A scan can end a tick that has just begun, which counts as so many seconds and not as a burst.
const SHORTEST_SPAN: f64 = 0.01;
/// The interval stays while the wanted one is so many times as long. That reaches past the
/// midpoints to the next powers of two, so that it does not flip between two of them.
const NEAR_ENOUGH: Range<f64> = 0.6..1.7;

/// What the next interval is chosen by. A cost is in the bytes that the agent counts down.
#[derive(Default)]
pub struct Pacing {
    /// The cost of all live blocks.
    live: f64,
    /// What a second's allocations have lately cost.
    flow: f64,
    /// When the last tick ended.
    time: u64,
    /// The interval that the recording has last.
    recorded: Option<u64>,
}

fn cost(amount: Amount) -> f64 {
    amount.bytes as f64 + amount.blocks as f64 * BLOCK_COST as f64
}

impl Pacing {
    /// Goes on from `time`, when these blocks were `live`.
    pub fn resume(&mut self, time: u64, live: Amount) {
        self.time = time;
        self.live = cost(live);
    }

    /// Takes in the rows of a tick that ends at `end`.
    fn add_tick(&mut self, end: u64, rows: &[Row]) {
        let allocated = cost(rows.iter().map(|row| row.allocated).sum());
        let freed = cost(rows.iter().map(|row| row.freed).sum());
        let seconds = (end.saturating_sub(self.time) as f64 / 1e9).max(SHORTEST_SPAN);
        let decayed = self.flow * 0.5f64.powf(seconds / HALF_LIFE);
        self.time = end;
        self.live += allocated - freed;
        self.flow = (allocated / seconds).max(decayed);
    }

    fn wanted_interval(&self) -> f64 {
        let for_flow = self.flow / SAMPLES_PER_SECOND;
        let for_live = self.live / LIVE_SAMPLES;
        for_flow
            .max(for_live)
            .clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL as f64)
    }
}

impl Recorder {
    /// Whether the agent began by sampling, so that some blocks are in no table.
    pub(super) fn is_sampled(&self) -> bool {
        self.header().layout.samples.load(Relaxed) != 0
    }

    /// Whether it still does.
    pub(super) fn is_sampling(&self) -> bool {
        self.is_sampled() && self.header().interval.load(Relaxed) != 0
    }

    /// Changes the rate if the agent is sampling, and says whether it is.
    pub fn set_rate(&self, rate: Rate) -> bool {
        let is_sampling = self.is_sampling();
        if is_sampling {
            rate.write(self.header());
        }
        is_sampling
    }

    /// Records the interval of the tick that ends at `end`, and chooses the next one's.
    pub(super) fn pace(&mut self, end: u64, writer: &mut Writer) {
        if !self.is_sampled() {
            return;
        }
        let header = self.shared.ledger().header();
        let interval = header.interval.load(Relaxed);
        if self.pacing.recorded != Some(interval) {
            self.pacing.recorded = Some(interval);
            writer.update(self.process, Update::Interval(self.pacing.time, interval));
        }
        self.pacing.add_tick(end, &self.rows);

        let adapts = interval != 0 && header.interval_adapts.load(Relaxed) != 0;
        let wanted = self.pacing.wanted_interval();
        if adapts && !NEAR_ENOUGH.contains(&(wanted / interval as f64)) {
            let nearest_power = 1 << wanted.log2().round() as u32;
            header.interval.store(nearest_power, Relaxed);
        }
    }
}
