//! How many of its allocations an agent is told to track.

use ledger::samples::{FIRST_INTERVAL, LONGEST_INTERVAL};
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

/// How many allocations are tracked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rate {
    /// All of them.
    #[default]
    Exact,
    /// As many as cost next to nothing.
    Adaptive,
    /// About one for so many bytes.
    Every(u64),
}

impl Rate {
    /// The longest interval.
    pub const LONGEST: u64 = LONGEST_INTERVAL;

    /// The rate as one number.
    pub fn code(self) -> u64 {
        match self {
            Rate::Exact => 0,
            Rate::Adaptive => u64::MAX,
            Rate::Every(bytes) => bytes,
        }
    }

    /// The rate that has this [`Rate::code`].
    pub fn from_code(code: u64) -> Self {
        [Rate::Exact, Rate::Adaptive]
            .into_iter()
            .find(|rate| rate.code() == code)
            .unwrap_or(Rate::Every(code))
    }

    /// Tells the agent of this ledger.
    pub fn write(self, header: &ledger::Header) {
        header
            .interval_adapts
            .store((self == Rate::Adaptive).into(), Relaxed);
        header.interval.store(
            if self == Rate::Adaptive {
                FIRST_INTERVAL
            } else {
                self.code()
            },
            Relaxed,
        );
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Rate::Exact => out.write_str("exact"),
            Rate::Adaptive => out.write_str("auto"),
            Rate::Every(bytes) => write!(out, "{bytes}"),
        }
    }
}
