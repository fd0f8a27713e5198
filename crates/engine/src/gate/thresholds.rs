//! Sizes and rates, as flags and `unbury.toml` give them.

use crate::values::{self, BadValue};
use serde::Deserialize;
use std::str::FromStr;

/// Bytes. It parses from a text such as `4KiB`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Size(pub u64);

/// How fast something leaks. It parses from a text such as `1MiB/h`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct LeakRate {
    bytes_per_second: f64,
    /// Whether it was written as a size alone. Whoever means "an hour" then excuses 3,600 times
    /// too much.
    pub(super) lacks_time: bool,
}

/// A value in the settings.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "write a number of bytes, or a text such as \"4KiB\""
)]
enum Written {
    Number(u64),
    Text(String),
}

impl Written {
    fn text(self) -> String {
        match self {
            Written::Number(number) => number.to_string(),
            Written::Text(text) => text,
        }
    }
}

impl FromStr for Size {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        values::size(text).map(Size)
    }
}

impl TryFrom<Written> for Size {
    type Error = BadValue;

    fn try_from(written: Written) -> Result<Self, BadValue> {
        written.text().parse()
    }
}

impl LeakRate {
    /// The rate as a number.
    pub fn bytes_per_second(self) -> f64 {
        self.bytes_per_second
    }

    fn read(text: &str) -> Result<Self, BadValue> {
        let bytes_per_second = values::rate(text)?;
        Ok(LeakRate {
            bytes_per_second,
            // Zero is the same for any time.
            lacks_time: !text.contains('/') && bytes_per_second > 0.0,
        })
    }
}

/// A flag must have the time.
impl FromStr for LeakRate {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let rate = LeakRate::read(text)?;
        if rate.lacks_time {
            return Err(BadValue::RateWithoutTime { size: text.into() });
        }
        Ok(rate)
    }
}

/// A project's settings may be older than that rule, and get a warning.
impl TryFrom<Written> for LeakRate {
    type Error = BadValue;

    fn try_from(written: Written) -> Result<Self, BadValue> {
        LeakRate::read(&written.text())
    }
}
