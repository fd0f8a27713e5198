//! Stacks on a page.

use super::page::{DIM, GUTTER, LOCATION, PLAIN, Page, STRONG};
use crate::{Report, address, shortened};
use analysis::{Place, Trace};
use recording::{Frame, Origin, Recording, Stack};
use std::io::{self, Write};

/// Without `--all`, a finding shows this many callers.
pub const CALLERS: usize = 5;
const ON_A_LINE: usize = 4;
const NAME_WIDTH: usize = 56;
const SOURCE_WIDTH: usize = 110;

/// A long name keeps its end, which says more than its namespaces.
fn name(place: &Place) -> String {
    let label = place.label();
    let extra = label.chars().count().saturating_sub(NAME_WIDTH);
    if extra == 0 || place.short.is_none() {
        label
    } else {
        ['…']
            .into_iter()
            .chain(label.chars().skip(extra + 1))
            .collect()
    }
}

pub fn location(place: &Place) -> String {
    match (place.file_name(), place.line, &place.module) {
        (Some(file), Some(line), _) => format!("{file}:{line}"),
        (_, _, Some(module)) if address(place).is_none() => {
            match place.offset & !Frame::IN_FUNCTION {
                0 => module.clone(),
                distance => format!("{module}, +{distance:#x}"),
            }
        }
        (_, _, Some(module)) if place.short.is_some() => format!("{module}+{:#x}", place.offset),
        _ => String::new(),
    }
}

/// A place in running text.
pub fn name_and_location(place: &Place) -> String {
    format!("{} {}", name(place), location(place))
        .trim_end()
        .into()
}

/// The first few frames of a stack that are not the runtime's, on one line.
pub fn callers(recording: &Recording, stack: Stack) -> String {
    let places = analysis::places(recording, stack);
    let shown = places
        .iter()
        .filter(|place| place.origin != Origin::Runtime)
        .take(ON_A_LINE);
    let callers = Vec::from_iter(shown.map(Place::label)).join(" ← ");
    if callers.is_empty() {
        "the runtime, or an unknown stack".into()
    } else {
        callers
    }
}

/// Lines of a lead-in, a name and a location, in columns.
pub fn columns(page: &mut Page<impl Write>, rows: &[(String, String, String)]) -> io::Result<()> {
    let lead_width = rows
        .iter()
        .map(|(lead, ..)| lead.chars().count())
        .max()
        .unwrap_or(0);
    let name_width = rows
        .iter()
        .filter(|row| !row.2.is_empty())
        .map(|(_, name, _)| name.chars().count())
        .max()
        .unwrap_or(0);
    rows.iter().try_for_each(|(lead, name, location)| {
        let name = if location.is_empty() {
            name.clone()
        } else {
            format!("{name:name_width$}  ")
        };
        page.line(&[
            (PLAIN, "    "),
            (DIM, &format!("{lead:lead_width$}")),
            (PLAIN, &name),
            (LOCATION, location),
        ])
    })
}

fn row(lead: &str, place: &Place) -> (String, String, String) {
    (lead.into(), name(place), location(place))
}

fn remark(text: String) -> (String, String, String) {
    (String::new(), text, String::new())
}

fn ending(end: Stack) -> Option<(String, String, String)> {
    match end {
        Stack::Truncated => Some(remark("… the stack is deeper than unbury follows".into())),
        Stack::Broken => Some(remark(
            "… the stack ends at code without unwind data".into(),
        )),
        Stack::Unsure => Some(remark(
            "… the stack is unsure: a caller was guessed, so frames may be missing".into(),
        )),
        _ => None,
    }
}

/// The frames inside the blamed one, innermost first. Unless `all` are asked for, those are the user's
/// innermost and the function that the blamed line calls.
fn callees(inner: &[&Place], all: bool) -> Vec<(String, String, String)> {
    let own = inner
        .iter()
        .position(|place| place.origin == Origin::Program);
    let called = inner
        .iter()
        .rposition(|place| place.short.is_some())
        .or(inner.len().checked_sub(1));
    let mut rows = Vec::new();
    let mut skipped = 0;
    for (index, place) in inner.iter().enumerate() {
        if !(all || Some(index) == own || Some(index) == called) {
            skipped += usize::from(!rows.is_empty());
            continue;
        }
        rows.extend((skipped > 0).then(|| remark(format!("… {skipped} more"))));
        rows.push(row(if rows.is_empty() { "made in " } else { "" }, place));
        skipped = 0;
    }
    rows.extend((skipped > 0).then(|| remark(format!("… {skipped} more"))));
    rows
}

