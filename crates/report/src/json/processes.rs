//! Each process, and its counters.

use crate::report::Report;
use crate::units::seconds;
use crate::{known, wording};
use analysis::Summary;
use recording::{End, Process};
use serde::Serialize;

#[derive(Serialize)]
pub struct ProcessEntry<'a> {
    pid: Option<u32>,
    command: &'a [String],
    exit_code: Option<i64>,
    signal: Option<i32>,
    signal_name: Option<&'a str>,
    seconds: Option<f64>,
    allocations: Option<u64>,
    frees: Option<u64>,
    live_bytes: Option<u64>,
    live_blocks: Option<u64>,
    memory: Option<Memory>,
    unexamined_bytes: u64,
    sampling: Option<Sampling>,
}

#[derive(Serialize)]
struct Sampling {
    interval: u64,
    smallest_leak: u64,
}

#[derive(Serialize)]
struct Memory {
    seconds: f64,
    heap: u64,
    allocator: u64,
    mappings: u64,
    stacks: u64,
    other: u64,
    unbury: u64,
    fragmentation: Option<String>,
}

impl<'a> ProcessEntry<'a> {
    pub fn new(report: Report, process: &'a Process, summary: &Summary) -> Self {
        let exit_code = match process.end {
            Some(End::Exited(code)) => Some(code),
            _ => None,
        };
        let signal = match &process.end {
            Some(End::Signaled { number, name }) => Some((*number, name.as_str())),
            _ => None,
        };
        let has_calls = known::has_heap(process) && known::sees_each_call(process);
        let calls = has_calls.then_some(summary.totals);
        let live = known::has_totals(process).then(|| summary.totals.live());
        // Lists of live blocks may have no times.
        let is_timed = process.duration() > 0 || known::sees_each_call(process);
        let unexamined = summary.unexamined;
        ProcessEntry {
            pid: process.pid(),
            command: &process.identity.command,
            exit_code,
            signal: signal.map(|(number, _)| number),
            signal_name: signal.map(|(_, name)| name),
            seconds: is_timed.then(|| seconds(process.duration())),
            allocations: calls.map(|totals| totals.allocated.blocks),
            frees: calls.map(|totals| totals.freed.blocks),
            live_bytes: live.map(|live| live.bytes),
            live_blocks: live.map(|live| live.blocks),
            memory: Memory::new(report, process, summary),
            unexamined_bytes: unexamined.older.saturating_add(unexamined.mapped),
            sampling: summary.sampling.map(|sampling| Sampling {
                interval: sampling.interval,
                smallest_leak: sampling.smallest_leak,
            }),
        }
    }
}

impl Memory {
    fn new(report: Report, process: &Process, summary: &Summary) -> Option<Self> {
        let parts = process.breakdown?;
        let advice = |fragmentation| wording::fragmentation(report.recording, fragmentation);
        Some(Memory {
            seconds: seconds(parts.time),
            heap: parts.heap,
            allocator: parts.allocator,
            mappings: parts.mappings,
            stacks: parts.stacks,
            other: parts.other,
            unbury: parts.agent,
            fragmentation: summary.fragmentation.map(advice),
        })
    }
}

#[derive(Serialize)]
pub struct CounterEntry<'a> {
    process: &'a str,
    pid: Option<u32>,
    name: &'static str,
    samples: u64,
    first: u64,
    last: u64,
    min: u64,
    max: u64,
    per_second: Option<f64>,
    seconds_to_limit: Option<f64>,
    trend: &'static str,
}

impl<'a> CounterEntry<'a> {
    pub fn all(report: Report<'a>) -> Vec<Self> {
        let mut entries = Vec::new();
        for (process, summary) in report.processes() {
            for reading in &summary.counters {
                entries.push(CounterEntry {
                    process: process.name(),
                    pid: process.pid(),
                    name: reading.counter.name(),
                    samples: reading.whole.samples,
                    first: reading.whole.first,
                    last: reading.whole.last,
                    min: reading.whole.low,
                    max: reading.whole.high,
                    per_second: reading.per_second,
                    seconds_to_limit: reading.seconds_to_limit,
                    trend: reading.trend.name(),
                });
            }
        }
        entries
    }
}
