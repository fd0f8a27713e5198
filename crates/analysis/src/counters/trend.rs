//! A word for how a counter went. Only the model calls one growing.

use super::scale::{MIN_SAMPLES, NOTABLE_SHARE};
use crate::model::Falls;
use recording::Span;

/// How a counter went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    /// Its floor has not levelled off.
    Growing,
    /// It stayed about where it was.
    Flat,
    /// It rose, and levelled off.
    Plateau,
    /// It rises and falls again.
    Sawtooth,
    /// It fell.
    Shrinking,
    /// There are too few samples, or they show no pattern yet.
    Unknown,
}

impl Trend {
    /// Its name for scripts and people.
    pub fn name(self) -> &'static str {
        match self {
            Trend::Growing => "growing",
            Trend::Flat => "flat",
            Trend::Plateau => "plateau",
            Trend::Sawtooth => "sawtooth",
            Trend::Shrinking => "shrinking",
            Trend::Unknown => "unknown",
        }
    }
}

/// The values that a span went through. Their order is unknown, so this is the one that falls
/// least.
fn path(span: &Span) -> [u64; 4] {
    if span.first <= span.last {
        [span.first, span.low, span.high, span.last]
    } else {
        [span.first, span.high, span.low, span.last]
    }
}

/// The word for a counter that does not grow. `least` is the smallest change that means anything.
pub fn of_bounded(spans: &[Span], least: f64) -> Trend {
    if spans.len() < MIN_SAMPLES {
        return Trend::Unknown;
    }
    let join = |spans: &[Span]| spans[1..].iter().copied().fold(spans[0], Span::join);
    let whole = join(spans);
    let last_eighth = join(&spans[spans.len() * 7 / 8..]);
    let values = Vec::from_iter(spans.iter().flat_map(path).map(|value| value as f64));
    let falls = Falls::of(&values);
    let range = (whole.high - whole.low) as f64;
    let change = whole.last as f64 - whole.first as f64;

    let has_no_direction = change.abs() < range / 2.0 || falls.count >= 3;
    let is_calm = range <= NOTABLE_SHARE * whole.low as f64 && has_no_direction;
    let falls_again_and_again = falls.count >= 2 && falls.largest >= range / 3.0;
    let has_fallen = change <= -range / 2.0;
    let is_still_moving = (last_eighth.high - last_eighth.low) as f64 > range / 4.0;
    let has_risen = change > range / 10.0;
    if range <= least || is_calm {
        Trend::Flat
    } else if falls_again_and_again {
        Trend::Sawtooth
    } else if has_fallen {
        Trend::Shrinking
    } else if is_still_moving {
        Trend::Unknown
    } else if has_risen {
        Trend::Plateau
    } else {
        Trend::Flat
    }
}
