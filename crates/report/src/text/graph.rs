//! The counters of processes that are being sampled.

use super::page::{DIM, LOCATION, PLAIN, Page, STRONG, widest};
use crate::units::{count, counter_value, duration, number, seconds, size};
use crate::wording::who_within;
use recording::{Counter, Process, Recording, Span};
use std::cmp::Reverse;
use std::io::{self, Write};

/// The chart's size, in characters.
const WIDTH: usize = 64;
const HEIGHT: usize = 8;
/// So many processes have a row.
const LISTED: usize = 6;
const NAME_WIDTH: usize = 24;
/// By how many eighths of a character are filled.
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The columns after the name, with their widths.
const COLUMNS: [(&str, usize); 6] = [
    ("private", 10),
    ("change", 11),
    ("virtual", 10),
    ("working set", 11),
    ("handles", 8),
    ("threads", 8),
];

/// A graph of the process that gained most, and the latest counters of the first few.
pub fn view(
    recording: &Recording,
    running: &[usize],
    colour: bool,
    out: impl Write,
) -> io::Result<()> {
    let page = &mut Page::new(out, colour);
    let processes = ranked(recording, running);
    let Some(first) = processes.first() else {
        return page.say(
            PLAIN,
            "Waiting for the program to start again; Ctrl-C reports",
        );
    };
    page.line(&[
        (STRONG, &format!("Private bytes of {}", name(first))),
        (DIM, &format!("  over {}; Ctrl-C reports", age(recording))),
    ])?;
    draw(page, private(first))?;
    list(page, &processes)
}

/// One line for a log.
pub fn line(recording: &Recording, running: &[usize], out: impl Write) -> io::Result<()> {
    let processes = ranked(recording, running);
    let state = processes.first().and_then(|first| {
        let latest = size(private(first).last()?.last);
        Some(format!(
            "{} has {latest} private, {}",
            name(first),
            signed(gain(first))
        ))
    });
    let state = state.as_deref().unwrap_or("nothing to sample");
    let mut line = format!("unbury: {}: {state}", age(recording));
    if processes.len() > 1 {
        line += &format!(
            ", the largest change of {}",
            count(processes.len() as u64, "program")
        );
    }
    Page::new(out, false).say(PLAIN, &line)
}

fn name(process: &Process) -> String {
    who_within(process, NAME_WIDTH)
}

fn private(process: &Process) -> &[Span] {
    process.counters[Counter::PrivateBytes as usize].spans()
}

/// The change in private bytes since the first sample.
fn gain(process: &Process) -> i128 {
    let spans = private(process);
    match spans.first().zip(spans.last()) {
        Some((oldest, latest)) => i128::from(latest.last) - i128::from(oldest.first),
        None => 0,
    }
}

fn signed(bytes: i128) -> String {
    let sign = if bytes < 0 { '-' } else { '+' };
    format!("{sign}{}", size(bytes.unsigned_abs() as u64))
}

/// The `running` processes, those that gained most first.
fn ranked<'a>(recording: &'a Recording, running: &[usize]) -> Vec<&'a Process> {
    let mut processes: Vec<_> = running
        .iter()
        .map(|index| &recording.processes[*index])
        .collect();
    processes.sort_by_key(|process| {
        let latest = private(process).last().map(|span| span.last);
        Reverse((gain(process), latest))
    });
    processes
}

fn age(recording: &Recording) -> String {
    let longest = recording.processes.iter().map(Process::duration).max();
    duration(seconds(longest.unwrap_or(0)))
}

fn draw(page: &mut Page<impl Write>, spans: &[Span]) -> io::Result<()> {
    let (rows, [top, bottom]) = chart(spans);
    for (index, bars) in rows.iter().enumerate() {
        let label = match index {
            0 => size(top),
            last if last == HEIGHT - 1 => size(bottom),
            _ => String::new(),
        };
        page.line(&[
            (DIM, &format!("{label:>10} │")),
            (LOCATION, bars.trim_end()),
        ])?;
    }
    Ok(())
}

/// Rows of bars, top first, and the values at the top and at the bottom. The scale follows the
/// data, since a slow leak is a thin slice of the whole.
fn chart(spans: &[Span]) -> (Vec<String>, [u64; 2]) {
    let columns = spans.len().min(WIDTH);
    let start = |column: usize| column * spans.len() / columns;
    let mut peaks = Vec::new();
    for column in 0..columns {
        let own = &spans[start(column)..start(column + 1)];
        peaks.extend(own.iter().map(|span| span.high).max());
    }
    let bottom = peaks.iter().copied().min().unwrap_or(0);
    let highest = peaks.iter().copied().max().unwrap_or(0);
    // Noise of a few pages must not fill the screen.
    let least_range = (bottom / 50).max(1);
    let top = highest.max(bottom.saturating_add(least_range));

    // The lowest value still gets an eighth, so that it shows.
    let eighths = |value: u64| {
        let share = (value - bottom) as f64 / (top - bottom) as f64;
        1 + (share * (HEIGHT * 8 - 1) as f64).round() as usize
    };
    let mut rows = Vec::new();
    for row in (0..HEIGHT).rev() {
        let bar = |value: &u64| BARS[eighths(*value).saturating_sub(row * 8).min(8)];
        rows.push(peaks.iter().map(bar).collect());
    }
    (rows, [top, bottom])
}

fn list(page: &mut Page<impl Write>, processes: &[&Process]) -> io::Result<()> {
    let (shown, hidden) = processes.split_at(processes.len().min(LISTED));
    let name_width = widest(shown.iter().map(|process| name(process)));
    let headings = COLUMNS.map(|(heading, _)| heading.into());
    page.say(DIM, &row("", name_width, headings))?;
    for process in shown {
        let cells = [
            latest(process, Counter::PrivateBytes),
            signed(gain(process)),
            latest(process, Counter::VirtualBytes),
            latest(process, Counter::WorkingSet),
            latest(process, Counter::Handles),
            latest(process, Counter::Threads),
        ];
        page.say(PLAIN, &row(&name(process), name_width, cells))?;
    }
    if !hidden.is_empty() {
        page.say(DIM, &format!("and {} more", number(hidden.len() as u64)))?;
    }
    Ok(())
}

fn latest(process: &Process, counter: Counter) -> String {
    match process.counters[counter as usize].spans().last() {
        Some(span) => counter_value(counter, span.last),
        None => "-".into(),
    }
}

fn row(name: &str, name_width: usize, cells: [String; 6]) -> String {
    let mut row = format!("{name:name_width$}");
    for (cell, (_, width)) in cells.iter().zip(COLUMNS) {
        row += &format!(" {cell:>width$}");
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_spans_its_data_and_keeps_a_peak() {
        let span = |value| Span {
            start: 0,
            end: 0,
            samples: 1,
            first: value,
            last: value,
            low: value,
            high: value,
        };
        let (rows, scale) = chart(&[1000, 1500, 2000].map(span));
        assert_eq!(
            (rows[0].as_str(), rows[3].as_str(), rows[7].as_str(), scale),
            ("  █", " ▁█", "▁██", [2000, 1000])
        );
        let long: Vec<_> = (0..500)
            .map(|index| span(if index == 250 { 900 } else { 100 }))
            .collect();
        assert_eq!(
            chart(&long).0[0].chars().filter(|bar| *bar == '█').count(),
            1
        );
    }
}
