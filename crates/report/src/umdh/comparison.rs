//! A comparison: each stack that changed, the largest growth first.

use super::{fields, line, log};
use crate::known;
use analysis::Place;
use recording::{Amount, Process, Recording, SiteId};
use std::cmp::Reverse;
use std::io::{self, Write};

const LEGEND: [&str; 7] = [
    "// ",
    "// Each entry is two lines and a stack. The ids are those of the logs.",
    "// ",
    "// + BYTES_DELTA (NEW_BYTES - OLD_BYTES) NEW_COUNT allocs BackTrace TRACEID",
    "// + COUNT_DELTA (NEW_COUNT - OLD_COUNT) BackTrace TRACEID allocations",
    "// ",
    "",
];

/// Compares the two lists of an imported recording, or its only one with nothing. `overheads` has
/// each list's.
pub fn write(
    recording: &Recording,
    overheads: &[u64],
    is_decimal: bool,
    mut out: impl Write,
) -> io::Result<()> {
    let Some(process) = recording.main_process() else {
        return Ok(());
    };
    let out = &mut out;
    let style = Style { is_decimal };
    for text in LEGEND {
        line(out, text)?;
    }
    let mut requested = 0;
    for Change { site, old, new } in changes(process) {
        requested += difference(old.bytes, new.bytes);
        let id = process
            .backtrace_ids
            .get(&site)
            .map_or("BackTrace", String::as_str);
        let bytes = style.change(old.bytes, new.bytes);
        let blocks = style.figure(new.blocks.into(), 6);
        fields(out, &[&format!("{bytes} {blocks} allocs"), id])?;
        fields(
            out,
            &[&style.change(old.blocks, new.blocks), id, "allocations"],
        )?;
        line(out, "")?;
        for place in analysis::places(recording, process.heap.stack(site)) {
            fields(out, &["", &frame(recording, &place)])?;
        }
        line(out, "")?;
    }
    let overhead = match *overheads {
        [old, new] => difference(old, new),
        _ => overheads.iter().copied().map(i128::from).sum(),
    };
    line(out, "")?;
    line(out, &style.footer(requested, overhead))
}

struct Change {
    site: SiteId,
    old: Amount,
    new: Amount,
}

fn difference(old: u64, new: u64) -> i128 {
    i128::from(new) - i128::from(old)
}

fn changes(process: &Process) -> Vec<Change> {
    let new = log::live(process);
    let mut old = vec![Amount::default(); new.len()];
    if let [first, _, ..] = process.heap.timeline.ticks() {
        for row in first.rows() {
            old[row.site.index()] = row.allocated;
        }
    }
    let change = |site: SiteId| Change {
        site,
        old: old[site.index()],
        new: new[site.index()],
    };
    let all = process.heap.site_ids().map(change);
    let mut changes: Vec<_> = all.filter(|change| change.old != change.new).collect();
    changes.sort_by_key(|change| Reverse(difference(change.old.bytes, change.new.bytes)));
    changes
}

/// Numbers as UMDH pads them.
#[derive(Clone, Copy)]
struct Style {
    is_decimal: bool,
}

impl Style {
    fn figure(self, value: i128, width: usize) -> String {
        if self.is_decimal {
            return format!("{value:width$}");
        }
        let sign = if value < 0 { "-" } else { "" };
        let digits = format!("{sign}{:x}", value.abs());
        format!("{digits:>width$}")
    }

    /// `+ 1640 ( 2788 - 1148)`.
    fn change(self, old: u64, new: u64) -> String {
        // The width of these fields is the only sign of their base.
        let width = if self.is_decimal { 6 } else { 5 };
        let sign = if new < old { '-' } else { '+' };
        let difference = self.figure(old.abs_diff(new).into(), 7);
        let new = self.figure(new.into(), width);
        let old = self.figure(old.into(), width);
        format!("{sign} {difference} ( {new} - {old})")
    }

    /// UMDH calls no change a decrease.
    fn footer(self, requested: i128, overhead: i128) -> String {
        let total = requested + overhead;
        let (way, sign) = if total > 0 {
            ("increase", 1)
        } else {
            ("decrease", -1)
        };
        let requested = self.figure(sign * requested, 6);
        let overhead = self.figure(sign * overhead, 6);
        let total = self.figure(sign * total, 6);
        format!("Total {way} == {requested} requested + {overhead} overhead = {total}")
    }
}

/// `module!function+offset (file, line)`.
fn frame(recording: &Recording, place: &Place) -> String {
    let module = place
        .module
        .as_deref()
        .map_or("<no module>", without_extension);
    let offset = match known::address(place) {
        // A frame is the last byte of its call, and UMDH has the next one.
        Some(address) => address.wrapping_add(1),
        None => known::offset_in_function(place),
    };
    let Some(function) = &place.short else {
        let bias = recording
            .module_of(place.frame)
            .map_or(0, |module| module.bias);
        return format!("{module}!???+{offset:X} : {:X}", bias.wrapping_add(offset));
    };
    match place.file.as_ref().zip(place.line) {
        Some((file, line)) => format!("{module}!{function}+{offset:X} ({file}, {line})"),
        None => format!("{module}!{function}+{offset:X}"),
    }
}

fn without_extension(module: &str) -> &str {
    match module.rsplit_once('.') {
        Some((stem, end)) if matches!(&*end.to_lowercase(), "dll" | "exe") => stem,
        _ => module,
    }
}
