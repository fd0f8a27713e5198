//! Compares a slope that persists with curves that saturate.
//!
//! Each curve begins at a change point, before which anything may be warm-up. It is scored by the
//! Bayesian information criterion on its Poisson deviance, with the dispersion left free: blocks
//! come in clumps of unknown size. Each rise of the warm-up costs as much as a parameter.

use super::PARAMETERS;
use super::rises::Rise;

/// A warm-up ends by this share of the growth. The rest must be long enough to show a decay.
const LATEST_CHANGE: f64 = 0.65;
/// Two rises never agree better than to this share, since ticks cut them at arbitrary places.
const JITTER: f64 = 0.05;
/// A power law's rate is infinite at zero, so it begins this share of the time earlier.
const HEAD_START: f64 = 0.02;
/// A curve gives each rise at least this much, so that its logarithm is finite.
const NEXT_TO_NOTHING: f64 = 1e-30;

/// How the rate changes over the time of growth, which runs from 0 to 1.
#[derive(Clone, Copy)]
enum Curve {
    Line,
    /// A cache of a fixed set of keys fills like this. With a negative decay, it is a leak that
    /// speeds up.
    Exponential {
        decay: f64,
    },
    /// A cache of keys with a long tail fills like this, and so does a high-water mark.
    Power {
        exponent: f64,
    },
}

/// Neighbours differ by about as much as a smooth series can tell apart.
const DECAYS: [f64; 11] = [-6.0, -3.0, -1.5, -0.5, 0.4, 1.0, 1.5, 2.1, 3.0, 4.5, 8.0];
const EXPONENTS: [f64; 5] = [0.25, 0.5, 0.75, 1.05, 1.5];

impl Curve {
    fn all() -> impl Iterator<Item = Curve> {
        let exponentials = DECAYS.map(|decay| Curve::Exponential { decay });
        let powers = EXPONENTS.map(|exponent| Curve::Power { exponent });
        [Curve::Line].into_iter().chain(exponentials).chain(powers)
    }

    /// What has piled up by `time`, but for a factor and a constant.
    fn level(self, time: f64) -> f64 {
        match self {
            Curve::Line => time,
            Curve::Exponential { decay } => -(-decay * time).exp() / decay,
            Curve::Power { exponent } => {
                (time + HEAD_START).powf(1.0 - exponent) / (1.0 - exponent)
            }
        }
    }

    /// The rate at the end, as a share of the rate in the middle.
    fn persistence(self) -> f64 {
        match self {
            Curve::Line => 1.0,
            Curve::Exponential { decay } => (-decay / 2.0).exp(),
            Curve::Power { exponent } => 0.5f64.powf(exponent),
        }
    }
}

/// One curve from one change point.
#[derive(Clone, Copy, Debug)]
pub struct Match {
    /// The index of the first rise after the warm-up.
    pub change: usize,
    /// The rate at the end, as a share of the rate in the middle.
    pub persistence: f64,
    /// The variance of a rise around the curve, relative to its square.
    pub misfit: f64,
    /// Lower is better.
    score: f64,
}

/// The best curve, and how much better it is than the best that would give the other answer.
pub struct Choice {
    pub best: Match,
    pub evidence: f64,
}

/// `curve` from each change point that leaves enough of the rises.
fn matches(curve: Curve, rises: &[Rise], mut each: impl FnMut(Match)) {
    let count = rises.len() as f64;
    let fewest = (rises.len() - 1)
        .clamp(2, PARAMETERS.least_rises - 1)
        .min(rises.len());
    let typical = rises[rises.len() - fewest..]
        .iter()
        .map(|rise| rise.bytes)
        .sum::<f64>()
        / fewest as f64;
    // These sum the rises from the change point to the end.
    let mut bytes = 0.0;
    let mut expected = 0.0;
    let mut log_ratios = 0.0;
    for (change, rise) in rises.iter().enumerate().rev() {
        let share = (curve.level(rise.to) - curve.level(rise.from)).max(NEXT_TO_NOTHING);
        bytes += rise.bytes;
        expected += share;
        log_ratios += rise.bytes * (rise.bytes / share).ln();
        let fitted = rises.len() - change;
        let is_too_late = change > 0 && rise.from > LATEST_CHANGE;
        if fitted < fewest || is_too_late {
            continue;
        }
        let deviance = (2.0 * (log_ratios - bytes * (bytes / expected).ln())).max(0.0);
        let misfit = deviance / fitted as f64 / typical + JITTER * JITTER;
        let parameters = change + usize::from(!matches!(curve, Curve::Line));
        let score = count * misfit.ln() + parameters as f64 * count.ln();
        each(Match {
            change,
            persistence: curve.persistence(),
            misfit,
            score,
        });
    }
}

/// The curve that fits best. There must be a rise.
pub fn choose(rises: &[Rise]) -> Choice {
    let unmatched = Match {
        change: 0,
        persistence: 1.0,
        misfit: 1.0,
        score: f64::MAX,
    };
    let mut persisting = unmatched;
    let mut saturating = unmatched;
    for curve in Curve::all() {
        let best = if curve.persistence() >= PARAMETERS.persisting {
            &mut persisting
        } else {
            &mut saturating
        };
        matches(curve, rises, |new| {
            if new.score < best.score {
                *best = new;
            }
        });
    }
    let best = if persisting.score <= saturating.score {
        persisting
    } else {
        saturating
    };
    // The score counts all rises, and only those after the warm-up tell the curves apart.
    let telling = 1.0 - best.change as f64 / rises.len() as f64;
    Choice {
        best,
        evidence: (persisting.score - saturating.score).abs() * telling,
    }
}
