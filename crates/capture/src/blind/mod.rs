//! The blind spots that do not depend on the operating system, in the report's words.
//!
//! Each message says what was not seen, and how to see it.

mod agent;
mod allocators;
mod descendants;
mod recorder;
mod scans;

pub use agent::*;
pub use allocators::*;
pub use descendants::*;
pub use process::blind::{damaged_ledger, replaced, shed};
pub use recorder::*;
pub use scans::*;
