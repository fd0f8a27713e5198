//! The counters of processes that are being sampled.

use super::page::{DIM, LOCATION, PLAIN, Page, STRONG};
use crate::units::{count, duration, number, size};
use crate::who;
use recording::{Counter, Process, Recording, Span};
use std::cmp::Reverse;
use std::io::{self, Write};

const WIDTH: usize = 64;
const HEIGHT: usize = 8;
const LISTED: usize = 6;
const NAME_WIDTH: usize = 24;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

fn private(process: &Process) -> &[Span] {
    process.counters[Counter::PrivateBytes as usize].spans()
}

/// The change in private bytes since the first sample.
fn gain(process: &Process) -> i128 {
    let spans = private(process);
    spans.first().zip(spans.last()).map_or(0, |(first, last)| {
        i128::from(last.last) - i128::from(first.first)
    })
}

fn signed(bytes: i128) -> String {
    format!(
        "{}{}",
        if bytes < 0 { '-' } else { '+' },
        size(bytes.unsigned_abs() as u64)
    )
}

/// The `running` processes, those that gained most first.
fn ranked<'a>(recording: &'a Recording, running: &[usize]) -> Vec<&'a Process> {
    let mut processes: Vec<_> = running
        .iter()
        .map(|index| &recording.processes[*index])
        .collect();
    processes.sort_by_key(|process| {
        Reverse((gain(process), private(process).last().map(|span| span.last)))
    });
    processes
}

fn age(recording: &Recording) -> String {
    duration(
        recording
            .processes
            .iter()
            .map(Process::duration)
            .max()
            .unwrap_or(0) as f64
            / 1e9,
    )
}

/// Rows of bars, top first, and the values at the top and at the bottom. The scale follows the data,
/// since a slow leak is a thin slice of the whole.
fn chart(spans: &[Span]) -> (Vec<String>, [u64; 2]) {
    let columns = spans.len().min(WIDTH);
    let peak = |column: usize| {
        spans[column * spans.len() / columns..(column + 1) * spans.len() / columns]
            .iter()
            .map(|span| span.high)
            .max()
    };
    let values: Vec<u64> = (0..columns).filter_map(peak).collect();
    let (low, high) = (
        values.iter().copied().min().unwrap_or(0),
        values.iter().copied().max().unwrap_or(0),
    );
    // Noise of a few pages must not fill the screen.
    let top = high
        .max(low.saturating_add(low / 50))
        .max(low.saturating_add(1));
    let eighths = |value: u64| {
        1 + ((value - low) as f64 / (top - low) as f64 * (HEIGHT * 8 - 1) as f64).round() as usize
    };
    let row = |row: usize| {
        values
            .iter()
            .map(|value| BARS[eighths(*value).saturating_sub(row * 8).min(8)])
            .collect()
    };
    ((0..HEIGHT).rev().map(row).collect(), [top, low])
}

/// A graph of the process that gained most, and the latest counters of the first few.
pub fn view(
    recording: &Recording,
    running: &[usize],
    colour: bool,
    out: impl Write,
) -> io::Result<()> {
    let (page, processes) = (&mut Page::new(out, colour), ranked(recording, running));
    let Some(first) = processes.first() else {
        return page.line(&[(
            PLAIN,
            "Waiting for the program to start again; Ctrl-C reports",
        )]);
    };
    page.line(&[
        (
            STRONG,
            &format!("Private bytes of {}", who(first, NAME_WIDTH)),
        ),
        (DIM, &format!("  over {}; Ctrl-C reports", age(recording))),
    ])?;
    let (rows, [top, bottom]) = chart(private(first));
    for (index, bars) in rows.iter().enumerate() {
        let label = [(0, top), (HEIGHT - 1, bottom)]
            .iter()
            .find(|(row, _)| *row == index)
            .map(|(_, bytes)| size(*bytes));
        page.line(&[
            (DIM, &format!("{:>10} │", label.unwrap_or_default())),
            (LOCATION, bars.trim_end()),
        ])?;
    }
    let width = processes
        .iter()
        .take(LISTED)
        .map(|process| who(process, NAME_WIDTH).chars().count())
        .max()
        .unwrap_or(0);
    let row = |name: &str, [a, b, c, d, e, f]: [String; 6]| {
        format!("{name:width$} {a:>10} {b:>11} {c:>10} {d:>11} {e:>8} {f:>8}")
    };
    page.line(&[(
        DIM,
        &row(
            "",
            [
                "private",
                "change",
                "virtual",
                "working set",
                "handles",
                "threads",
            ]
            .map(String::from),
        ),
    )])?;
    for process in processes.iter().take(LISTED) {
        let [private, space, resident, handles, threads] = Counter::ALL.map(|counter| {
            let latest = process.counters[counter as usize].spans().last();
            latest.map_or("-".into(), |span| {
                if counter.is_size() {
                    size(span.last)
                } else {
                    number(span.last)
                }
            })
        });
        page.line(&[(
            PLAIN,
            &row(
                &who(process, NAME_WIDTH),
                [
                    private,
                    signed(gain(process)),
                    space,
                    resident,
                    handles,
                    threads,
                ],
            ),
        )])?;
    }
    match processes.len().saturating_sub(LISTED) {
        0 => Ok(()),
        more => page.line(&[(DIM, &format!("and {} more", number(more as u64)))]),
    }
}

/// One line for a log.
pub fn line(recording: &Recording, running: &[usize], out: impl Write) -> io::Result<()> {
    let processes = ranked(recording, running);
    let state = match processes
        .first()
        .and_then(|first| Some((first, private(first).last()?)))
    {
        Some((first, latest)) => {
            format!(
                "{} has {} private, {}",
                who(first, NAME_WIDTH),
                size(latest.last),
                signed(gain(first))
            )
        }
        None => "nothing to sample".into(),
    };
    let others = match processes.len() as u64 {
        0 | 1 => String::new(),
        all => format!(", the largest change of {}", count(all, "program")),
    };
    Page::new(out, false).line(&[(
        PLAIN,
        &format!("unbury: {}: {state}{others}", age(recording)),
    )])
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
