//! What a sampled run's estimates are worth.
//!
//! Its rows and losses are estimates already, so the other rules apply as they are. This adds how far
//! off each finding may be, and holds back those that rest on a handful of samples.

use crate::units::{duration, number, size};
use crate::{Finding, Kind};
use recording::{Amount, BlindSpot, Process, SiteId};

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
    let whole = process.timeline.duration().max(1);
    let ends = process.intervals.iter().skip(1).map(|(time, _)| *time).chain([whole]);
    (process.intervals.iter().zip(ends)).map(move |((start, interval), end)| {
        (*interval as f64, end.saturating_sub(*start) as f64 / whole as f64)
    })
}

impl Sampling {
    pub(crate) fn of(process: &Process) -> Option<Self> {
        let became_exact = process.intervals.last()?.1 == 0;
        let interval: f64 = shares(process).map(|(interval, share)| interval * share).sum();
        Some(Sampling {
            interval: interval as u64,
            smallest_leak: (GROWTH_SAMPLES * interval) as u64,
            became_exact,
        })
    }

    /// Says how small a leak the run could have seen.
    pub(crate) fn blind_spot(self, process: &Process) -> BlindSpot {
        let (seconds, blocks) =
            (process.timeline.duration() as f64 / 1e9, self.smallest_leak / BLOCK_COST as u64);
        let next = match self.became_exact {
            true => "Later allocations were all tracked.".into(),
            false => "Watch for longer, or track everything with `unbury sample PID exact`.".to_owned(),
        };
        let message = format!(
            "About one allocation in every {} was sampled, so sizes are estimates. A leak may be missed if in these {} it came to less than {}, or {} tiny blocks. {next}",
            size(self.interval),
            duration(seconds),
            size(self.smallest_leak),
            number(blocks)
        );
        BlindSpot::minor("sampled", message)
    }
}

/// The chance that one of an amount's blocks is sampled.
fn chance(Amount { bytes, blocks }: Amount, interval: f64) -> f64 {
    let cost = bytes as f64 / blocks.max(1) as f64 + BLOCK_COST;
    if interval == 0.0 { 1.0 } else { -(-cost / interval).exp_m1() }
}

/// The number of samples behind an amount, and the variance of its bytes.
fn evidence(process: &Process, amount: Amount) -> (f64, f64) {
    let (blocks, size) = (amount.blocks as f64, amount.bytes as f64 / amount.blocks.max(1) as f64);
    let weight =
        shares(process).map(|(interval, share)| share / chance(amount, interval)).sum::<f64>().max(1.0);
    (blocks / weight, blocks * (weight - 1.0) * size * size)
}

fn shares_a_site(a: &Finding, b: &Finding) -> bool {
    let has = |site: &SiteId| b.sites.iter().any(|(other, _)| other == site);
    a.sites.iter().any(|(site, _)| has(site))
}

/// A scan of samples finds only those that no other lost block points to, so growth measures a leak
/// better, and a loss only adds that it is one. Returns the findings and the suspects.
pub fn settle(
    process: &Process,
    losses: Vec<Finding>,
    mut findings: Vec<Finding>,
    mut suspects: Vec<Finding>,
) -> (Vec<Finding>, Vec<Finding>) {
    let samples =
        |finding: &Finding| finding.sites.iter().map(|(_, amount)| evidence(process, *amount).0).sum::<f64>();
    let few = " Too few of its blocks were sampled to be sure; watch for longer.";
    let thin: Vec<_> = findings.extract_if(.., |finding| samples(finding) < GROWTH_SAMPLES).collect();
    suspects.extend(thin.into_iter().map(|finding| Finding { why: finding.why.clone() + few, ..finding }));
    for mut loss in losses {
        let scan = process.scan.iter().flat_map(|scan| &scan.losses);
        let ticks: u32 = scan
            .filter(|one| loss.sites.iter().any(|(site, _)| *site == one.site))
            .map(|one| one.generations)
            .sum();
        // A single sample's weight depends on the interval at that moment, which may have been long.
        let longest = shares(process).map(|(interval, _)| interval).fold(0.0, f64::max);
        let least = f64::from(ticks).max(loss.amount.blocks as f64 * chance(loss.amount, longest));
        let is_sure = least >= LOSS_SAMPLES || loss.amount.blocks <= ticks.into();
        if let Some(growth) = findings.iter_mut().find(|growth| shares_a_site(growth, &loss)) {
            if is_sure && growth.kind == Kind::Growing {
                (growth.kind, growth.scanned) = (Kind::Lost, true);
                growth.why += " A scan found nothing that points to some of these blocks.";
            }
        } else if is_sure {
            suspects.retain(|suspect| !shares_a_site(suspect, &loss));
            loss.why += " Leftover pointers in blocks that were not sampled may hide more of them.";
            findings.push(loss);
        } else if !suspects.iter().any(|suspect| shares_a_site(suspect, &loss)) {
            loss.why += few;
            suspects.push(loss);
        }
    }
    for finding in findings.iter_mut().chain(&mut suspects) {
        let variance: f64 = finding.sites.iter().map(|(_, amount)| evidence(process, *amount).1).sum();
        finding.margin = Some((CONFIDENCE * variance.sqrt()) as u64);
        finding.scanned &= finding.kind == Kind::Lost;
    }
    (findings, suspects)
}
