//! Times, sizes and rates, as flags and `unbury.toml` give them.
//!
//! ```
//! use unbury_engine::values;
//!
//! assert_eq!(values::duration("1.5m")?.as_secs(), 90);
//! assert_eq!(values::size("4KiB")?, 4096);
//! assert_eq!(values::rate("7200/h")?, 2.0);
//! # Ok::<(), values::BadValue>(())
//! ```

use fundu::{CustomDurationParser, CustomTimeUnit, TimeUnit};
use std::time::Duration;

/// Why a text is not the value that was asked for. It displays as what to write instead.
#[derive(Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the message of each variant describes it")]
pub enum BadValue {
    #[error("write a time such as 500ms, 30s, 10m or 2h")]
    Duration,
    #[error("write a size such as 100, 512KiB or 1M")]
    Size,
    #[error("write a rate such as 100B/s, 10KiB/min or 1M/h")]
    Rate,
    #[error("a rate needs a time; write {size}/h, {size}/min or {size}/s")]
    RateWithoutTime { size: String },
}

const TIME_UNITS: [CustomTimeUnit; 5] = [
    CustomTimeUnit::with_default(TimeUnit::MilliSecond, &["ms"]),
    CustomTimeUnit::with_default(TimeUnit::Second, &["s"]),
    CustomTimeUnit::with_default(TimeUnit::Minute, &["m", "min"]),
    CustomTimeUnit::with_default(TimeUnit::Hour, &["h"]),
    CustomTimeUnit::with_default(TimeUnit::Day, &["d"]),
];

/// `500ms`, `30s`, `10m`, `2h`, or bare seconds.
pub fn duration(text: &str) -> Result<Duration, BadValue> {
    let parser = CustomDurationParser::builder()
        .time_units(&TIME_UNITS)
        .allow_time_unit_delimiter()
        .disable_exponent()
        .disable_infinity()
        .build();
    let parsed = parser.parse(text.trim()).map_err(|_| BadValue::Duration)?;
    match Duration::try_from(parsed) {
        // The parser gives the longest duration for any that is too long.
        Ok(Duration::MAX) | Err(_) => Err(BadValue::Duration),
        Ok(duration) => Ok(duration),
    }
}

/// The bytes of a size, with any fraction of one.
///
/// No library reads these. In `bytesize` and `parse-size`, `1K` is the same as `1kB`, where here it
/// is 1,024 as in `dd`. They also round to whole bytes, which would change a rate such as `0.5B/s`.
fn bytes(text: &str) -> Option<f64> {
    let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let number: f64 = number.trim().parse().ok()?;
    let bytes_per_unit: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return None,
    };
    let bytes = number * bytes_per_unit as f64;
    (0.0..u64::MAX as f64).contains(&bytes).then_some(bytes)
}

/// `512KiB`, `1M`, `2kB`, or bare bytes.
pub fn size(text: &str) -> Result<u64, BadValue> {
    let bytes = bytes(text).ok_or(BadValue::Size)?;
    Ok(bytes.ceil() as u64)
}

/// A size for each second, or for the time after a slash, as bytes a second.
pub fn rate(text: &str) -> Result<f64, BadValue> {
    let (size, time) = text.split_once('/').unwrap_or((text, "s"));
    let time = time.trim();
    let is_unit_alone = time.starts_with(char::is_alphabetic);
    let time = if is_unit_alone {
        duration(&format!("1{time}"))
    } else {
        duration(time)
    };
    match (bytes(size), time) {
        (Some(bytes), Ok(time)) if !time.is_zero() => Ok(bytes / time.as_secs_f64()),
        _ => Err(BadValue::Rate),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_and_rates() {
        let size = |text| super::size(text).ok();
        assert_eq!(
            ["7", "7 B", "1.5KiB", "1M", "2kB"].map(size),
            [7, 7, 1536, 1 << 20, 2000].map(Some)
        );
        assert_eq!(
            ["", "-1", "K", "1,5K", "inf", "1X", "99999999T"].map(size),
            [None; 7]
        );
        let rate = |text| super::rate(text).ok();
        assert_eq!(
            ["5", "1K/s", "7200/h", "600 B / 10min"].map(rate),
            [5.0, 1024.0, 2.0, 1.0].map(Some)
        );
        assert_eq!(["1K/", "1K/0s", "/s", "1K/week"].map(rate), [None; 4]);
    }

    #[test]
    fn durations() {
        let milliseconds = |text| {
            super::duration(text)
                .ok()
                .map(|duration| duration.as_millis())
        };
        assert_eq!(
            ["500ms", "30s", "1.5m", "2h", "7"].map(milliseconds),
            [500, 30_000, 90_000, 7_200_000, 7000].map(Some)
        );
        assert_eq!(
            ["", "-1", "ten", "5x", "1e400"].map(milliseconds),
            [None; 5]
        );
    }

    #[test]
    fn a_time_may_have_spaces_a_sign_and_a_bare_point() {
        let cases = [
            (" 5 s", 5000),
            ("5 ", 5000),
            ("+5", 5000),
            (".5", 500),
            ("5.", 5000),
            ("5.s", 5000),
            ("0", 0),
            ("-0", 0),
            ("2min", 120_000),
            ("0.5d", 43_200_000),
        ];
        for (text, milliseconds) in cases {
            let expected = std::time::Duration::from_millis(milliseconds);
            assert_eq!(super::duration(text), Ok(expected), "{text}");
        }
        for text in ["s", "inf", "1h30m", "99999999999999999999999"] {
            assert_eq!(super::duration(text), Err(super::BadValue::Duration));
        }
    }
}
