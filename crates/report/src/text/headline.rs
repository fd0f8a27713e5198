//! The first line.

use super::page::{BAD, GOOD, PLAIN, Page, STRONG, WARNING};
use crate::Report;
use analysis::Verdict;
use analysis::units::{count, duration, number};
use recording::{End, Process, Source};
use std::io::{self, Write};

/// What the report is about and how that is known, unless the agent watched it.
fn imported(report: Report) -> Option<(String, String)> {
    let processes: Vec<&Process> = report.processes().map(|(process, _)| process).collect();
    let Some(first) = processes.first() else { return Some(("any process".into(), String::new())) };
    let seconds = processes.iter().map(|process| process.duration()).max().unwrap_or(0) as f64 / 1e9;
    let over = if seconds >= 0.1 { format!(" over {}", duration(seconds)) } else { String::new() };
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

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let process = report.processes().next().map(|(process, _)| process);
    let name = process.map_or("the program", |process| process.name());
    let ending = match process.and_then(|process| process.end.as_ref()) {
        // Windows has no signals: a crash is a status, which people know in hexadecimal.
        Some(End::Exited(code @ 0x8000_0000..)) => format!(", which ended with status {code:#010X}"),
        Some(End::Exited(code)) if *code != 0 => format!(", which exited with status {code}"),
        Some(End::Signaled { name, .. }) => format!(", which was killed by {name}"),
        Some(End::Vanished) => ", which ended".into(),
        Some(End::Running) => format!(
            ", watched for {}",
            duration(process.map_or(0, |process| process.timeline.duration()) as f64 / 1e9)
        ),
        _ => String::new(),
    };
    let leak = if report.analysis.gate.has_baseline { "new leak" } else { "leak" };
    let (style, verdict, link) = match report.analysis.verdict {
        Verdict::Leaks => (BAD, count(report.analysis.findings.len() as u64, leak), " in "),
        Verdict::Clean => (GOOD, format!("No {leak}s"), " in "),
        Verdict::Inconclusive => (WARNING, "Inconclusive".into(), ": unbury could not check "),
    };
    if let Some((name, source)) = imported(report) {
        let link = if link == " in " || report.analysis.summaries.is_empty() {
            link
        } else {
            ": too little is known of "
        };
        return page.line(&[(style, &verdict), (STRONG, &format!("{link}{name}")), (PLAIN, &source)]);
    }
    let others = match report.processes().filter(|(process, _)| process.parent.is_some()).count() as u64
        + report.recording.unlisted
    {
        0 => String::new(),
        1 => ", and the process that it started".into(),
        children => format!(", and the {} processes that it started", number(children)),
    };
    page.line(&[(style, &verdict), (STRONG, &format!("{link}{name}")), (PLAIN, &ending), (PLAIN, &others)])
}
