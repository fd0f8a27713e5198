//! PDH-CSV, PDH-TSV and typeperf's output, also after a spreadsheet saved them.

mod cells;
mod header;
mod instances;
pub mod log;
mod names;
mod time;

pub use header::is_header;
pub use time::midnight;

use crate::{Error, Input, Options, Result};
use instances::Instances;
use log::{Log, Notes, quote};
use names::Meaning;
use recording::{BlindSpot, Recording};
use time::Stamp;

/// Time goes back now and then when a clock is set. In this many rows running, they are out of order.
const BACKWARD_ROWS: u32 = 3;

fn nanoseconds(milliseconds: i64) -> u64 {
    (milliseconds.max(0) as u64).saturating_mul(1_000_000)
}

/// Gives the current row's values to their instances.
fn read_row(log: &Log, places: &[usize], instances: &mut Instances, notes: &mut Notes) {
    for (column, place) in log.header.columns.iter().zip(places) {
        let cell = log.cells.get(column.index);
        // typeperf writes -1 for a process that is gone.
        if cell.is_empty() || cell.starts_with(b"-1") {
            continue;
        }
        let Some((value, is_rounded)) = cells::value(cell) else {
            let message = || {
                format!(
                    "{} in column {} is not a number, so such cells were left out.",
                    quote(cell),
                    column.index + 1
                )
            };
            notes.add(&log.lines, "unreadable_cells", message);
            continue;
        };
        let is_last = !log.lines.is_whole
            && column.index + 1 == log.cells.len()
            && log.lines.line().ends_with(cell);
        if is_last
            && instances
                .last(*place, column.meaning)
                .is_some_and(|last| value < last / 5)
        {
            notes.add(&log.lines, "cut_off", || {
                "the last number looks cut off, and was left out.".into()
            });
            continue;
        }
        if is_rounded {
            let fix = "which hides small changes. Use the log as perfmon wrote it.";
            notes.add(&log.lines, "rounded", || {
                format!(
                    "a spreadsheet rounded numbers such as {}, {fix}",
                    quote(cell)
                )
            });
        }
        instances.set(*place, column.meaning, value);
    }
}

/// Reads a log whose first row is at `time`, and returns the time of its last.
fn read_log(
    log: &mut Log,
    mut time: i64,
    instances: &mut Instances,
    options: &Options,
    notes: &mut Notes,
) -> Result<i64> {
    let (mut places, mut previous, mut usual, mut backward) = (Vec::new(), None, 0, 0);
    while let Some(stamp) = log.stamp {
        if std::mem::take(&mut log.is_new) {
            places = instances
                .place(&log.header.columns)
                .map_err(|excess| log.lines.error(excess))?;
        }
        match previous
            .replace(stamp)
            .map_or(Some(0), |previous| stamp.since(previous))
        {
            Some(step @ 0..) => (usual, backward) = (step, if step > 0 { 0 } else { backward }),
            _ if backward + 1 >= BACKWARD_ROWS => {
                return Err(log
                    .lines
                    .error("the rows are not in order of time; sort them oldest first"));
            }
            _ => {
                backward += 1;
                notes.add(&log.lines, "clock_changed", || {
                    "the time goes back, as when a clock is set. The rows were kept in their order.".into()
                });
            }
        }
        time = time.saturating_add(usual);
        read_row(log, &places, instances, notes);
        if !instances.end_row(nanoseconds(time)) {
            notes.add(&log.lines, "logs_overlap", || {
                "another log covers this time too, so such rows were left out.".into()
            });
        }
        log.advance(options, notes)?;
    }
    Ok(time)
}

/// Why a log has no samples.
fn nothing(log: &Log) -> BlindSpot {
    let (name, header) = (&log.lines.name, &log.header);
    if header
        .columns
        .iter()
        .any(|column| matches!(column.meaning, Meaning::Counter(_)))
    {
        let message =
            format!("{name} has no samples of any process. Log again while the process runs.");
        return BlindSpot::severe("no_samples", message);
    }
    let here = if header.strangers.is_empty() {
        String::new()
    } else {
        format!(" Its counters include: {}.", header.strangers.join("; "))
    };
    let message = format!(
        "{name} has no counter of a process's memory, handles or threads that unbury knows. Log one with `unbury watch --all`, or `typeperf \"\\Process(*)\\Private Bytes\" -o memory.csv`. If it has one in another language, name it with `--counter private_bytes=NAME`.{here}"
    );
    BlindSpot::severe("no_process_counters", message)
}

pub fn read(inputs: Vec<Input>, options: &Options) -> Result<Recording> {
    let (mut notes, mut instances) = (Notes::default(), Instances::default());
    let mut logs = inputs
        .into_iter()
        .map(|input| Log::open(input, options, &mut notes))
        .collect::<Result<Vec<_>>>()?;
    let since = |log: &Log, first: Option<Stamp>| match (log.stamp?, first?) {
        (stamp @ Stamp::Dated(_), first) => stamp.since(first),
        _ => None,
    };
    let any = logs.iter().find_map(|log| log.stamp);
    logs.sort_by_key(|log| since(log, any));
    let (first, mut end) = (logs.iter().find_map(|log| log.stamp), 0);
    for log in &mut logs {
        let start = since(log, first).unwrap_or(end);
        end = end.max(read_log(log, start, &mut instances, options, &mut notes)?);
    }
    let began = if let Some(Stamp::Dated([a, b])) = first {
        a.or(b)
    } else {
        None
    };
    let mut recording = instances.finish(nanoseconds(began.unwrap_or(0)));
    let series = recording
        .processes
        .iter()
        .flat_map(|process| process.series());
    let longest = series.map(|(_, series)| series.spans().len()).max();
    if end == 0 && longest > Some(logs.len()) {
        let message = "all rows have the same time, as when a spreadsheet drops the seconds; use the log as perfmon wrote it";
        return Err(Error::of(&logs[0].lines.name, message));
    }
    if recording.processes.is_empty() {
        recording.blind_spots.push(nothing(&logs[0]));
    }
    recording.blind_spots.extend(notes.0);
    Ok(recording)
}
