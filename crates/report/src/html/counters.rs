//! The system's counters of each process.

use crate::Report;
use analysis::lifetimes;
use serde_json::{Value, json};
use std::cmp::Reverse;

/// This many processes have curves: those with a finding, then those that gained most.
const DRAWN: usize = 24;

pub fn describe(report: Report) -> Vec<Value> {
    let mut processes: Vec<_> = report.processes().enumerate().collect();
    processes.sort_by_cached_key(|(_, (_, summary))| {
        let mut findings = report
            .analysis
            .findings
            .iter()
            .chain(&report.analysis.suspects);
        let gain = summary
            .counters
            .first()
            .map(|reading| reading.whole.last.saturating_sub(reading.whole.first));
        (
            findings
                .position(|finding| finding.process == summary.process)
                .unwrap_or(usize::MAX),
            Reverse(gain),
        )
    });
    let mut counters = Vec::new();
    for (rank, (index, (process, summary))) in processes.into_iter().enumerate() {
        let start = lifetimes::start(report.recording, process);
        for reading in &summary.counters {
            let spans = process.counters[reading.counter as usize]
                .spans()
                .iter()
                .filter(|_| rank < DRAWN);
            let mut points: Vec<_> = spans
                .flat_map(|span| [(span.start, span.first), (span.end, span.last)])
                .collect();
            points.dedup_by_key(|(time, _)| *time);
            counters.push(json!({
                "process": index,
                "name": reading.counter.name(),
                "isSize": reading.counter.is_size(),
                "trend": reading.trend.name(),
                "first": reading.whole.first,
                "last": reading.whole.last,
                "peak": reading.whole.high,
                "times": Vec::from_iter(points.iter().map(|(time, _)| start.saturating_add(*time))),
                "values": Vec::from_iter(points.iter().map(|(_, value)| *value)),
            }));
        }
    }
    counters
}
