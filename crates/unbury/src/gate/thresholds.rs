//! Sizes and rates, as flags and `unbury.toml` give them.

use crate::values;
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

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        values::size(text).map(Size)
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        values::rate(text).map(Rate)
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
