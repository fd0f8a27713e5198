//! What a sampled run's estimates are worth.
//!
//! Its rows and losses are estimates already, so the other rules apply as they are. This adds how far
//! off each finding may be, and holds back those that rest on a handful of samples.

use crate::{Caveat, Evidence, Finding, Kind};
use recording::{Amount, Process};

/// What the agent counts for a block besides its size.
const BLOCK_COST: f64 = 64.0;
/// Growth takes so many samples to be a finding, and a loss, which a scan proves, fewer.
const GROWTH_SAMPLES: f64 = 10.0;
const LOSS_SAMPLES: f64 = 2.5;
/// 95 of 100 estimates are within so many standard deviations.
const CONFIDENCE: f64 = 1.96;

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

/// The intervals, each with its share of the time.
fn shares(process: &Process) -> impl Iterator<Item = (f64, f64)> + '_ {
    let whole = process.heap.timeline.duration().max(1);
    let ends = process
        .intervals
        .iter()
        .skip(1)
        .map(|(time, _)| *time)
        .chain([whole]);
    (process.intervals.iter().zip(ends)).map(move |((start, interval), end)| {
        (
            *interval as f64,
            end.saturating_sub(*start) as f64 / whole as f64,
        )
    })
}

impl Sampling {
    pub(crate) fn of(process: &Process) -> Option<Self> {
        let became_exact = process.intervals.last()?.1 == 0;
        let interval: f64 = shares(process)
            .map(|(interval, share)| interval * share)
            .sum();
        Some(Sampling {
            interval: interval as u64,
            smallest_leak: (GROWTH_SAMPLES * interval) as u64,
            became_exact,
        })
    }

    /// How many tiny blocks make the smallest leak.
    pub fn smallest_count(self) -> u64 {
        self.smallest_leak / BLOCK_COST as u64
    }
}

/// The chance that one of an amount's blocks is sampled.
fn chance(Amount { bytes, blocks }: Amount, interval: f64) -> f64 {
    let cost = bytes as f64 / blocks.max(1) as f64 + BLOCK_COST;
    if interval == 0.0 {
        1.0
    } else {
        -(-cost / interval).exp_m1()
    }
}

/// The number of samples behind an amount, and the variance of its bytes.
fn evidence(process: &Process, amount: Amount) -> (f64, f64) {
    let (blocks, size) = (
        amount.blocks as f64,
        amount.bytes as f64 / amount.blocks.max(1) as f64,
    );
    let weight = shares(process)
        .map(|(interval, share)| share / chance(amount, interval))
        .sum::<f64>()
        .max(1.0);
    (blocks / weight, blocks * (weight - 1.0) * size * size)
}

/// Makes suspects of the `growth` and the `losses` that rest on a handful of samples.
pub fn doubt(process: &Process, growth: &mut [Finding], losses: &mut [Finding]) {
    for finding in growth.iter_mut().filter(|finding| finding.caveat.is_none()) {
        let samples: f64 = finding
            .sites
            .iter()
            .map(|(_, amount)| evidence(process, *amount).0)
            .sum();
        finding.caveat = (samples < GROWTH_SAMPLES).then_some(Caveat::FewSamples);
    }
    // A single sample's weight depends on the interval at that moment, which may have been long.
    let longest = shares(process)
        .map(|(interval, _)| interval)
        .fold(0.0, f64::max);
    for loss in losses {
        let all = process.heap.scan.iter().flat_map(|scan| &scan.losses);
        let own = all.filter(|one| loss.sites.iter().any(|(site, _)| *site == one.site));
        let ticks: u32 = own.map(|one| one.generations).sum();
        let least = f64::from(ticks).max(loss.amount.blocks as f64 * chance(loss.amount, longest));
        if least >= LOSS_SAMPLES || loss.amount.blocks <= ticks.into() {
            loss.evidence.push(Evidence::SomeLost);
        } else {
            loss.caveat = Some(Caveat::FewSamples);
        }
    }
}

pub fn add_margins(process: &Process, findings: &mut [Finding]) {
    for finding in findings {
        let variance: f64 = finding
            .sites
            .iter()
            .map(|(_, amount)| evidence(process, *amount).1)
            .sum();
        finding.margin = Some((CONFIDENCE * variance.sqrt()) as u64);
        finding.scanned &= finding.kind == Kind::Lost;
    }
}
