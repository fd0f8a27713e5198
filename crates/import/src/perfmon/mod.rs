//! PDH-CSV, PDH-TSV and typeperf's output, also after a spreadsheet saved them.
//!
//! A `log` gives rows that have a `time`. Its `header` says what each of their `cells` holds, by
//! the `names` of counters, and `instances` turns the columns into processes.

mod cells;
mod header;
mod instances;
pub mod log;
mod names;
mod notes;
mod time;

pub use header::is_header;

use crate::error::{Error, Problem};
use crate::text::Lines;
use header::Column;
use instances::Instances;
use log::Log;
use names::{CustomNames, Meaning};
use notes::{Note, Notes};
use recording::{BlindSpot, Recording};
use time::Stamp;

/// Time goes back now and then when a clock is set. If it does in this many rows running, they are
/// out of order.
const BACKWARD_ROWS: u32 = 3;

/// Reads consecutive logs, in any order, as one.
pub fn read<'a>(
    files: impl Iterator<Item = Lines<'a>>,
    custom_names: &'a CustomNames,
) -> Result<Recording, Error> {
    let mut notes = Notes::default();
    let mut logs = Vec::new();
    for lines in files {
        logs.push(Log::open(lines, custom_names, &mut notes)?);
    }
    let reference = logs.iter().find_map(|log| log.stamp);
    logs.sort_by_key(|log| start_after(log, reference));
    let first = logs.iter().find_map(|log| log.stamp);

    let mut instances = Instances::default();
    let mut end = 0;
    for log in &mut logs {
        // A log without dates follows the one before.
        let start = start_after(log, first).unwrap_or(end);
        end = end.max(read_rows(log, start, &mut instances, &mut notes)?);
    }
    let began = first.and_then(Stamp::since_1970).unwrap_or(0);
    let mut recording = instances.finish(nanoseconds(began));

    if end == 0 && longest_series(&recording) > logs.len() {
        let name = &logs[0].lines.name;
        return Err(Error::in_file(name, Problem::OneTimeInAllRows));
    }
    if recording.processes.is_empty() {
        recording.blind_spots.push(why_no_samples(&logs[0]));
    }
    recording.blind_spots.extend(notes.blind_spots);
    let tails = logs.iter().filter_map(|log| log.lines.damaged_tail());
    recording.blind_spots.extend(tails);
    Ok(recording)
}

fn nanoseconds(milliseconds: i64) -> u64 {
    (milliseconds.max(0) as u64).saturating_mul(1_000_000)
}

/// How long after `moment` a log begins, if it has dates.
fn start_after(log: &Log, moment: Option<Stamp>) -> Option<i64> {
    match log.stamp? {
        stamp @ Stamp::Dated { .. } => stamp.since(moment?),
        Stamp::Within { .. } => None,
    }
}

fn longest_series(recording: &Recording) -> usize {
    let all = recording
        .processes
        .iter()
        .flat_map(|process| process.series());
    all.map(|(_, series)| series.spans().len())
        .max()
        .unwrap_or(0)
}

/// Reads a log whose first row is at `time`, and returns the time of its last.
fn read_rows(
    log: &mut Log,
    mut time: i64,
    instances: &mut Instances,
    notes: &mut Notes,
) -> Result<i64, Error> {
    let mut places = Vec::new();
    let mut previous = None;
    // The last step forward, which stands in for one that goes back.
    let mut interval = 0;
    let mut backward_rows = 0;
    while let Some(stamp) = log.stamp {
        if std::mem::take(&mut log.has_new_header) {
            places = instances
                .place(&log.header.columns)
                .map_err(|excess| log.lines.error(excess))?;
        }
        match previous.map_or(Some(0), |previous| stamp.since(previous)) {
            Some(0) => interval = 0,
            Some(step @ 1..) => {
                interval = step;
                backward_rows = 0;
            }
            _ => {
                backward_rows += 1;
                if backward_rows >= BACKWARD_ROWS {
                    return Err(log.lines.error(Problem::RowsOutOfOrder));
                }
                notes.add(&log.lines, Note::ClockChanged);
            }
        }
        previous = Some(stamp);
        time = time.saturating_add(interval);

        for (column, place) in log.header.columns.iter().zip(&places) {
            let last = instances.last_value(*place, column.meaning);
            if let Some(value) = read_cell(log, column, last, notes) {
                instances.set(*place, column.meaning, value);
            }
        }
        let is_in_order = instances.end_row(nanoseconds(time));
        if !is_in_order {
            notes.add(&log.lines, Note::LogsOverlap);
        }
        log.advance(notes)?;
    }
    Ok(time)
}

/// A column's value in the current row. `last` is the one that it had before.
fn read_cell(log: &Log, column: &Column, last: Option<u64>, notes: &mut Notes) -> Option<u64> {
    let cell = log.cells.get(column.index);
    // typeperf writes -1 for a process that is gone.
    if cell.is_empty() || cell.starts_with(b"-1") {
        return None;
    }
    let Some(number) = cells::number(cell) else {
        let column = column.index + 1;
        notes.add(&log.lines, Note::NotANumber { cell, column });
        return None;
    };
    let ends_the_file = !log.lines.is_whole
        && column.index + 1 == log.cells.len()
        && log.lines.line().ends_with(cell);
    // A lost digit divides by ten, and a fifth leaves room for growth since the last row.
    if ends_the_file && last.is_some_and(|last| number.value < last / 5) {
        notes.add(&log.lines, Note::NumberCutOff);
        return None;
    }
    if number.is_rounded {
        notes.add(&log.lines, Note::Rounded { cell });
    }
    Some(number.value)
}

fn why_no_samples(log: &Log) -> BlindSpot {
    let name = &log.lines.name;
    let is_counter = |column: &Column| matches!(column.meaning, Meaning::Counter(_));
    if log.header.columns.iter().any(is_counter) {
        let message =
            format!("{name} has no samples of any process. Log again while the process runs.");
        return BlindSpot::severe("no_samples", message);
    }
    let mut message = format!(
        "{name} has no counter of a process's memory, handles or threads that unbury knows. \
         Log one with `unbury watch --all`, or \
         `typeperf \"\\Process(*)\\Private Bytes\" -o memory.csv`. \
         If it has one in another language, name it with `--counter private_bytes=NAME`."
    );
    let unknown = log.header.unknown_counters.join("; ");
    if !unknown.is_empty() {
        message += &format!(" Its counters include: {unknown}.");
    }
    // A few words are little to tell a code page from.
    if !unknown.is_ascii() {
        message += " If those look garbled, save the log as UTF-8.";
    }
    BlindSpot::severe("no_process_counters", message)
}
