//! The one model that decides whether something piles up, whatever its source.
//!
//! A source gives a [`Series`]: what was retained at each step of an [`Axis`], and the ages of the
//! blocks if it knows them. Then:
//!
//! 1. `retained` takes the healthy blocks out, which leaves bytes that never fall.
//! 2. `rises` cuts those into the stretches between one rise and the next.
//! 3. `curves` compares a slope that persists with curves that saturate, each after a warm-up.
//! 4. `bootstrap` gives an interval for the late rate.
//! 5. [`decide`] asks for more evidence the more series could have looked alike by chance.
//!
//! The model knows no stacks, no source and no program.

mod bootstrap;
mod curves;
mod fit;
mod parameters;
mod retained;
mod rises;
#[cfg(test)]
mod tests;

pub use fit::{Fit, Shape, fit};
pub use parameters::PARAMETERS;
pub use retained::{Falls, without_copies};

use crate::Caveat;

/// Growth that began within this last share of the run may be one step that is still under way.
const LATEST_ONSET: f64 = 0.15;
/// Two figures are alike within this factor.
const ALIKE: f64 = 1.5;
/// Rivals are looked for among this many fits, the first. More would take long, and hardly raise the bar.
const MAX_RIVALS: usize = 2048;
/// Ages are counted in this many parts of the whole work.
pub const AGES: usize = 64;

/// When each step ended, on two clocks. The first step stands for all that came before.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    /// Wall time.
    pub seconds: Vec<f64>,
    /// The share of all work that was done by then, from 0 to 1.
    pub work: Vec<f64>,
}

impl Axis {
    /// An axis whose steps are all the same work.
    pub fn even(seconds: Vec<f64>) -> Self {
        let last = seconds.len().saturating_sub(1).max(1) as f64;
        let work = (0..seconds.len()).map(|step| step as f64 / last).collect();
        Axis { seconds, work }
    }

    /// The index of the last step.
    pub fn last(&self) -> usize {
        self.seconds.len() - 1
    }

    /// The work between the ends of two steps, as an index into [`Ages::freed`].
    pub fn age(&self, from: usize, to: usize) -> usize {
        AGES.min(((self.work[to] - self.work[from]) * AGES as f64).round() as usize)
    }

    /// The last step of the first third, on the clock that gets there first.
    fn first_third(&self) -> usize {
        let third = self.seconds[0] + (self.seconds[self.last()] - self.seconds[0]) / 3.0;
        self.seconds
            .partition_point(|time| *time <= third)
            .saturating_sub(1)
            .min(self.step_at(1.0 / 3.0))
    }

    /// The last step that ends by this share of the work.
    pub fn step_at(&self, work: f64) -> usize {
        self.work
            .partition_point(|done| *done <= work)
            .saturating_sub(1)
    }
}

/// What a source knows of one group of stacks, or of one counter.
#[derive(Clone, Debug)]
pub struct Series {
    /// The bytes at the end of each step.
    pub live: Vec<f64>,
    pub ages: Option<Ages>,
}

/// How old the blocks of a series get.
#[derive(Clone, Debug)]
pub struct Ages {
    /// For each step, the bytes that were born in it and are still live at the end.
    pub survivors: Vec<f64>,
    /// The bytes that were freed, by their [`Axis::age`].
    pub freed: Vec<f64>,
}

impl Series {
    /// Adds another series on the same axis.
    pub fn add(&mut self, other: &Series) {
        fn add(sums: &mut [f64], more: &[f64]) {
            sums.iter_mut()
                .zip(more)
                .for_each(|(sum, more)| *sum += more);
        }
        add(&mut self.live, &other.live);
        if let Some((own, theirs)) = self.ages.as_mut().zip(other.ages.as_ref()) {
            add(&mut own.survivors, &theirs.survivors);
            add(&mut own.freed, &theirs.freed);
        }
    }
}

/// What a series proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Bounded,
    Undecided(Caveat),
    Leak,
}

/// Whether `other` had the same chance as `fit` to look like a slope by luck, and did not.
fn is_rival(other: &Fit, fit: &Fit) -> bool {
    // A much smaller series would not have been reported.
    let is_as_large = other.bytes.max(other.fall) * PARAMETERS.stands_out >= fit.bytes;
    let both_wander = other.wanders() && fit.wanders();
    // Luck does not make a rough series smooth.
    let is_as_smooth =
        other.shape != Shape::Constant && other.misfit <= PARAMETERS.stands_out * fit.misfit;
    let is_alike = |a: f64, b: f64| a.max(b) <= ALIKE * a.min(b);
    let is_a_twin =
        is_alike(other.bytes, fit.bytes) && is_alike(other.rises as f64, fit.rises as f64);
    let was_close = (is_as_smooth || is_a_twin) && !other.is_decisive();
    other.shape != Shape::Slope && is_as_large && (both_wander || was_close)
}

/// Whether `fit` has enough evidence. Evidence is twice the logarithm of a likelihood ratio, and the
/// ratio that is needed grows with the number of rivals. That keeps the number of false discoveries level.
fn is_beyond_luck<'a>(fit: &Fit, among: impl Iterator<Item = &'a Fit>) -> bool {
    // Most of a small series' rivals were too small to be fitted, so they count by its size.
    let unseen = (fit.ample() / fit.bytes).max(1.0);
    let needed =
        |rivals: usize| PARAMETERS.least_evidence + 2.0 * ((rivals + 1) as f64 * unseen).ln();
    fit.evidence >= needed(MAX_RIVALS)
        || fit.evidence
            >= needed(
                among
                    .take(MAX_RIVALS)
                    .filter(|other| is_rival(other, fit))
                    .count(),
            )
}

/// What one fit proves, `among` all the fits of its process or its log.
pub fn decide<'a>(fit: &Fit, among: impl Iterator<Item = &'a Fit>) -> Outcome {
    if fit.shape <= Shape::Saturating || fit.bytes * fit.rate.high < fit.material {
        return Outcome::Bounded;
    }
    if fit.shape == Shape::Slowing {
        return Outcome::Undecided(Caveat::Slowing);
    }
    if !fit.has_lasted() || fit.share < LATEST_ONSET {
        return Outcome::Undecided(Caveat::Brief);
    }
    if !is_beyond_luck(fit, among) {
        return Outcome::Undecided(Caveat::Uneven);
    }
    if fit.bytes * fit.rate.low < fit.material {
        return Outcome::Undecided(Caveat::Small);
    }
    Outcome::Leak
}
