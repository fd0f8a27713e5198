//! UMDH's snapshots (`log`) and what it prints when it compares them (`comparison`). In both, each
//! BackTrace id becomes one of the call `sites`, and each list of live blocks a tick.

mod base;
mod comments;
mod comparison;
mod log;
mod record;
mod sites;

pub use comparison::read as read_comparison;
pub use log::read as read_logs;

use crate::kind::Kind;
use record::{Marker, Record};
use recording::BlindSpot;

/// What even good logs cannot show.
fn no_scan() -> BlindSpot {
    let message = "UMDH shows growth only. It cannot tell lost blocks from a cache that is \
                   filling, or see memory outside the heaps.";
    BlindSpot::minor("no_scan", message)
}

/// The words of a line. Copying from a page leaves no-break spaces between them, which are the
/// bytes C2 and A0.
#[inline]
fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| byte.is_ascii_whitespace() || matches!(byte, 0xc2 | 0xa0))
        .filter(|word| !word.is_empty())
}

/// The kind of file that has this line, if only one does.
pub fn recognise(line: &[u8]) -> Option<Kind> {
    if comparison::recognise(line) {
        Some(Kind::UmdhComparison)
    } else if Record::parse(line).is_some() || Marker::parse(line).is_some() {
        Some(Kind::UmdhLog)
    } else {
        None
    }
}

/// Whether the text has a snapshot's opening comments. A long list of modules may follow them.
pub fn has_banner(text: &str) -> bool {
    text.contains("// UMDH: version") || text.contains("// Loaded modules:")
}
