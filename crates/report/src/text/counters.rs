//! The system's counters on a page.

use super::page::{DIM, PLAIN, Page, WARNING, widest};
use super::shell;
use crate::report::Report;
use crate::units::{counter_value, duration, number};
use crate::wording::{self, rates};
use analysis::{Reading, Summary, Trend};
use anstyle::Style;
use recording::{End, Process, Source};
use std::io::{self, Write};

/// Without `--all`, this many processes are listed.
const LISTED: usize = 5;
const HEADINGS: [&str; 6] = ["process", "counter", "first", "last", "peak", "trend"];

struct Row {
    /// One for each of the headings.
    cells: [String; 6],
    rate: Option<String>,
    style: Style,
    is_growing: bool,
}

/// Those that are known by nothing else, or with `--all`, all that have counters.
fn sampled<'a>(report: Report<'a>) -> impl Iterator<Item = (&'a Process, &'a Summary)> {
    report.processes().filter(move |(process, summary)| {
        let is_wanted = report.all || process.source == Source::Counters;
        is_wanted && !summary.counters.is_empty()
    })
}

pub fn has_more(report: Report) -> bool {
    sampled(report).count() > LISTED
}

/// Each counter's trend: first for the findings and the suspects, then by gain in memory.
pub fn table(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let mut processes: Vec<_> = sampled(report).collect();
    if processes.is_empty() {
        return Ok(());
    }
    processes.sort_by_cached_key(|(_, summary)| report.rank_by_counters(summary));
    let (shown, hidden) = report.shown_and_hidden(&processes, LISTED);
    let cells = HEADINGS.map(String::from);
    let mut rows = vec![Row {
        cells,
        rate: None,
        style: DIM,
        is_growing: false,
    }];
    for (process, summary) in shown {
        // Only a process's first row names it.
        let mut name = Some(wording::who(process));
        for reading in &summary.counters {
            rows.push(row(name.take(), reading));
        }
    }
    page.blank();
    write_rows(page, &rows)?;
    if !hidden.is_empty() {
        page.say(DIM, &format!("and {} more", number(hidden.len() as u64)))?;
    }
    Ok(())
}

fn row(name: Option<String>, reading: &Reading) -> Row {
    let value = |value| counter_value(reading.counter, value);
    Row {
        cells: [
            name.unwrap_or_default(),
            wording::counter(reading.counter),
            value(reading.whole.first),
            value(reading.whole.last),
            value(reading.whole.high),
            reading.trend.name().into(),
        ],
        rate: rate(reading),
        style: PLAIN,
        is_growing: reading.trend == Trend::Growing,
    }
}

fn rate(reading: &Reading) -> Option<String> {
    if !matches!(reading.trend, Trend::Growing | Trend::Shrinking) {
        return None;
    }
    let per_second = reading.per_second?;
    let sign = if per_second < 0.0 { '-' } else { '+' };
    let spell = if reading.counter.is_size() {
        rates::rate
    } else {
        rates::count_rate
    };
    let mut words = format!("{sign}{}", spell(per_second.abs()));
    if let Some(seconds) = rates::forecast(reading.seconds_to_limit) {
        words += &format!(", full in {}", duration(seconds));
    }
    Some(words)
}

fn write_rows(page: &mut Page<impl Write>, rows: &[Row]) -> io::Result<()> {
    /// The columns of the figures, which are aligned on the right.
    const FIGURES: std::ops::Range<usize> = 2..5;
    let widths: [usize; 6] =
        std::array::from_fn(|column| widest(rows.iter().map(|row| &row.cells[column])));
    for row in rows {
        let [values @ .., trend]: [String; 6] = std::array::from_fn(|column| {
            let cell = &row.cells[column];
            let width = widths[column];
            if FIGURES.contains(&column) {
                format!("{cell:>width$}  ")
            } else {
                format!("{cell:width$}  ")
            }
        });
        let trend = trend + row.rate.as_deref().unwrap_or_default();
        let trend_style = if row.is_growing { WARNING } else { row.style };
        page.line(&[
            (row.style, &values.concat()),
            (trend_style, trend.trim_end()),
        ])?;
    }
    Ok(())
}

/// The command that finds the code behind the worst counter.
pub fn next_step(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let Some(worst) = report
        .findings_and_suspects()
        .find(|one| one.counter.is_some())
    else {
        return Ok(());
    };
    let process = report.process_of(worst);
    let target = match process.pid() {
        Some(pid) if process.end == Some(End::Running) => pid.to_string(),
        // perfmon's instances have a number or an id behind the program's name.
        _ => shell::quoted(process.name().split(['#', ':']).next().unwrap_or_default()),
    };
    page.line(&[
        (DIM, "Find the code: "),
        (PLAIN, &format!("unbury attach {target}")),
    ])
}
