//! What things are called.

use crate::report::Report;
use crate::safe::{printable, shortened};
use analysis::{Finding, Kind, Verdict};
use recording::{Counter, Process, Resource};

/// A kind's name in every format that scripts read.
pub fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Lost => "lost",
        Kind::Growing => "growing",
    }
}

/// The same for a verdict.
pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Leaks => "leaks",
        Verdict::Clean => "clean",
        Verdict::Inconclusive => "inconclusive",
    }
}

pub fn counter(counter: Counter) -> String {
    counter.name().replace('_', " ")
}

/// What one of a finding's blocks is called.
pub fn noun(report: Report, finding: &Finding) -> &'static str {
    let is_windows = !report.recording.pe_images.is_empty();
    match finding.resource {
        None => "block",
        Some(Resource::Mapping) => "mapping",
        Some(Resource::Thread) => "thread",
        Some(Resource::Handle) if is_windows => "handle",
        Some(Resource::Handle) => "descriptor",
    }
}

/// A process's name, and its id if that is known.
pub fn who(process: &Process) -> String {
    who_within(process, usize::MAX)
}

/// The same with a name of at most `width` characters.
pub fn who_within(process: &Process, width: usize) -> String {
    let name = shortened(&printable(process.name()), width);
    match process.pid() {
        Some(pid) => format!("{name} ({pid})"),
        None => name,
    }
}
