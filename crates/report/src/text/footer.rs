//! The rest of the memory, and what unbury could not see.

use super::memory;
use super::page::{DIM, Page, WARNING};
use crate::report::Report;
use crate::units::{blocks, count, size};
use crate::wording;
use analysis::{Finding, Kind, Note};
use recording::{Amount, Classes};
use std::io::{self, Write};

/// Less memory than this is not worth a line. Every program has some.
const NOTABLE: u64 = 1 << 20;

pub fn write(page: &mut Page<impl Write>, report: Report, notes: &[Note]) -> io::Result<()> {
    if let Some(classes) = report.classes() {
        in_use(page, report, classes)?;
    }
    unexamined(page, report)?;
    memory::write(page, report)?;
    for note in notes {
        page.labelled(WARNING, "Note: ", &wording::note(report.recording, note))?;
    }
    Ok(())
}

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
    let mut scans = report
        .processes()
        .filter_map(|(process, _)| process.heap.scan.as_ref());
    let moment = if scans.all(|scan| scan.at_exit) {
        "at exit"
    } else {
        "at the last scan"
    };

    // Growth is reachable too, so it is among these blocks.
    let is_heap_growth = |one: &Finding| one.kind == Kind::Growing && one.resource.is_none();
    if report.analysis.findings.iter().any(is_heap_growth) {
        let all = blocks(still_reachable + possibly_lost);
        let sentence = format!("In all, {all} were in use {moment}, after {allocations}.");
        return page.paragraph("", &sentence);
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
    if !possibly_lost.is_zero() {
        let held = blocks(possibly_lost);
        let sentence = format!("Probably in use: {held}, held only by pointers into the middle.");
        page.paragraph("", &sentence)?;
    }
    Ok(())
}

fn unexamined(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let mut older: u64 = 0;
    let mut mapped: u64 = 0;
    for (_, summary) in report.processes() {
        older = older.saturating_add(summary.unexamined.older);
        mapped = mapped.saturating_add(summary.unexamined.mapped);
    }
    let mut parts = Vec::new();
    if older >= NOTABLE {
        parts.push(format!("{} from before the attach", size(older)));
    }
    if mapped >= NOTABLE {
        parts.push(format!(
            "{} inside the program's own mappings",
            size(mapped)
        ));
    }
    if parts.is_empty() {
        return Ok(());
    }
    page.labelled(DIM, "Not examined: ", &format!("{}.", parts.join(", and ")))
}
