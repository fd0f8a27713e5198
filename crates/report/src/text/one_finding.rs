//! A finding in full: its title, its stack and its evidence.

use super::page::{BAD, DIM, Page, STRONG, WARNING};
use super::{IN_FULL, stack};
use crate::report::Report;
use crate::units::{duration, size};
use crate::wording::{self, facts, rates};
use analysis::{Finding, Kind};
use std::io::{self, Write};

/// `#1` for a finding and `?1` for a suspect, padded to the indent of the lines below.
pub fn mark(finding: &Finding, rank: usize) -> String {
    let sign = if finding.caveat.is_some() { '?' } else { '#' };
    format!("{sign}{rank:<2} ")
}

pub fn write(
    page: &mut Page<impl Write>,
    report: Report,
    finding: &Finding,
    rank: usize,
) -> io::Result<()> {
    let (style, lead) = match (finding.caveat, finding.minor) {
        (Some(_), _) => (WARNING, "Suspect: "),
        (None, Some(_)) => (WARNING, "Minor: "),
        (None, None) => (BAD, ""),
    };
    page.blank();
    page.line(&[
        (style, &mark(finding, rank)),
        (
            STRONG,
            &format!("{lead}{}", wording::title(report, finding)),
        ),
        (DIM, &format!("  [{}]", finding.id)),
    ])?;
    stack::blamed(page, report, &finding.trace)?;
    evidence(page, report, finding)
}

pub fn evidence(page: &mut Page<impl Write>, report: Report, finding: &Finding) -> io::Result<()> {
    // Nothing holds a lost block, but such blocks may hold each other.
    let path_label = if finding.kind == Kind::Lost {
        "loop"
    } else {
        "held by"
    };
    let lines = [
        ("process", facts::processes(report, finding)),
        ("heap", facts::heap(finding)),
        ("UMDH's id", backtrace_ids(report, finding)),
        (path_label, wording::path(finding, " → ")),
        ("threads", facts::threads(report, finding)),
        ("growth", growth_in_bytes(report, finding)),
        ("growth", growth_in_count(finding)),
    ];
    for (label, text) in lines {
        if let Some(text) = text {
            page.labelled(DIM, &format!("    {label:12}"), &text)?;
        }
    }
    page.paragraph("    ", &wording::why(report, finding))
}

fn backtrace_ids(report: Report, finding: &Finding) -> Option<String> {
    let ids: Vec<_> = report.backtrace_ids(finding).collect();
    match report.shown_and_hidden(&ids, IN_FULL) {
        ([], _) => None,
        (shown, []) => Some(shown.join(", ")),
        (shown, hidden) => Some(format!("{} and {} more", shown.join(", "), hidden.len())),
    }
}

fn growth_in_bytes(report: Report, finding: &Finding) -> Option<String> {
    let mut words = rates::rate_within(finding.bytes_per_second?, finding.rate_interval);
    if let Some(forecast) = forecast(report, finding) {
        words += &format!("; {forecast}");
    }
    // A counter holds the whole process, and its growth is only the top of that.
    let floor = match finding.counter {
        Some(_) => finding.curve.iter().copied().min().unwrap_or(0),
        None => 0,
    };
    let curve: Vec<_> = finding.curve.iter().map(|value| value - floor).collect();
    Some(after_curve(&curve, &words))
}

fn growth_in_count(finding: &Finding) -> Option<String> {
    Some(after_curve(
        &finding.curve,
        &rates::count_rate(finding.per_second?),
    ))
}

fn after_curve(curve: &[u64], words: &str) -> String {
    if curve.is_empty() {
        words.into()
    } else {
        format!("{} {words}", rates::sparkline(curve))
    }
}

/// Which limit the growth reaches, and when.
fn forecast(report: Report, finding: &Finding) -> Option<String> {
    let process = report.process_of(finding);
    let limit = process.limit?;
    let time = duration(rates::forecast(finding.seconds_to_limit)?);
    // A counter log may have only what is left.
    let total = if limit.total == 0 {
        "memory".into()
    } else {
        size(limit.total)
    };
    Some(if process.limit_is_on_addresses {
        format!("fills its {total} of addresses in {time}")
    } else if limit.is_cgroup {
        format!("fills its cgroup's {total} in {time}")
    } else {
        format!("fills the machine's {total} in {time}")
    })
}
