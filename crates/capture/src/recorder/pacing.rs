//! Sets the interval between samples, and records it.

use super::Recorder;
use ledger::samples::{BLOCK_COST, LONGEST_INTERVAL};
use process::Rate;
use recording::{Amount, Update, Writer};
use std::sync::atomic::Ordering::Relaxed;

/// An interval that adapts aims at so many samples a second, and at most so many live ones.
const SAMPLES_PER_SECOND: f64 = 2000.0;
const LIVE_SAMPLES: f64 = 50_000.0;
const SHORTEST_INTERVAL: f64 = 4096.0;
/// After a burst, it halves in about so many seconds.
const HALF_LIFE: f64 = 0.5;

#[derive(Default)]
pub struct Pacing {
    /// The cost of all live blocks, and what a second's allocations have lately cost.
    live: f64,
    flow: f64,
    time: u64,
    recorded: Option<u64>,
}

impl Pacing {
    /// Goes on from `time`, when these blocks were `live`.
    pub fn resume(&mut self, time: u64, live: Amount) {
        self.time = time;
        self.live = cost(live);
    }
}

fn cost(amount: Amount) -> f64 {
    amount.bytes as f64 + amount.blocks as f64 * BLOCK_COST as f64
}

impl Recorder {
    /// Whether the agent began by sampling, so that some blocks are in no table.
    pub fn is_sampled(&self) -> bool {
        self.shared.ledger().header().layout.samples.load(Relaxed) != 0
    }

    /// Changes the rate, if the agent is sampling.
    pub fn set_rate(&self, rate: Rate) -> bool {
        let header = self.shared.ledger().header();
        (self.is_sampled() && header.interval.load(Relaxed) != 0)
            .then(|| rate.write(header))
            .is_some()
    }

    /// Records the interval of the tick that ends at `end`, and chooses the next one's.
    pub(super) fn pace(&mut self, end: u64, writer: &mut Writer) {
        if !self.is_sampled() {
            return;
        }
        let (header, pacing) = (self.shared.ledger().header(), &mut self.pacing);
        let interval = header.interval.load(Relaxed);
        if pacing.recorded.replace(interval) != Some(interval) {
            writer.update(self.process, Update::Interval(pacing.time, interval));
        }
        let allocated = cost(self.rows.iter().map(|row| row.allocated).sum());
        let seconds =
            (end.saturating_sub(std::mem::replace(&mut pacing.time, end)) as f64 / 1e9).max(0.01);
        pacing.live += allocated - cost(self.rows.iter().map(|row| row.freed).sum());
        pacing.flow = (allocated / seconds).max(pacing.flow * 0.5f64.powf(seconds / HALF_LIFE));
        let wanted = (pacing.flow / SAMPLES_PER_SECOND)
            .max(pacing.live / LIVE_SAMPLES)
            .clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL as f64);
        if interval != 0
            && header.interval_adapts.load(Relaxed) != 0
            && !(0.6..1.7).contains(&(wanted / interval as f64))
        {
            header
                .interval
                .store(1 << wanted.log2().round() as u32, Relaxed);
        }
    }
}
