//! The system's counters of each process.

use crate::report::Report;
use analysis::lifetimes;
use recording::Span;
use serde_json::{Value, json};

/// This many processes have curves: those with a finding, then those that gained most.
const DRAWN: usize = 24;

pub fn describe(report: Report) -> Vec<Value> {
    let mut processes: Vec<_> = report.processes().enumerate().collect();
    processes.sort_by_cached_key(|(_, (_, summary))| report.rank_by_counters(summary));
    let mut counters = Vec::new();
    for (rank, (index, (process, summary))) in processes.into_iter().enumerate() {
        let start = lifetimes::start(report.recording, process);
        for reading in &summary.counters {
            let spans = process.counters[reading.counter as usize].spans();
            let (times, values) = curve(if rank < DRAWN { spans } else { &[] }, start);
            counters.push(json!({
                "process": index,
                "name": reading.counter.name(),
                "isSize": reading.counter.is_size(),
                "trend": reading.trend.name(),
                "first": reading.whole.first,
                "last": reading.whole.last,
                "peak": reading.whole.high,
                "times": times,
                "values": values,
            }));
        }
    }
    counters
}

/// The times and the values at both ends of each span. `start` is the process's, on the page's
/// clock.
fn curve(spans: &[Span], start: u64) -> (Vec<u64>, Vec<u64>) {
    let ends = spans
        .iter()
        .flat_map(|span| [(span.start, span.first), (span.end, span.last)]);
    let mut points: Vec<_> = ends.collect();
    points.dedup_by_key(|(time, _)| *time);
    points
        .into_iter()
        .map(|(time, value)| (start.saturating_add(time), value))
        .unzip()
}
