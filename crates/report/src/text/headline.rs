//! The first line.

use super::page::{BAD, GOOD, PLAIN, Page, STRONG, WARNING};
use crate::Report;
use crate::units::{count, duration, number, size};
use analysis::{Caveat, Verdict};
use anstyle::Style;
use recording::{End, Process, Source};
use std::io::{self, Write};

/// What the report is about and how that is known, unless the agent watched it.
fn imported(report: Report) -> Option<(String, String)> {
    let processes: Vec<&Process> = report.processes().map(|(process, _)| process).collect();
    let Some(first) = processes.first() else {
        return Some(("any process".into(), String::new()));
    };
    let seconds = processes
        .iter()
        .map(|process| process.duration())
        .max()
        .unwrap_or(0) as f64
        / 1e9;
    let over = if seconds >= 0.1 {
        format!(" over {}", duration(seconds))
    } else {
        String::new()
    };
    let source = match first.source {
        Source::Agent => return None,
        Source::Counters => "counters".into(),
        Source::Snapshots => count(first.timeline.ticks().len() as u64, "UMDH log"),
        Source::Comparison { .. } => "a UMDH comparison".into(),
        Source::Trace => "a heap trace".into(),
    };
    let name = match processes.len() {
        1 => first.name().into(),
        many => format!("{} processes", number(many as u64)),
    };
    Some((name, format!(", from {source}{over}")))
}

/// The answer in a few words.
fn verdict(report: Report) -> (Style, String) {
    let analysis = report.analysis;
    let leak = if analysis.gate.has_baseline {
        "new leak"
    } else {
        "leak"
    };
    let (serious, minor) = analysis.serious_and_minor();
    let leaks = count(serious.len() as u64, leak);
    let undecided = analysis.undecided().map(|suspect| {
        let process = &report.recording.processes[suspect.process];
        let grows = match suspect.caveat {
            Some(Caveat::OneOfMany | Caveat::Idle) => "grew",
            _ if process.has_ended() => "was still growing",
            _ => "is still growing",
        };
        format!("{} {grows}", size(suspect.amount.bytes))
    });
    match (analysis.verdict, undecided) {
        (Verdict::Inconclusive, _) => (WARNING, "Inconclusive".into()),
        (_, Some(growth)) if serious.is_empty() => (WARNING, format!("Cannot tell yet: {growth}")),
        (_, Some(growth)) => (BAD, format!("Cannot tell yet: {growth}, beside {leaks}")),
        (Verdict::Clean, None) => (GOOD, format!("No {leak}s")),
        (Verdict::Leaks, None) if serious.is_empty() => {
            (WARNING, count(minor.len() as u64, &format!("minor {leak}")))
        }
        (Verdict::Leaks, None) => (BAD, leaks),
    }
}

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let process = report.processes().next().map(|(process, _)| process);
    let name = process.map_or("the program", |process| process.name());
    let ending = match process.and_then(|process| process.end.as_ref()) {
        // Windows has no signals: a crash is a status, which people know in hexadecimal.
        Some(End::Exited(code @ 0x8000_0000..)) => {
            format!(", which ended with status {code:#010X}")
        }
        Some(End::Exited(code)) if *code != 0 => format!(", which exited with status {code}"),
        Some(End::Signaled { name, .. }) => format!(", which was killed by {name}"),
        Some(End::Vanished) => ", which ended".into(),
        Some(End::Running) => format!(
            ", watched for {}",
            duration(process.map_or(0, |process| process.timeline.duration()) as f64 / 1e9)
        ),
        _ => String::new(),
    };
    let (style, verdict) = verdict(report);
    let is_blind = report.analysis.verdict == Verdict::Inconclusive;
    let link = if is_blind {
        ": unbury could not check "
    } else {
        " in "
    };
    if let Some((name, source)) = imported(report) {
        let link = if is_blind && !report.analysis.summaries.is_empty() {
            ": too little is known of "
        } else {
            link
        };
        let is_one_of_many = !is_blind
            && report.analysis.summaries.len() > 1
            && report.analysis.undecided().is_some();
        let link = if is_one_of_many { " among " } else { link };
        return page.line(&[
            (style, &verdict),
            (STRONG, &format!("{link}{name}")),
            (PLAIN, &source),
        ]);
    }
    let others = match report
        .processes()
        .filter(|(process, _)| process.parent.is_some())
        .count() as u64
        + report.recording.unlisted
    {
        0 => String::new(),
        1 => ", and the process that it started".into(),
        children => format!(", and the {} processes that it started", number(children)),
    };
    page.line(&[
        (style, &verdict),
        (STRONG, &format!("{link}{name}")),
        (PLAIN, &ending),
        (PLAIN, &others),
    ])
}
