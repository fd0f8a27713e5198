//! The columns of CSV and Parquet. Columns may be added at the end, never changed.

use super::rows::Row;
use crate::units::seconds;
use crate::{known, wording};
use Column::{Integer, Real, Text, Time};
use analysis::Place;

/// How a column gets its value from a row, and so its type.
#[derive(Clone, Copy)]
pub enum Column {
    Text(fn(&Row) -> Option<String>),
    Integer(fn(&Row) -> Option<u64>),
    Real(fn(&Row) -> Option<f64>),
    /// Nanoseconds since 1970.
    Time(fn(&Row) -> Option<u64>),
}

// A table reads best with one line for each column.
#[rustfmt::skip]
pub const COLUMNS: &[(&str, Column)] = &[
    ("host", Text(|row| row.host.map(String::from))),
    ("program", Text(|row| Some(row.process().name().into()))),
    ("pid", Integer(|row| row.process().pid().map(u64::from))),
    ("time", Time(|row| known::time(row.process()))),
    ("verdict", Text(|row| Some(wording::verdict(row.report.analysis.verdict).into()))),
    ("type", Text(|row| Some(row.type_name().into()))),
    ("id", Text(|row| Some(row.owner()?.id.clone()))),
    ("kind", Text(|row| Some(wording::kind(row.finding()?.kind).into()))),
    ("resource", Text(|row| Some(row.finding()?.resource_name().into()))),
    ("bytes", Integer(|row| row.finding()?.bytes())),
    ("blocks", Integer(|row| row.report.blocks(row.finding()?))),
    ("bytes_per_second", Real(|row| row.finding()?.bytes_per_second)),
    ("seconds_to_limit", Real(|row| row.finding()?.seconds_to_limit)),
    ("function", Text(|row| row.place().map(wording::places::full_name))),
    ("file", Text(|row| row.place()?.file_name().map(String::from))),
    ("line", Integer(|row| row.place()?.line.map(u64::from))),
    ("module", Text(|row| row.place()?.module.clone())),
    ("counter", Text(|row| Some(row.finding()?.counter?.name().into()))),
    ("why", Text(|row| Some(wording::why(row.report, row.finding()?)))),
    ("held_by", Text(|row| wording::path(row.finding()?, " -> "))),
    ("stack", Text(|row| joined(row.places().iter().map(Place::label), " <- "))),
    ("backtrace_id", Text(|row| row.process().backtrace_ids.get(&row.first_site()?).cloned())),
    ("blind_spots", Text(blind_spots)),
    ("seconds", Real(duration)),
    ("live_bytes", Integer(|row| Some(row.totals()?.live().bytes))),
    ("live_blocks", Integer(live_blocks)),
    ("allocations", Integer(allocations)),
    ("aifi_bytes", Integer(|row| Some(row.lifetimes()?.aifi.bytes))),
    ("aifo_bytes", Integer(|row| Some(row.lifetimes()?.aifo.bytes))),
    ("aofi_bytes", Integer(|row| Some(row.lifetimes()?.aofi.bytes))),
    ("aofo_bytes", Integer(|row| Some(row.lifetimes()?.aofo.bytes))),
    ("processes", Integer(|row| Some(row.finding()?.by_process().len() as u64))),
    ("minor", Integer(|row| Some(row.finding()?.minor.is_some().into()))),
];

fn joined(parts: impl Iterator<Item = String>, between: &str) -> Option<String> {
    let text = parts.collect::<Vec<_>>().join(between);
    (!text.is_empty()).then_some(text)
}

fn blind_spots(row: &Row) -> Option<String> {
    let notes = row.report.analysis.blind_spots.iter();
    joined(notes.map(|note| note.code().into()), " ")
}

fn duration(row: &Row) -> Option<f64> {
    let nanoseconds = row.process().duration();
    (nanoseconds > 0).then(|| seconds(nanoseconds))
}

fn live_blocks(row: &Row) -> Option<u64> {
    let blocks = row.totals()?.live().blocks;
    known::counts_blocks(row.process()).then_some(blocks)
}

fn allocations(row: &Row) -> Option<u64> {
    let blocks = row.totals()?.allocated.blocks;
    known::sees_each_call(row.process()).then_some(blocks)
}
