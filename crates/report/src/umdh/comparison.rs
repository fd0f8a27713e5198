//! A comparison: each stack that changed, the largest growth first.

use super::line;
use analysis::Place;
use recording::{Amount, Frame, Recording};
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

/// `module!function+offset (file, line)`.
fn frame(recording: &Recording, place: &Place) -> String {
    let module = place.module.as_deref().unwrap_or("<no module>");
    let stem = module
        .rsplit_once('.')
        .filter(|(_, end)| ["dll", "exe"].contains(&end.to_lowercase().as_str()));
    let module = stem.map_or(module, |(stem, _)| stem);
    let offset = crate::address(place).map_or(place.offset & !Frame::IN_FUNCTION, |inside| {
        inside.wrapping_add(1)
    });
    let Some(function) = &place.short else {
        let bias = recording
            .module_of(place.frame)
            .map_or(0, |module| module.bias);
        return format!("{module}!???+{offset:X} : {:X}", bias.wrapping_add(offset));
    };
    let source = place
        .file
        .as_ref()
        .zip(place.line)
        .map(|(file, line)| format!(" ({file}, {line})"));
    format!(
        "{module}!{function}+{offset:X}{}",
        source.unwrap_or_default()
    )
}

/// Compares the two lists of an imported recording, or its only one with nothing. `overheads` has
/// each list's.
pub fn write(
    recording: &Recording,
    overheads: &[u64],
    is_decimal: bool,
    mut out: impl Write,
) -> io::Result<()> {
    let (out, Some(process)) = (&mut out, recording.main_process()) else {
        return Ok(());
    };
    let new: Vec<_> = process.totals().iter().map(|site| site.live()).collect();
    let mut old = vec![Amount::default(); new.len()];
    if let [first, _, ..] = process.timeline.ticks() {
        first
            .rows()
            .for_each(|row| old[row.site.index()] = row.allocated);
    }
    let change = |old: u64, new: u64| i128::from(new) - i128::from(old);
    let figure = |value: i128, width: usize| {
        if is_decimal {
            format!("{value:width$}")
        } else if value < 0 {
            format!("{:>width$}", format!("-{:x}", -value))
        } else {
            format!("{value:width$x}")
        }
    };
    // The width of these fields is the only sign of their base.
    let sum = |old: u64, new: u64| {
        let [new_field, old_field] =
            [new, old].map(|value| figure(value.into(), 5 + usize::from(is_decimal)));
        format!(
            "{} {} ( {new_field} - {old_field})",
            if new < old { '-' } else { '+' },
            figure(change(old, new).abs(), 7)
        )
    };
    LEGEND.iter().try_for_each(|text| line(out, &[text]))?;
    let mut sites: Vec<_> = process
        .site_ids()
        .filter(|site| old[site.index()] != new[site.index()])
        .collect();
    sites.sort_by_key(|site| Reverse(change(old[site.index()].bytes, new[site.index()].bytes)));
    let mut requested = 0;
    for site in sites {
        let (old, new) = (old[site.index()], new[site.index()]);
        let id = process
            .backtrace_ids
            .get(&site)
            .map_or("BackTrace", String::as_str);
        requested += change(old.bytes, new.bytes);
        line(
            out,
            &[
                &format!(
                    "{} {} allocs",
                    sum(old.bytes, new.bytes),
                    figure(new.blocks.into(), 6)
                ),
                id,
            ],
        )?;
        line(out, &[&sum(old.blocks, new.blocks), id, "allocations"])?;
        line(out, &[])?;
        analysis::places(recording, process.stack(site))
            .iter()
            .try_for_each(|place| line(out, &["", &frame(recording, place)]))?;
        line(out, &[])?;
    }
    let overhead = match *overheads {
        [old, new] => change(old, new),
        _ => overheads.iter().copied().map(i128::from).sum(),
    };
    let (way, sign) = if requested + overhead > 0 {
        ("increase", 1)
    } else {
        ("decrease", -1)
    };
    let [requested, overhead, total] =
        [requested, overhead, requested + overhead].map(|value| figure(sign * value, 6));
    line(out, &[])?;
    line(
        out,
        &[&format!(
            "Total {way} == {requested} requested + {overhead} overhead = {total}"
        )],
    )
}
