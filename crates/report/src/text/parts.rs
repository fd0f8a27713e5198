//! Pieces of the text report, so that the page says the same.

use super::page::Page;
use super::{figures, trace};
use crate::Report;
use crate::units::{count, duration};
use analysis::{Finding, Place};
use recording::Process;
use std::io;

fn written(write: impl FnOnce(&mut Page<&mut Vec<u8>>) -> io::Result<()>) -> io::Result<String> {
    let mut bytes = Vec::new();
    write(&mut Page::new(&mut bytes, false))?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().into())
}

pub fn headline(report: Report) -> io::Result<String> {
    written(|page| super::headline::write(page, report))
}

/// What does not count, and why.
pub fn excused(report: Report) -> io::Result<String> {
    Ok(written(|page| super::gate::excused(page, report))?
        .trim_start()
        .into())
}

pub fn title(report: Report, finding: &Finding) -> String {
    super::title(report, finding)
}

pub fn location(place: &Place) -> String {
    trace::location(place)
}

/// A finding with its whole stack, to paste into a bug report.
pub fn finding(report: Report, finding: &Finding) -> io::Result<String> {
    written(|page| {
        page.paragraph("", &format!("{}  [{}]", title(report, finding), finding.id))?;
        trace::blamed(
            page,
            Report {
                all: true,
                ..report
            },
            &finding.trace,
        )?;
        super::findings::evidence(page, report, finding)
    })
}

pub fn rate(report: Report, finding: &Finding) -> Option<String> {
    if let Some(rate) = finding.per_second {
        return Some(format!("+{}", figures::count_rate(rate)));
    }
    let limit = report.recording.processes[finding.process]
        .limit
        .and(figures::forecast(finding.seconds_to_limit));
    let limit = limit.map(|seconds| format!(", memory full in {}", duration(seconds)));
    Some(format!(
        "+{}{}",
        figures::rate_within(finding.bytes_per_second?, finding.rate_interval),
        limit.unwrap_or_default()
    ))
}

/// A finding's heap, unless that is the usual one.
pub(super) fn heap(finding: &Finding) -> Option<String> {
    let heap = finding.heap.as_ref().filter(|heap| !heap.is_usual)?;
    let creator = heap
        .creator
        .as_ref()
        .map(|place| format!(", created by {}", trace::name_and_location(place)));
    let variable = heap
        .variable
        .as_ref()
        .map(|variable| format!(", whose handle is in {variable}"));
    Some(format!(
        "{}{}",
        heap.name,
        creator.or(variable).unwrap_or_default()
    ))
}

/// A finding's threads, if any was given a name. The others have the program's, cut short.
pub(super) fn threads(process: &Process, finding: &Finding) -> Option<String> {
    finding
        .threads
        .iter()
        .any(|thread| !process.name().starts_with(thread))
        .then(|| finding.threads.join(", "))
}

/// What else is known of a finding, each with a label.
pub fn facts(report: Report, finding: &Finding) -> Vec<(&'static str, String)> {
    let process = &report.recording.processes[finding.process];
    let facts = [
        ("Process", super::findings::whose(report, finding)),
        ("Heap", heap(finding)),
        ("Threads", threads(process, finding)),
        (
            "UMDH's id",
            Some(Vec::from_iter(report.backtrace_ids(finding).take(8)).join(", ")),
        ),
        (
            "Merged",
            (finding.sites.len() > 1).then(|| count(finding.sites.len() as u64, "stack")),
        ),
    ];
    facts
        .into_iter()
        .filter_map(|(label, text)| Some((label, text.filter(|text| !text.is_empty())?)))
        .collect()
}
