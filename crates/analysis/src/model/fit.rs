//! What the model makes of one series.

use super::PARAMETERS;
use crate::finding::Interval;

/// On the scale of the Bayesian information criterion, this much evidence counts as very strong.
pub const DECISIVE: f64 = 10.0;
/// A fall below this share of the growth is a few blocks in flight.
pub const SLIGHT_FALL: f64 = 1.0 / 16.0;

/// How a series ends, from harmless to telling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// It stays level or wanders, whatever it did before.
    #[default]
    Constant,
    /// It is near its limit.
    Saturating,
    /// It rises ever more slowly, and its limit is not in sight.
    Slowing,
    /// It rises as fast as before.
    Slope,
}

/// What a series shows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fit {
    pub shape: Shape,
    /// How much better that shape fits than one with the other answer.
    pub evidence: f64,
    /// The bytes that piled up, without warm-up and healthy blocks.
    pub bytes: f64,
    /// The bytes from which growth matters in this series.
    pub material: f64,
    /// The rate after the warm-up, and how far off it may be.
    pub per_second: f64,
    pub rate: Interval,
    /// How many separate times it rose.
    pub rises: usize,
    /// Whether those are the enlargements of one container.
    pub is_geometric: bool,
    /// The step at which the growth began, and the one by which nearly all of it was there.
    pub onset: usize,
    pub top: usize,
    /// How long it grew, in seconds and as a share of the run.
    pub seconds: f64,
    pub share: f64,
    /// Its largest fall after the first third.
    pub fall: f64,
    /// Whether the next rise is overdue in wall time. A slope then persists only in work.
    pub has_stopped: bool,
    /// The relative variance of its rises around the best curve.
    pub misfit: f64,
}

impl Fit {
    /// Whether it rose often enough, for long enough, to be told from a start-up or a step.
    pub fn has_lasted(&self) -> bool {
        // Enlargements that come when they are due say more than rises at any time.
        let rises = self.rises + usize::from(self.is_geometric);
        rises >= PARAMETERS.least_rises && self.seconds >= PARAMETERS.least_seconds
    }

    /// Whether it is a slope, and more than halfway to having lasted.
    pub fn is_promising(&self) -> bool {
        self.shape == Shape::Slope
            && PARAMETERS.are_several_rises(self.rises)
            && 2.0 * self.seconds > PARAMETERS.least_seconds
    }

    /// The bytes that stand out even from growth that stands out.
    pub fn ample(&self) -> f64 {
        self.material * PARAMETERS.stands_out * PARAMETERS.stands_out
    }

    pub(super) fn wanders(&self) -> bool {
        self.fall > SLIGHT_FALL * self.bytes
    }

    /// Whether no luck could have given it another shape.
    pub(super) fn is_decisive(&self) -> bool {
        self.evidence >= DECISIVE
    }

    pub(super) fn is_slope_with(&self, evidence: f64) -> bool {
        self.shape == Shape::Slope && self.evidence >= evidence
    }
}
