//! Rates and curves in a few characters.

use analysis::units::{number, size};

/// A rate, per hour if it is slow.
pub fn rate(bytes_per_second: f64) -> String {
    match bytes_per_second {
        ..100.0 => format!("{}/h", size((bytes_per_second * 3600.0) as u64)),
        _ => format!("{}/s", size(bytes_per_second as u64)),
    }
}

/// The same for things that are counted.
pub fn count_rate(per_second: f64) -> String {
    match per_second {
        ..0.003 => format!("{:.1}/h", per_second * 3600.0),
        ..1.0 => format!("{}/h", number((per_second * 3600.0) as u64)),
        _ => format!("{per_second:.1}/s"),
    }
}

/// A bar for each value, from zero to the largest.
pub fn sparkline(values: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let top = values.iter().copied().max().unwrap_or(0).max(1) as f64;
    values.iter().map(|value| BARS[(*value as f64 / top * 7.0).round() as usize]).collect()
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
