//! From a fit to a decision, with more evidence asked for the more series there are.

use super::{Fit, PARAMETERS, Shape};
use crate::finding::Caveat;

/// Growth that began within this last share of the run may be one step that is still under way.
const LATEST_ONSET: f64 = 0.15;

/// Two figures are alike within this factor.
const ALIKE: f64 = 1.5;

/// Rivals are looked for among this many fits, the first. More would take long, and hardly raise
/// the bar.
const MAX_RIVALS: usize = 2048;

/// What a series proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It does not pile up, or too slowly to matter.
    Bounded,
    /// It may, and this is what speaks against it.
    Undecided(Caveat),
    /// It piles up.
    Leak,
}

fn is_alike(a: f64, b: f64) -> bool {
    a.max(b) <= ALIKE * a.min(b)
}

/// Whether `other` had the same chance as `fit` to look like a slope by luck, and did not.
fn is_rival(other: &Fit, fit: &Fit) -> bool {
    // A much smaller series would not have been reported.
    let is_as_large = other.bytes.max(other.fall) * PARAMETERS.stands_out >= fit.bytes;
    let both_wander = other.wanders() && fit.wanders();
    // Luck does not make a rough series smooth.
    let is_as_smooth =
        other.shape != Shape::Constant && other.misfit <= PARAMETERS.stands_out * fit.misfit;

    let is_a_twin =
        is_alike(other.bytes, fit.bytes) && is_alike(other.rises as f64, fit.rises as f64);
    let was_close = (is_as_smooth || is_a_twin) && !other.is_decisive();
    other.shape != Shape::Slope && is_as_large && (both_wander || was_close)
}

/// Whether `fit` has enough evidence. Evidence is twice the logarithm of a likelihood ratio, and
/// the ratio that is needed grows with the number of rivals. That keeps the number of false
/// discoveries level.
fn is_beyond_luck<'a>(fit: &Fit, among: impl Iterator<Item = &'a Fit>) -> bool {
    // Most of a small series' rivals were too small to be fitted, so they count by its size.
    let unseen = (fit.ample() / fit.bytes).max(1.0);
    let needed =
        |rivals: usize| PARAMETERS.least_evidence + 2.0 * ((rivals + 1) as f64 * unseen).ln();
    // Counting rivals takes time, and a clear slope beats any number of them.
    if fit.evidence >= needed(MAX_RIVALS) {
        return true;
    }
    let rivals = among.take(MAX_RIVALS).filter(|other| is_rival(other, fit));
    fit.evidence >= needed(rivals.count())
}

/// What one fit proves, `among` all the fits of its process or its log.
pub fn decide<'a>(fit: &Fit, among: impl Iterator<Item = &'a Fit>) -> Decision {
    if fit.shape <= Shape::Saturating || fit.bytes * fit.rate.high < fit.material {
        return Decision::Bounded;
    }
    if fit.shape == Shape::Slowing {
        return Decision::Undecided(Caveat::Slowing);
    }
    if !fit.has_lasted() || fit.share < LATEST_ONSET {
        return Decision::Undecided(Caveat::Brief);
    }
    if !is_beyond_luck(fit, among) {
        return Decision::Undecided(Caveat::Uneven);
    }
    if fit.bytes * fit.rate.low < fit.material {
        return Decision::Undecided(Caveat::Small);
    }
    Decision::Leak
}
