//! A stack on a page.

use super::page::{GUTTER, LOCATION, PLAIN, Page, STRONG};
use super::table::{self, Row};
use crate::report::Report;
use crate::safe::shortened;
use crate::wording::places;
use analysis::{Place, Trace};
use recording::{Origin, Stack};
use std::io::{self, Write};

/// Without `--all`, a finding shows this many callers.
pub const CALLERS: usize = 5;
const SOURCE_WIDTH: usize = 110;

/// Every frame of a stack.
pub fn whole(page: &mut Page<impl Write>, places: &[Place], end: Stack) -> io::Result<()> {
    if places.is_empty() {
        return empty(page, end);
    }
    let frames = places.iter().map(|place| Row::of_place("", place));
    table::write(page, &frames.chain(ending(end)).collect::<Vec<_>>())
}

/// The blamed frame with its source line, and then its stack in call order. Without `--all` that
/// lacks the runtime's frames.
pub fn blamed(page: &mut Page<impl Write>, report: Report, trace: &Trace) -> io::Result<()> {
    let Some(blame) = trace.blame() else {
        return empty(page, trace.end);
    };
    heading(page, report, blame)?;
    let mut rows = callee_rows(trace, report.all);
    if !rows.is_empty() {
        rows.push(Row::of_place("called from ", blame));
    }

    // Recursion takes one row.
    let callers = callers(trace, blame, report.all);
    let repeats =
        |a: &&Place, b: &&Place| !report.all && a.label() == b.label() && a.line == b.line;
    let runs: Vec<_> = callers.chunk_by(repeats).collect();
    // "1 more" would take the line that the caller itself takes.
    let most = if runs.len() == CALLERS + 1 {
        CALLERS + 1
    } else {
        CALLERS
    };
    let (shown, hidden) = report.shown_and_hidden(&runs, most);
    for run in shown {
        let lead = if rows.is_empty() { "called from " } else { "" };
        let mut row = Row::of_place(lead, run[0]);
        if run.len() > 1 {
            *row.location.get_or_insert_default() += &format!(" ({} times)", run.len());
        }
        rows.push(row);
    }
    rows.extend(more(hidden.iter().map(|run| run.len()).sum()));
    // A guess may concern the frames that are shown.
    if hidden.is_empty() || trace.end == Stack::Unsure {
        rows.extend(ending(trace.end));
    }
    table::write(page, &rows)
}

fn heading(page: &mut Page<impl Write>, report: Report, blame: &Place) -> io::Result<()> {
    let location = places::location(blame);
    page.line(&[
        (PLAIN, "    "),
        (STRONG, &places::name(blame)),
        (PLAIN, if location.is_some() { "  " } else { "" }),
        (LOCATION, &location.unwrap_or_default()),
    ])?;
    if let Some((text, line)) = report.source_line(blame).zip(blame.line) {
        page.line(&[
            (GUTTER, &format!("    {line:>3} | ")),
            (PLAIN, &shortened(text.trim_start(), SOURCE_WIDTH)),
        ])?;
    }
    Ok(())
}

fn is_runtime(place: &Place) -> bool {
    place.origin == Origin::Runtime
}

/// The frames inside the blamed one, innermost first. Unless `all` are asked for, those are the
/// user's innermost and the function that the blamed line calls.
fn callee_rows(trace: &Trace, all: bool) -> Vec<Row> {
    let inner = trace.places[..trace.blamed].iter();
    let inner: Vec<_> = inner.filter(|place| all || !is_runtime(place)).collect();
    let own = inner
        .iter()
        .position(|place| place.origin == Origin::Program);
    let last_named = inner.iter().rposition(|place| place.short.is_some());
    let called = last_named.or(inner.len().checked_sub(1));
    let mut rows = Vec::new();
    let mut skipped = 0;
    for (index, place) in inner.iter().enumerate() {
        if all || Some(index) == own || Some(index) == called {
            rows.extend(more(std::mem::take(&mut skipped)));
            let lead = if rows.is_empty() { "made in " } else { "" };
            rows.push(Row::of_place(lead, place));
        } else if !rows.is_empty() {
            skipped += 1;
        }
    }
    rows.extend(more(skipped));
    rows
}

/// The frames outside the blamed one that are worth a row.
fn callers<'a>(trace: &'a Trace, blame: &Place, all: bool) -> Vec<&'a Place> {
    let outer = &trace.places[trace.blamed + 1..];
    if all {
        return outer.iter().collect();
    }
    // An executor's frames would push the user's own callers off the page.
    let is_a_framework = |place: &Place| place.is_from_a_package && !blame.is_from_a_package;
    let end = entry_point(trace).unwrap_or(trace.places.len());
    let callers = trace.places[trace.blamed + 1..end].iter();
    callers
        .filter(|place| !is_runtime(place) && !is_a_framework(place))
        .collect()
}

/// Below the runtime's start-up frames there may be an entry point that the compiler made.
fn entry_point(trace: &Trace) -> Option<usize> {
    let last = trace.places.iter().rposition(|place| !is_runtime(place))?;
    if trace.end != Stack::Start || last <= trace.blamed {
        return None;
    }
    let calls_the_runtime = is_runtime(&trace.places[last - 1]);
    let has_no_source = trace.places[last].line.is_none();
    (calls_the_runtime && has_no_source).then_some(last)
}

fn more(frames: usize) -> Option<Row> {
    (frames > 0).then(|| Row::remark(format!("… {frames} more")))
}

/// Why a stack stops before its start.
fn ending(end: Stack) -> Option<Row> {
    Some(Row::remark(match end {
        Stack::Truncated => "… the stack is deeper than unbury follows",
        Stack::Broken => "… the stack ends at code without unwind data",
        Stack::Unsure => "… the stack is unsure: a caller was guessed, so frames may be missing",
        _ => return None,
    }))
}

/// A stack without frames.
fn empty(page: &mut Page<impl Write>, end: Stack) -> io::Result<()> {
    let row = if end == Stack::Truncated {
        Some(Row::unknown_stack())
    } else {
        ending(end)
    };
    table::write(page, row.as_slice())
}
