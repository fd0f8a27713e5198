//! A report in the formats that other tools read.
//!
//! `sarif` and `junit` carry the verdict to a build. `pprof` and `folded` weigh stacks. `csv` and
//! `parquet` are two encodings of the same `rows` and `columns`. `metrics` is what Prometheus
//! scrapes.

mod columns;
pub mod csv;
pub mod folded;
pub mod junit;
pub mod metrics;
pub mod parquet;
pub mod pprof;
mod rows;
pub mod sarif;
mod uri;

use crate::report::Report;
use crate::wording;
use analysis::gate::Reason;
use analysis::{Finding, Verdict};
use jiff::Timestamp;
use recording::Resource;
use std::path::Path;

/// What an export says besides the report.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// The machine on which the processes ran.
    pub host: Option<&'a str>,
    /// The folder that source files are named from, if they are in it.
    pub root: Option<&'a Path>,
}

/// Why the lack of a finding means nothing, if that is so.
pub fn doubt(report: Report) -> Option<String> {
    let reasons = severe_notes(report);
    if !reasons.is_empty() {
        return Some(reasons.join(" "));
    }
    let is_inconclusive = report.analysis.verdict == Verdict::Inconclusive;
    is_inconclusive.then(|| "There was nothing to judge.".into())
}

fn severe_notes(report: Report) -> Vec<String> {
    let severe = report
        .analysis
        .blind_spots
        .iter()
        .filter(|note| note.is_severe());
    severe
        .map(|note| wording::note(report.recording, note))
        .collect()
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
    match (finding.trace.blame(), finding.counter) {
        (Some(place), _) => place.label(),
        (None, Some(counter)) => counter.name().into(),
        (None, None) => "unknown stack".into(),
    }
}

/// A finding in one line.
fn summary(report: Report, finding: &Finding) -> String {
    let title = wording::title(report, finding);
    let Some(place) = finding.trace.blame() else {
        return title;
    };
    let made = match finding.resource {
        None => "allocated",
        Some(Resource::Mapping) => "mapped",
        Some(Resource::Thread) => "started",
        Some(Resource::Handle) => "opened",
    };
    let line = format!("{title}, {made} in {}", place.label());
    match finding.by_process().len() {
        1 => line,
        many => format!("{line}, in {many} processes"),
    }
}

fn timestamp(nanoseconds: u64) -> Option<Timestamp> {
    Timestamp::from_nanosecond(nanoseconds.into()).ok()
}

/// When the main process's figures were taken.
fn end_time(report: Report) -> Option<Timestamp> {
    timestamp(crate::known::time(report.recording.main_process()?)?)
}

/// The formats' integers have a sign, and a file may claim any figure.
fn signed(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}
