//! The rest of the memory, and what unbury could not see.

use super::page::{DIM, Page, WARNING};
use super::{blocks, memory};
use crate::Report;
use crate::units::{count, size};
use analysis::Kind;
use recording::{Amount, Classes};
use std::io::{self, Write};

/// Less memory than this is not worth a line. Every program has some.
const NOTABLE: u64 = 1 << 20;

fn in_use(page: &mut Page<impl Write>, report: Report, classes: Classes) -> io::Result<()> {
    let Classes {
        still_reachable,
        possibly_lost,
        ..
    } = classes;
    let allocated: Amount = report
        .processes()
        .map(|(_, summary)| summary.totals.allocated)
        .sum();
    let allocations = count(allocated.blocks, "allocation");
    let at_exit = report
        .processes()
        .filter_map(|(process, _)| process.scan.as_ref())
        .all(|scan| scan.at_exit);
    let moment = if at_exit {
        "at exit"
    } else {
        "at the last scan"
    };
    let mut findings = report.analysis.findings.iter();
    // Growth is reachable too, so it is among these blocks.
    if findings.any(|one| one.kind == Kind::Growing && one.resource.is_none()) {
        let all = blocks(still_reachable + possibly_lost);
        return page.paragraph(
            "",
            &format!("In all, {all} were in use {moment}, after {allocations}."),
        );
    }
    if !allocated.is_zero() {
        let held = if still_reachable.is_zero() {
            "nothing".into()
        } else {
            blocks(still_reachable)
        };
        page.paragraph(
            "",
            &format!("Still in use {moment}: {held}, after {allocations}."),
        )?;
    }
    if possibly_lost.is_zero() {
        return Ok(());
    }
    page.paragraph(
        "",
        &format!(
            "Probably in use: {}, held only by pointers into the middle.",
            blocks(possibly_lost)
        ),
    )
}

fn unexamined(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let all = || report.processes().map(|(_, summary)| summary.unexamined);
    let parts = [
        (
            all().map(|own| own.older).fold(0, u64::saturating_add),
            "from before the attach",
        ),
        (
            all().map(|own| own.mapped).fold(0, u64::saturating_add),
            "inside the program's own mappings",
        ),
    ];
    let notable = parts.iter().filter(|(bytes, _)| *bytes >= NOTABLE);
    let parts: Vec<_> = notable
        .map(|(bytes, whence)| format!("{} {whence}", size(*bytes)))
        .collect();
    if parts.is_empty() {
        return Ok(());
    }
    page.labelled(DIM, "Not examined: ", &format!("{}.", parts.join(", and ")))
}

/// The first `spots_shown` of the blind spots are on the page already.
pub fn write(page: &mut Page<impl Write>, report: Report, spots_shown: usize) -> io::Result<()> {
    report
        .classes()
        .into_iter()
        .try_for_each(|classes| in_use(page, report, classes))?;
    unexamined(page, report)?;
    memory::write(page, report)?;
    let notes = &report.analysis.blind_spots[spots_shown..];
    notes
        .iter()
        .try_for_each(|note| page.labelled(WARNING, "Note: ", &report.note(note)))
}