/// The blamed frame with its source line, and then its stack in call order, without the runtime's frames.
pub fn blamed(page: &mut Page<impl Write>, report: Report, trace: &Trace) -> io::Result<()> {
    let Some(blame) = trace.blame() else {
        let unknown = (trace.end == Stack::Truncated).then(|| remark("an unknown stack".into()));
        return columns(page, unknown.or(ending(trace.end)).as_slice());
    };
    let at = location(blame);
    page.line(&[
        (PLAIN, "    "),
        (STRONG, &name(blame)),
        (PLAIN, if at.is_empty() { "" } else { "  " }),
        (LOCATION, &at),
    ])?;
    if let (Some(text), Some(line)) = (report.source_line(blame), blame.line) {
        page.line(&[
            (GUTTER, &format!("    {line:>3} | ")),
            (PLAIN, &shortened(text.trim_start(), SOURCE_WIDTH)),
        ])?;
    }
    let is_shown = |place: &&Place| report.all || place.origin != Origin::Runtime;
    let inner: Vec<_> = trace.places[..trace.blamed]
        .iter()
        .filter(is_shown)
        .collect();
    // An executor's frames would push the user's own callers off the page.
    let is_a_framework =
        |place: &&Place| !report.all && place.is_from_a_package && !blame.is_from_a_package;
    let callers = trace.places[trace.blamed + 1..].iter().filter(is_shown);
    let mut outer: Vec<_> = callers.filter(|place| !is_a_framework(place)).collect();
    // Below the runtime's start-up frames there may be an entry point that the compiler made.
    let is_entry = |pair: &[Place]| pair[0].origin == Origin::Runtime && pair[1].line.is_none();
    let last = trace
        .places
        .iter()
        .rposition(|place| place.origin != Origin::Runtime)
        .unwrap_or(0);
    if !report.all
        && trace.end == Stack::Start
        && last > trace.blamed
        && is_entry(&trace.places[last - 1..])
    {
        outer.pop_if(|place| std::ptr::eq(*place, &trace.places[last]));
    }
    let mut rows = callees(&inner, report.all);
    if !rows.is_empty() {
        rows.push(row("called from ", blame));
    }
    let runs: Vec<_> = outer
        .chunk_by(|a, b| !report.all && (a.label(), a.line) == (b.label(), b.line))
        .collect();
    let (shown, hidden) = runs.split_at(if report.all || runs.len() <= CALLERS + 1 {
        runs.len()
    } else {
        CALLERS
    });
    for run in shown {
        let (lead, name, mut location) =
            row(if rows.is_empty() { "called from " } else { "" }, run[0]);
        if run.len() > 1 {
            location += &format!(" ({} times)", run.len());
        }
        rows.push((lead, name, location));
    }
    match hidden.iter().map(|run| run.len()).sum() {
        0 => rows.extend(ending(trace.end)),
        more => {
            rows.push(remark(format!("… {more} more")));
            rows.extend(ending(trace.end).filter(|_| trace.end == Stack::Unsure));
        }
    }
    columns(page, &rows)
}

/// A row for a stack: some words, and the frame to open.
pub fn brief(words: &str, trace: &Trace) -> (String, String, String) {
    match trace.blame() {
        Some(place) => row(&format!("{words}  "), place),
        None => (
            format!("{words}  "),
            "an unknown stack".into(),
            String::new(),
        ),
    }
}

/// One such line for each stack.
pub fn table(page: &mut Page<impl Write>, rows: &[(String, &Trace)]) -> io::Result<()> {
    columns(
        page,
        &rows
            .iter()
            .map(|(words, trace)| brief(words, trace))
            .collect::<Vec<_>>(),
    )
}

/// Every frame of a stack.
pub fn whole(page: &mut Page<impl Write>, places: &[Place], end: Stack) -> io::Result<()> {
    let end = if places.is_empty() && end == Stack::Truncated {
        Some(remark("an unknown stack".into()))
    } else {
        ending(end)
    };
    columns(
        page,
        &places
            .iter()
            .map(|place| row("", place))
            .chain(end)
            .collect::<Vec<_>>(),
    )
}
