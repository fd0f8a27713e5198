//! What is special to a 64-bit process.

pub mod extras;
pub mod jumps;
mod preserving;

use ledger::{Header, Ledger};

pub const LEDGER_LEN: usize = Ledger::MAX_LEN;

/// There is room for everything.
pub fn adapt(_: &Header) {}
