//! Sizes and rates, as flags and `unbury.toml` give them.

use serde::Deserialize;
use std::str::FromStr;

/// Bytes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub struct Size(pub u64);

/// Bytes a second.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub struct Rate(pub f64);

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a number of bytes, or a text such as \"4KiB\"")]
enum Written {
    Number(u64),
    Text(String),
}

impl Written {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Written::Number(number) => number.to_string().parse(),
            Written::Text(text) => text.parse(),
        }
    }
}

fn bytes(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let scaled =
        (1..).zip(["k", "m", "g", "t"]).find_map(|(power, prefix)| match unit.strip_prefix(prefix)? {
            "" | "ib" => Some(1024f64.powi(power)),
            "b" => Some(1000f64.powi(power)),
            _ => None,
        });
    let scale = scaled.or(["", "b"].contains(&unit.as_str()).then_some(1.0))?;
    Some(number.trim().parse::<f64>().ok()? * scale).filter(|bytes| (0.0..u64::MAX as f64).contains(bytes))
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        bytes(text).map(|bytes| Size(bytes.ceil() as u64)).ok_or("write a size such as 100, 512KiB or 1M")
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (size, time) = text.split_once('/').map_or((text, "s"), |(size, time)| (size, time.trim()));
        let time = if time.starts_with(char::is_alphabetic) { format!("1{time}") } else { time.into() };
        let time = crate::values::duration(&time).ok().filter(|time| !time.is_zero());
        let rate = bytes(size).zip(time).map(|(bytes, time)| Rate(bytes / time.as_secs_f64()));
        rate.ok_or("write a rate such as 100B/s, 10KiB/min or 1M/h")
    }
}

impl TryFrom<Written> for Size {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        written.parse()
    }
}

impl TryFrom<Written> for Rate {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        written.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_rates() {
        let size = |text: &str| text.parse().ok().map(|Size(bytes)| bytes);
        assert_eq!(["7", "7 B", "1.5KiB", "1M", "2kB"].map(size), [7, 7, 1536, 1 << 20, 2000].map(Some));
        assert_eq!(["", "-1", "K", "1,5K", "inf", "1X", "99999999T"].map(size), [None; 7]);
        let rate = |text: &str| text.parse().ok().map(|Rate(rate)| rate);
        assert_eq!(["5", "1K/s", "7200/h", "600 B / 10min"].map(rate), [5.0, 1024.0, 2.0, 1.0].map(Some));
        assert_eq!(["1K/", "1K/0s", "/s", "1K/week"].map(rate), [None; 4]);
    }
}
