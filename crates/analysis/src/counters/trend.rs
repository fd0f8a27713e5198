//! A word for how a counter went. Only the model calls one growing.

use super::{MIN_SAMPLES, NOTABLE_SHARE};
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
        [
            "growing",
            "flat",
            "plateau",
            "sawtooth",
            "shrinking",
            "unknown",
        ][self as usize]
    }
}

/// The word for a counter that does not grow. `least` is the smallest change that means anything.
pub fn of_bounded(spans: &[Span], least: f64) -> Trend {
    let Some(life) = spans
        .iter()
        .copied()
        .reduce(Span::join)
        .filter(|_| spans.len() >= MIN_SAMPLES)
    else {
        return Trend::Unknown;
    };
    // The order within a span is unknown, so take the one that falls least.
    let path = |span: &Span| match span.first <= span.last {
        true => [span.first, span.low, span.high, span.last],
        false => [span.first, span.high, span.low, span.last],
    };
    let falls = Falls::of(&Vec::from_iter(
        spans.iter().flat_map(path).map(|value| value as f64),
    ));
    let range = (life.high - life.low) as f64;
    let change = life.last as f64 - life.first as f64;
    let end = spans[spans.len() * 7 / 8..]
        .iter()
        .copied()
        .reduce(Span::join)
        .unwrap_or(life);
    let is_calm = range <= NOTABLE_SHARE * life.low as f64
        && (change.abs() < range / 2.0 || falls.count >= 3);
    if range <= least || is_calm {
        Trend::Flat
    } else if falls.count >= 2 && falls.largest >= range / 3.0 {
        Trend::Sawtooth
    } else if change <= -range / 2.0 {
        Trend::Shrinking
    } else if (end.high - end.low) as f64 > range / 4.0 {
        Trend::Unknown
    } else if change > range / 10.0 {
        Trend::Plateau
    } else {
        Trend::Flat
    }
}
