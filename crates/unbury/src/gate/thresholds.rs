//! Sizes and rates, as flags and `unbury.toml` give them.

use crate::values;
use serde::Deserialize;
use std::str::FromStr;

/// Bytes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub struct Size(pub u64);

/// How fast something leaks.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub struct Rate {
    pub bytes_per_second: f64,
    /// Whether it was written as a size alone. Whoever means "an hour" then excuses 3,600 times too much.
    pub lacks_time: bool,
}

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
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        values::size(text).map(Size)
    }
}

impl Rate {
    fn read(text: &str) -> Result<Self, &'static str> {
        let bytes_per_second = values::rate(text)?;
        Ok(Rate {
            bytes_per_second,
            lacks_time: !text.contains('/') && bytes_per_second > 0.0,
        })
    }
}

/// A flag must have the time. A project's settings may be older than that rule, and get a warning.
impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match Rate::read(text)? {
            rate if rate.lacks_time => Err(format!(
                "a rate needs a time; write {text}/h, {text}/min or {text}/s"
            )),
            rate => Ok(rate),
        }
    }
}

impl TryFrom<Written> for Size {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        written.text().parse()
    }
}

impl TryFrom<Written> for Rate {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        Rate::read(&written.text())
    }
}
