//! A report in the formats that other tools read.
//!
//! `sarif` and `junit` carry the verdict to a build. `pprof` and `folded` weigh stacks. `csv` and
//! `parquet` are two encodings of the rows in `table`. `metrics` is what Prometheus scrapes.

pub mod csv;
pub mod folded;
pub mod junit;
pub mod metrics;
pub mod parquet;
pub mod pprof;
pub mod sarif;
mod table;

use crate::text::parts;
use crate::{Report, kind, verdict};
use analysis::gate::Reason;
use analysis::{Finding, Place, Verdict};
use recording::{Counter, Process, Resource, Source};
use std::path::Path;

/// What an export says besides the report.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// The machine on which the processes ran.
    pub host: Option<&'a str>,
    /// The folder that source files are named from, if they are in it.
    pub root: Option<&'a Path>,
}

/// Why a finding does not count.
fn excuse(reason: Reason) -> &'static str {
    match reason {
        Reason::Suppressed(_) => "Suppressed",
        Reason::Known(_) => "In the baseline",
        Reason::BelowThreshold => "Below the threshold",
        Reason::Minor => "Minor",
    }
}

/// The blamed function, or for a finding without a stack, its counter.
fn culprit(finding: &Finding) -> String {
    let unnamed = || {
        finding
            .counter
            .map_or("unknown stack", Counter::name)
            .into()
    };
    finding.trace.blame().map_or_else(unnamed, Place::label)
}

/// A finding in one line.
fn summary(report: Report, finding: &Finding) -> String {
    let title = parts::title(report, finding);
    let made = match finding.resource {
        None => "allocated",
        Some(Resource::Mapping) => "mapped",
        Some(Resource::Thread) => "started",
        Some(Resource::Handle) => "opened",
    };
    let across = match finding.by_process().len() {
        1 => String::new(),
        many => format!(", in {many} processes"),
    };
    match finding.trace.blame() {
        Some(place) => format!("{title}, {made} in {}{across}", place.label()),
        None => title,
    }
}

/// Why the lack of a finding means nothing, if that is so.
pub fn doubt(report: Report) -> Option<String> {
    let severe = report
        .analysis
        .blind_spots
        .iter()
        .filter(|spot| spot.is_severe());
    let reasons: Vec<_> = severe.map(|spot| report.note(spot)).collect();
    match reasons.is_empty() {
        false => Some(reasons.join(" ")),
        true => (report.analysis.verdict == Verdict::Inconclusive)
            .then(|| "There was nothing to judge.".into()),
    }
}

/// When the process's figures were taken, in nanoseconds since 1970.
fn time(process: &Process) -> Option<u64> {
    (process.identity.began != 0).then(|| process.identity.began.saturating_add(process.duration()))
}

/// Whether the source says how many blocks its stacks hold.
fn counts_blocks(process: &Process) -> bool {
    process.source != Source::Comparison { counted: false }
}

/// Whether the source shows the whole heap. A comparison leaves out the stacks that did not change.
fn has_totals(process: &Process) -> bool {
    (process.scan.is_some() || !process.sites.is_empty())
        && !matches!(process.source, Source::Comparison { .. })
}

/// The formats' integers have a sign, and a file may claim any figure.
fn signed(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}
