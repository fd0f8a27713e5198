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
        match code {
            0 => Rate::Exact,
            u64::MAX => Rate::Adaptive,
            bytes => Rate::Every(bytes),
        }
    }

    /// Tells the agent of this ledger.
    pub fn write(self, header: &ledger::Header) {
        let interval = match self {
            Rate::Exact => 0,
            Rate::Adaptive => FIRST_INTERVAL,
            Rate::Every(bytes) => bytes,
        };
        let adapts = self == Rate::Adaptive;
        header.interval_adapts.store(adapts.into(), Relaxed);
        header.interval.store(interval, Relaxed);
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
