//! Where a process's memory is, when that is worth a word.

use super::page::{DIM, Page};
use crate::Report;
use crate::units::size;
use recording::Breakdown;
use std::io::{self, Write};

/// Without `--all`, less memory than this besides the live heap is not listed.
const NOTABLE: u64 = 64 << 20;

fn parts(parts: Breakdown) -> String {
    let allocator = if parts.has_unknown_blocks {
        "older blocks and free space"
    } else {
        "kept by the allocator"
    };
    let named = [
        (parts.heap, "live heap"),
        (parts.allocator, allocator),
        (parts.mappings, "mappings"),
        (parts.stacks, "stacks"),
        (parts.other, "globals and unexplained"),
    ];
    let named: Vec<_> = named
        .iter()
        .filter(|(bytes, _)| *bytes > 0)
        .map(|(bytes, what)| format!("{} {what}", size(*bytes)))
        .collect();
    named.join(", ")
}

/// Of several processes, the one with most memory speaks for all.
pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let known = report
        .processes()
        .filter_map(|(process, summary)| Some((process, summary, process.breakdown?)));
    let Some((process, summary, memory)) = known.max_by_key(|(.., memory)| memory.total()) else {
        return Ok(());
    };
    if !(report.all
        || summary.fragmentation.is_some()
        || memory.total() - memory.heap >= NOTABLE.max(memory.heap))
    {
        return Ok(());
    }
    let whose = if report.processes().count() > 1 {
        format!(" in {}", process.name())
    } else {
        String::new()
    };
    page.labelled(
        DIM,
        "Private bytes: ",
        &format!("{}{whose}, as {}.", size(memory.total()), parts(memory)),
    )?;
    let advice = summary
        .fragmentation
        .map(|own| crate::wording::fragmentation(report.recording, own));
    advice
        .iter()
        .try_for_each(|advice| page.paragraph("", advice))
}
