//! Keeps a parser's panic from ending the program.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs a parser that may panic on a damaged file, which must cost names and not the report.
pub fn guarded<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(parse)).ok()?
}
