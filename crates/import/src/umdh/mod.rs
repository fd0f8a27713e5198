//! UMDH's snapshots (`log`) and what it prints when it compares them (`comparison`). Both become a
//! `census`: each BackTrace id is a site, and each list of live blocks a tick.

mod census;
mod comments;
mod comparison;
mod id;
mod log;

pub use comparison::read as read_comparison;
pub use log::read as read_logs;

use crate::Kind;

const NO_SCAN: &str = "UMDH shows growth only. It cannot tell lost blocks from a cache that is filling, or see memory outside the heaps.";

/// The words of a line. Copying from a page leaves no-break spaces between them.
#[inline]
fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| byte.is_ascii_whitespace() || matches!(byte, 0xc2 | 0xa0))
        .filter(|word| !word.is_empty())
}

/// The kind of file that has this line, if only one does.
pub fn recognise(line: &[u8]) -> Option<Kind> {
    if comparison::recognise(line) {
        Some(Kind::UmdhComparison)
    } else {
        (log::record(line).is_some() || log::marker(line).is_some()).then_some(Kind::UmdhLog)
    }
}

/// Whether the text has a snapshot's opening comments. A long list of modules may follow them.
pub fn has_banner(text: &str) -> bool {
    text.contains("// UMDH: version") || text.contains("// Loaded modules:")
}
