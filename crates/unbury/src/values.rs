//! The values that flags take.

use std::time::Duration;

/// `500ms`, `30s`, `10m`, `2h`, or bare seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let units = [
        ("ms", 0.001),
        ("", 1.0),
        ("s", 1.0),
        ("m", 60.0),
        ("min", 60.0),
        ("h", 3600.0),
        ("d", 86_400.0),
    ];
    let seconds = units
        .iter()
        .find(|(name, _)| *name == unit)
        .zip(number.trim().parse::<f64>().ok())
        .map(|((_, unit), number)| unit * number);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| "write a time such as 500ms, 30s, 10m or 2h".into())
}

fn bytes(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let scaled = (1..).zip(["k", "m", "g", "t"]).find_map(|(power, prefix)| {
        match unit.strip_prefix(prefix)? {
            "" | "ib" => Some(1024f64.powi(power)),
            "b" => Some(1000f64.powi(power)),
            _ => None,
        }
    });
    let scale = scaled.or(["", "b"].contains(&unit.as_str()).then_some(1.0))?;
    Some(number.trim().parse::<f64>().ok()? * scale)
        .filter(|bytes| (0.0..u64::MAX as f64).contains(bytes))
}

/// `512KiB`, `1M`, `2kB`, or bare bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    bytes(text)
        .map(|bytes| bytes.ceil() as u64)
        .ok_or("write a size such as 100, 512KiB or 1M")
}

/// A size for each second, or for the time after a slash, as bytes a second.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    let (size, time) = text
        .split_once('/')
        .map_or((text, "s"), |(size, time)| (size, time.trim()));
    let time = if time.starts_with(char::is_alphabetic) {
        format!("1{time}")
    } else {
        time.into()
    };
    let time = duration(&time).ok().filter(|time| !time.is_zero());
    let rate = bytes(size)
        .zip(time)
        .map(|(bytes, time)| bytes / time.as_secs_f64());
    rate.ok_or("write a rate such as 100B/s, 10KiB/min or 1M/h")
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
}
