//! The system's counters on a page.

use super::page::{DIM, PLAIN, Page, WARNING};
use super::{figures, quoted};
use crate::units::{count, duration, number, size};
use crate::{Report, who};
use analysis::{Finding, Reading, Summary, Trend};
use recording::{Counter, Process, Source};
use std::cmp::Reverse;
use std::io::{self, Write};

/// Without `--all`, this many processes are listed.
const LISTED: usize = 5;

fn label(counter: Counter) -> String {
    counter.name().replace('_', " ")
}

pub fn title(report: Report, finding: &Finding, counter: Counter) -> String {
    let gain = match counter {
        Counter::Handles => count(finding.amount.blocks, "handle"),
        Counter::Threads => count(finding.amount.blocks, "thread"),
        _ => format!("{} of {}", size(finding.amount.bytes), label(counter)),
    };
    format!(
        "{} gained {gain}",
        who(&report.recording.processes[finding.process], usize::MAX)
    )
}

fn rate(reading: &Reading) -> String {
    let Some(rate) = reading
        .per_second
        .filter(|_| matches!(reading.trend, Trend::Growing | Trend::Shrinking))
    else {
        return String::new();
    };
    let figure = match rate.abs() {
        rate if reading.counter.is_size() => figures::rate(rate),
        rate => figures::count_rate(rate),
    };
    let limit = figures::forecast(reading.seconds_to_limit)
        .map(|seconds| format!(", full in {}", duration(seconds)));
    format!(
        "{}{figure}{}",
        if rate < 0.0 { '-' } else { '+' },
        limit.unwrap_or_default()
    )
}

/// Those that are known by nothing else, or with `--all`, all that have counters.
fn sampled<'a>(report: Report<'a>) -> impl Iterator<Item = (&'a Process, &'a Summary)> {
    (report.processes()).filter(move |(process, summary)| {
        (report.all || process.source == Source::Counters) && !summary.counters.is_empty()
    })
}

pub fn has_more(report: Report) -> bool {
    sampled(report).count() > LISTED
}

/// Each counter's trend: first for the findings and the suspects, then by gain in memory.
pub fn table(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let mut processes: Vec<_> = sampled(report).collect();
    processes.sort_by_cached_key(|(_, summary)| {
        let mut findings = report
            .analysis
            .findings
            .iter()
            .chain(&report.analysis.suspects);
        let rank = findings.position(|finding| finding.process == summary.process);
        let whole = summary.counters[0].whole;
        (
            rank.unwrap_or(usize::MAX),
            Reverse(whole.last.saturating_sub(whole.first)),
        )
    });
    let (shown, hidden) =
        processes.split_at(
            processes
                .len()
                .min(if report.all { usize::MAX } else { LISTED }),
        );
    let mut rows =
        vec![["process", "counter", "first", "last", "peak", "trend", ""].map(String::from)];
    for (process, summary) in shown {
        for (index, reading) in summary.counters.iter().enumerate() {
            let (whole, figure) = (
                reading.whole,
                if reading.counter.is_size() {
                    size
                } else {
                    number
                },
            );
            let name = if index == 0 {
                who(process, usize::MAX)
            } else {
                String::new()
            };
            let [first, last, peak] = [whole.first, whole.last, whole.high].map(figure);
            rows.push([
                name,
                label(reading.counter),
                first,
                last,
                peak,
                reading.trend.name().into(),
                rate(reading),
            ]);
        }
    }
    if shown.is_empty() {
        return Ok(());
    }
    page.blank();
    let [a, b, c, d, e, f] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    for (index, [name, counter, first, last, peak, trend, rate]) in rows.iter().enumerate() {
        let style = if index == 0 { DIM } else { PLAIN };
        page.line(&[
            (
                style,
                &format!("{name:a$}  {counter:b$}  {first:>c$}  {last:>d$}  {peak:>e$}  "),
            ),
            (
                if trend == Trend::Growing.name() {
                    WARNING
                } else {
                    style
                },
                format!("{trend:f$}  {rate}").trim_end(),
            ),
        ])?;
    }
    match hidden.len() {
        0 => Ok(()),
        more => page.line(&[(DIM, &format!("and {} more", number(more as u64)))]),
    }
}

/// The command that finds the code behind the worst counter.
pub fn next_step(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let mut findings = report
        .analysis
        .findings
        .iter()
        .chain(&report.analysis.suspects);
    let Some(worst) = findings.find(|finding| finding.counter.is_some()) else {
        return Ok(());
    };
    let process = &report.recording.processes[worst.process];
    let target = match process.pid() {
        Some(pid) if process.end == Some(recording::End::Running) => pid.to_string(),
        // perfmon's instances have a number or an id behind the program's name.
        _ => quoted(process.name().split(['#', ':']).next().unwrap_or_default()),
    };
    page.line(&[
        (DIM, "Find the code: "),
        (PLAIN, &format!("unbury attach {target}")),
    ])
}
