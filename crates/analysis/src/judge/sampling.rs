//! Allows for the errors of a sampled run.
//!
//! Its rows and losses are estimates already, so the other rules apply as they are. This adds how
//! far off each finding may be, and holds back those that rest on a handful of samples.

use crate::finding::{Caveat, Evidence, Finding, Kind};
use crate::summary::sampling::{self, GROWTH_SAMPLES};
use recording::Process;

/// A loss takes fewer samples than growth to be a finding, since a scan proves it.
const LOSS_SAMPLES: f64 = 2.5;
/// 95 of 100 estimates are within so many standard deviations.
const CONFIDENCE: f64 = 1.96;

/// Makes suspects of the `growing` findings that rest on a handful of samples.
pub fn weigh_growth(process: &Process, growing: &mut [Finding]) {
    for finding in growing.iter_mut().filter(|one| !one.is_suspect()) {
        let sites = finding.sites.iter();
        let samples: f64 = sites
            .map(|(_, amount)| sampling::samples(process, *amount))
            .sum();
        if samples < GROWTH_SAMPLES {
            finding.caveat = Some(Caveat::FewSamples);
        }
    }
}

/// The same for `losses`.
pub fn weigh_losses(process: &Process, losses: &mut [Finding]) {
    for finding in losses {
        let own = process
            .heap
            .losses()
            .iter()
            .filter(|loss| finding.has_site(loss.site));
        // Blocks that were born in different ticks are different samples.
        let generations: u32 = own.map(|loss| loss.generations).sum();
        // A single sample's weight depends on the interval at that moment, which may have been
        // long.
        let samples = f64::from(generations).max(sampling::fewest_samples(process, finding.amount));
        let is_each_block_a_sample = finding.amount.blocks <= generations.into();
        if samples >= LOSS_SAMPLES || is_each_block_a_sample {
            finding.evidence.push(Evidence::SomeLost);
        } else {
            finding.caveat = Some(Caveat::FewSamples);
        }
    }
}

/// Says of each finding how far off it may be.
pub fn add_margins(process: &Process, findings: &mut [Finding]) {
    for finding in findings {
        let sites = finding.sites.iter();
        let variance: f64 = sites
            .map(|(_, amount)| sampling::variance(process, *amount))
            .sum();
        finding.margin = Some((CONFIDENCE * variance.sqrt()) as u64);
        // A scan of samples can prove blocks lost, but not reachable.
        finding.scanned &= finding.kind == Kind::Lost;
    }
}
