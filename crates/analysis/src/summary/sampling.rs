//! How a process was sampled, and what its estimates are worth.

use recording::{Amount, Process};

/// What the agent counts for a block besides its size.
const BLOCK_COST: f64 = 64.0;
/// Growth takes so many samples to be a finding.
pub const GROWTH_SAMPLES: f64 = 10.0;

/// How a process was sampled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// The bytes between samples, as a mean over time.
    pub interval: u64,
    /// About the smallest growth that would be a finding.
    pub smallest_leak: u64,
    /// Whether it ended up tracking every block.
    pub became_exact: bool,
}

impl Sampling {
    pub(super) fn of(process: &Process) -> Option<Self> {
        let (_, last_interval) = process.intervals.last()?;
        let interval: f64 = periods(process)
            .map(|period| period.interval * period.share)
            .sum();
        Some(Sampling {
            interval: interval as u64,
            smallest_leak: (GROWTH_SAMPLES * interval) as u64,
            became_exact: *last_interval == 0,
        })
    }

    /// How many tiny blocks make the smallest leak.
    pub fn smallest_count(self) -> u64 {
        self.smallest_leak / BLOCK_COST as u64
    }
}

/// A stretch of time with one interval between samples.
struct Period {
    interval: f64,
    /// Its share of the whole time.
    share: f64,
}

fn periods(process: &Process) -> impl Iterator<Item = Period> + '_ {
    let whole = process.heap.timeline.duration().max(1);
    let later_starts = process.intervals.iter().skip(1).map(|(start, _)| *start);
    let ends = later_starts.chain([whole]);
    process
        .intervals
        .iter()
        .zip(ends)
        .map(move |((start, interval), end)| Period {
            interval: *interval as f64,
            share: end.saturating_sub(*start) as f64 / whole as f64,
        })
}

/// The chance that one of an amount's blocks is sampled. Samples are a Poisson process in bytes.
fn chance(amount: Amount, interval: f64) -> f64 {
    if interval == 0.0 {
        return 1.0;
    }
    let cost = amount.exact_mean_size() + BLOCK_COST;
    -(-cost / interval).exp_m1()
}

/// For how many of an amount's blocks one sample stands, as a mean over time.
fn weight(process: &Process, amount: Amount) -> f64 {
    let weights = periods(process).map(|period| period.share / chance(amount, period.interval));
    weights.sum::<f64>().max(1.0)
}

/// The number of samples behind an estimate.
pub fn samples(process: &Process, estimate: Amount) -> f64 {
    estimate.blocks as f64 / weight(process, estimate)
}

/// The same if all of them came while the interval was longest.
pub fn fewest_samples(process: &Process, estimate: Amount) -> f64 {
    let longest = periods(process)
        .map(|period| period.interval)
        .fold(0.0, f64::max);
    estimate.blocks as f64 * chance(estimate, longest)
}

/// The variance of an estimate's bytes.
pub fn variance(process: &Process, estimate: Amount) -> f64 {
    let size = estimate.exact_mean_size();
    estimate.blocks as f64 * (weight(process, estimate) - 1.0) * size * size
}
