//! The first line: the answer, what it is about, and how that is known.

use super::page::{BAD, GOOD, PLAIN, Page, STRONG, WARNING};
use crate::report::Report;
use crate::units::{count, duration, number, seconds, size};
use analysis::{Caveat, Finding, Verdict};
use anstyle::Style;
use recording::{End, Process, Source};
use std::io::{self, Write};

/// A shorter time, in seconds, would be shown as zero.
const SHORTEST_SPAN: f64 = 0.1;

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let undecided = report.analysis.undecided();
    let (style, answer) = answer(report, undecided);
    let is_inconclusive = report.analysis.verdict == Verdict::Inconclusive;
    let link = if is_inconclusive {
        ": unbury could not check "
    } else {
        " in "
    };
    let Some((main, _)) = report.processes().next() else {
        return page.line(&[(style, &answer), (STRONG, &format!("{link}any process"))]);
    };
    let Some(source) = imported_from(main) else {
        return page.line(&[
            (style, &answer),
            (STRONG, &format!("{link}{}", main.name())),
            (PLAIN, &ending(main).unwrap_or_default()),
            (PLAIN, &children(report).unwrap_or_default()),
        ]);
    };

    let link = if is_inconclusive {
        ": too little is known of "
    } else if undecided.is_some() && report.has_several_processes() {
        " among "
    } else {
        " in "
    };
    let subject = match report.analysis.summaries.len() {
        1 => main.name().into(),
        many => format!("{} processes", number(many as u64)),
    };
    let mut details = format!(", from {source}");
    let longest = report
        .processes()
        .map(|(process, _)| process.duration())
        .max();
    let span = seconds(longest.unwrap_or(0));
    if span >= SHORTEST_SPAN {
        details += &format!(" over {}", duration(span));
    }
    page.line(&[
        (style, &answer),
        (STRONG, &format!("{link}{subject}")),
        (PLAIN, &details),
    ])
}

/// The answer in a few words.
fn answer(report: Report, undecided: Option<&Finding>) -> (Style, String) {
    let analysis = report.analysis;
    let leak = if analysis.gate.has_baseline {
        "new leak"
    } else {
        "leak"
    };
    let (serious, minor) = analysis.serious_and_minor();
    let leaks = count(serious.len() as u64, leak);
    match (
        analysis.verdict,
        undecided.map(|suspect| growth(report, suspect)),
    ) {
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

fn growth(report: Report, suspect: &Finding) -> String {
    let grows = match suspect.caveat {
        Some(Caveat::OneOfMany | Caveat::Idle) => "grew",
        _ if report.process_of(suspect).has_ended() => "was still growing",
        _ => "is still growing",
    };
    format!("{} {grows}", size(suspect.amount.bytes))
}

/// How a process is known, unless the agent watched it.
fn imported_from(process: &Process) -> Option<String> {
    Some(match process.source {
        Source::Agent => return None,
        Source::Counters => "counters".into(),
        Source::Snapshots => count(process.heap.timeline.ticks().len() as u64, "UMDH log"),
        Source::Comparison { .. } => "a UMDH comparison".into(),
        Source::Trace => "a heap trace".into(),
    })
}

/// How a process ended, unless that was as usual.
fn ending(process: &Process) -> Option<String> {
    Some(match process.end.as_ref()? {
        End::Exited(0) | End::Replaced => return None,
        // Windows has no signals: a crash is a status, which people know in hexadecimal.
        End::Exited(code @ 0x8000_0000..) => format!(", which ended with status {code:#010X}"),
        End::Exited(code) => format!(", which exited with status {code}"),
        End::Signaled { name, .. } => format!(", which was killed by {name}"),
        End::Vanished => ", which ended".into(),
        End::Running => {
            format!(
                ", watched for {}",
                duration(seconds(process.heap.timeline.duration()))
            )
        }
    })
}

fn children(report: Report) -> Option<String> {
    let listed = report
        .processes()
        .filter(|(process, _)| process.parent.is_some())
        .count();
    match listed as u64 + report.recording.unlisted {
        0 => None,
        1 => Some(", and the process that it started".into()),
        many => Some(format!(
            ", and the {} processes that it started",
            number(many)
        )),
    }
}
