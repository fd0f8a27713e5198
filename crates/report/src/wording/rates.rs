//! Rates and curves in a few characters.

use crate::units::{number, size};
use analysis::Interval;

const HOUR: f64 = 3600.0;
/// No program is the same a month on, so a later limit is no forecast.
const LONGEST_FORECAST: f64 = 30.0 * 24.0 * HOUR;
/// A margin below this share of a rate is within its rounding.
const SLIGHT: f64 = 0.01;

/// The seconds to a limit, if they are few enough to mean something.
pub fn forecast(seconds: Option<f64>) -> Option<f64> {
    seconds.filter(|seconds| *seconds <= LONGEST_FORECAST)
}

/// A rate, with the farther end of its interval as a margin.
pub fn rate_within(bytes_per_second: f64, interval: Option<Interval>) -> String {
    let margin = interval.map(|ends| (1.0 - ends.low).max(ends.high - 1.0));
    match margin.filter(|margin| *margin >= SLIGHT) {
        Some(margin) => format!("{} ± {:.0}%", rate(bytes_per_second), 100.0 * margin),
        None => rate(bytes_per_second),
    }
}

/// A rate, per hour if it is slow.
pub fn rate(bytes_per_second: f64) -> String {
    match bytes_per_second {
        ..100.0 => format!("{}/h", size((bytes_per_second * HOUR) as u64)),
        _ => format!("{}/s", size(bytes_per_second as u64)),
    }
}

/// The same for things that are counted.
pub fn count_rate(per_second: f64) -> String {
    match per_second {
        // About ten an hour, below which a whole number would say too little.
        ..0.003 => format!("{:.1}/h", per_second * HOUR),
        ..1.0 => format!("{}/h", number((per_second * HOUR) as u64)),
        _ => format!("{per_second:.1}/s"),
    }
}

/// A bar for each value, from zero to the largest.
pub fn sparkline(values: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = values.iter().copied().max().unwrap_or(0).max(1) as f64;
    values
        .iter()
        .map(|value| BARS[(*value as f64 / top * 7.0).round() as usize])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_pick_their_unit() {
        assert_eq!([2.0, 2048.0].map(rate), ["7.0 KiB/h", "2.0 KiB/s"]);
        assert_eq!(sparkline(&[0, 30, 70]), "▁▄█");
    }
}
