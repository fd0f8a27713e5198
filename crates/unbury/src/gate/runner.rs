//! What `run` needs when a test runner starts it once for each test.

use std::ffi::OsString;

/// Whether nextest is only asking for the names of tests. A failure then would stop all of them.
pub fn is_listing_tests(command: &[OsString]) -> bool {
    let asks = |words: &[OsString]| words == ["--list", "--format", "terse"];
    std::env::var_os("NEXTEST").is_some() && command.windows(3).any(asks)
}
