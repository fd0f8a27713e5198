//! The text report: the answer first, on one screen.
//!
//! [`write_of`] lists its parts from top to bottom, and each has a module. All of them write
//! through a `page`. `live` and `graph` are the views of processes that still run.

mod all_stacks;
mod counters;
mod findings;
mod footer;
mod gate;
pub mod graph;
mod headline;
pub mod live;
mod memory;
mod one_finding;
mod outstanding;
mod page;
pub(crate) mod parts;
mod range;
mod shell;
mod stack;
mod table;

pub use stack::CALLERS;

use crate::report::Report;
use crate::wording;
use analysis::{Note, Verdict};
use page::{DIM, PLAIN, Page};
use std::io::{self, Write};

/// Without `--all`, this many findings are shown in full, and this many more get a line.
const IN_FULL: usize = 3;
const IN_BRIEF: usize = 7;

/// Writes the report. `file` is where the recording is, if it can be read again.
pub fn write(report: Report, file: Option<&str>, colour: bool, out: impl Write) -> io::Result<()> {
    let argument = file.map(shell::not_a_flag);
    write_of(report, argument.as_slice(), colour, out)
}

/// The same for a recording that `unbury report` reads from these arguments.
pub fn write_of(
    report: Report,
    arguments: &[String],
    colour: bool,
    out: impl Write,
) -> io::Result<()> {
    let page = &mut Page::new(out, colour);
    let (reasons, other_notes) = split_notes(report);
    headline::write(page, report)?;
    for reason in reasons {
        page.blank();
        page.paragraph("", &wording::note(report.recording, reason))?;
    }
    findings::write(page, report)?;
    gate::write(page, report)?;
    outstanding::write(page, report)?;
    counters::table(page, report)?;
    if let Some(slice) = &report.analysis.range {
        range::write(page, report, slice)?;
    }
    if report.all {
        all_stacks::write(page, report)?;
    }
    page.blank();
    footer::write(page, report, other_notes)?;
    counters::next_step(page, report)?;
    if !arguments.is_empty() && points_to_sources(report) {
        let words: Vec<_> = arguments.iter().map(|word| shell::quoted(word)).collect();
        let command = format!("unbury view {}", words.join(" "));
        page.line(&[(DIM, "See more: "), (PLAIN, &command)])?;
    }
    Ok(())
}

/// Whether the report ends by naming its sources, because they have more to show.
pub fn points_to_sources(report: Report) -> bool {
    let has_stacks = report
        .processes()
        .any(|(process, _)| !process.heap.sites.is_empty());
    !report.all && (has_stacks || counters::has_more(report))
}

/// The notes for the top of the report, and those for its end. When there is no answer, the reason
/// is the answer.
fn split_notes<'a>(report: Report<'a>) -> (&'a [Note], &'a [Note]) {
    let notes = &report.analysis.blind_spots;
    if report.analysis.verdict != Verdict::Inconclusive {
        return (&[], notes);
    }
    notes.split_at(notes.iter().take_while(|note| note.is_severe()).count())
}
