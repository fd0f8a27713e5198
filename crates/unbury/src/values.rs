//! The values that flags take.

use std::time::Duration;

/// `500ms`, `30s`, `10m`, `2h`, or bare seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let units =
        [("ms", 0.001), ("", 1.0), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let seconds = units
        .iter()
        .find(|(name, _)| *name == unit)
        .zip(number.trim().parse::<f64>().ok())
        .map(|((_, unit), number)| unit * number);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| "write a time such as 500ms, 30s, 10m or 2h".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations() {
        let milliseconds = |text| super::duration(text).ok().map(|duration| duration.as_millis());
        assert_eq!(
            ["500ms", "30s", "1.5m", "2h", "7"].map(milliseconds),
            [500, 30_000, 90_000, 7_200_000, 7000].map(Some)
        );
        assert_eq!(["", "-1", "ten", "5x", "1e400"].map(milliseconds), [None; 5]);
    }
}
