//! Where a process's memory is, when that is worth a word.

use super::page::{DIM, Page};
use crate::report::Report;
use crate::units::size;
use crate::wording;
use recording::Breakdown;
use std::io::{self, Write};

/// Without `--all`, less memory than this besides the live heap is not listed.
const NOTABLE: u64 = 64 << 20;

/// Of several processes, the one with most memory speaks for all.
pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let known = report
        .processes()
        .filter_map(|(process, summary)| Some((process, summary, process.breakdown?)));
    let Some((process, summary, memory)) = known.max_by_key(|(.., memory)| memory.total()) else {
        return Ok(());
    };
    let besides_heap = memory.total() - memory.heap;
    let is_mostly_elsewhere = besides_heap >= NOTABLE && besides_heap >= memory.heap;
    if !(report.all || summary.fragmentation.is_some() || is_mostly_elsewhere) {
        return Ok(());
    }
    let mut total = size(memory.total());
    if report.has_several_processes() {
        total += &format!(" in {}", process.name());
    }
    page.labelled(
        DIM,
        "Private bytes: ",
        &format!("{total}, as {}.", parts(memory)),
    )?;
    if let Some(fragmentation) = summary.fragmentation {
        page.paragraph("", &wording::fragmentation(report.recording, fragmentation))?;
    }
    Ok(())
}

fn parts(memory: Breakdown) -> String {
    let allocator = if memory.has_unknown_blocks {
        "older blocks and free space"
    } else {
        "kept by the allocator"
    };
    let parts = [
        (memory.heap, "live heap"),
        (memory.allocator, allocator),
        (memory.mappings, "mappings"),
        (memory.stacks, "stacks"),
        (memory.other, "globals and unexplained"),
    ];
    let present = parts.iter().filter(|(bytes, _)| *bytes > 0);
    let words: Vec<_> = present
        .map(|(bytes, what)| format!("{} {what}", size(*bytes)))
        .collect();
    words.join(", ")
}
