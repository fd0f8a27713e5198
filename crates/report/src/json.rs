//! The JSON report. `docs/report.schema.json` is its contract: fields may be added, never changed.

use crate::{Report, sites_by_size};
use analysis::{Finding, Kind, Place, Summary, Verdict};
use recording::{Amount, Classes, End, Process, SiteId};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    verdict: &'static str,
    blind_spots: Vec<BlindSpot<'a>>,
    processes: Vec<ProcessEntry<'a>>,
    totals: Option<Classes>,
    findings: Vec<FindingEntry<'a>>,
    suspects: Vec<FindingEntry<'a>>,
    stacks: Stacks<'a>,
    counters: [(); 0],
}

#[derive(Serialize)]
struct BlindSpot<'a> {
    code: &'a str,
    message: &'a str,
}

#[derive(Serialize)]
struct ProcessEntry<'a> {
    pid: u32,
    command: &'a [String],
    exit_code: Option<i64>,
    signal: Option<i32>,
    signal_name: Option<&'a str>,
    seconds: f64,
    allocations: Option<u64>,
    frees: Option<u64>,
    live_bytes: Option<u64>,
    live_blocks: Option<u64>,
}

#[derive(Serialize)]
struct FindingEntry<'a> {
    id: &'a str,
    pid: u32,
    kind: &'static str,
    scanned: bool,
    resource: &'static str,
    bytes: u64,
    blocks: u64,
    bytes_per_second: Option<f64>,
    seconds_to_limit: Option<f64>,
    curve: &'a [u64],
    threads: &'a [String],
    heap: Option<HeapEntry<'a>>,
    why: &'a str,
    blame: Option<Frame<'a>>,
    source_line: Option<&'a str>,
    stack: Vec<Frame<'a>>,
    stack_complete: bool,
    stack_count: usize,
    held_by: Vec<Step<'a>>,
    backtrace_id: Option<&'a str>,
}

#[derive(Serialize)]
struct HeapEntry<'a> {
    name: &'a str,
    created_by: Option<Frame<'a>>,
    variable: Option<&'a str>,
}

#[derive(Serialize)]
struct Step<'a> {
    description: &'a str,
}

#[derive(Serialize)]
struct Frame<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    path: Option<&'a str>,
    offset: u64,
    inlined: bool,
}

#[derive(Serialize)]
struct StackEntry<'a> {
    pid: u32,
    stack: Vec<Frame<'a>>,
    heap: &'a str,
    live_bytes: u64,
    live_blocks: u64,
    allocations: u64,
    backtrace_id: Option<&'a str>,
    lifetimes: Lifetimes,
}

/// Allocated and freed, inside or outside the range. The range is the whole recording.
#[derive(Serialize)]
#[serde(rename_all = "UPPERCASE")]
struct Lifetimes {
    aifi: Amount,
    aifo: Amount,
    aofi: Amount,
    aofo: Amount,
}

/// Every stack, each made as it is written, because there may be a million.
struct Stacks<'a>(Report<'a>);

struct OneStack<'a>(Report<'a>, &'a Process, &'a Summary, SiteId);

impl Serialize for Stacks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let processes = self.0.processes().filter(|_| self.0.all);
        serializer.collect_seq(processes.flat_map(|(process, summary)| {
            sites_by_size(process, summary)
                .into_iter()
                .map(move |site| OneStack(self.0, process, summary, site))
        }))
    }
}

impl Serialize for OneStack<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let OneStack(report, process, summary, site) = *self;
        let (places, totals, none) = (
            analysis::places(report.recording, process.stack(site)),
            summary.sites[site.index()],
            Amount::default(),
        );
        let entry = StackEntry {
            pid: process.identity.pid,
            stack: places.iter().map(frame).collect(),
            heap: &process.heaps[process.sites[site.index()].heap as usize],
            live_bytes: totals.live().bytes,
            live_blocks: totals.live().blocks,
            allocations: totals.allocated.blocks,
            backtrace_id: None,
            lifetimes: Lifetimes { aifi: totals.freed, aifo: totals.live(), aofi: none, aofo: none },
        };
        entry.serialize(serializer)
    }
}

fn frame(place: &Place) -> Frame<'_> {
    Frame {
        function: place.function.as_deref(),
        file: place.file_name(),
        line: place.line,
        module: place.module.as_deref(),
        path: place.file.as_deref(),
        offset: place.offset,
        inlined: place.inlined,
    }
}

fn process<'a>((process, summary): (&'a Process, &'a Summary)) -> ProcessEntry<'a> {
    let (exit_code, signal, signal_name) = match &process.end {
        Some(End::Exited(code)) => (Some(*code), None, None),
        Some(End::Signaled { number, name }) => (None, Some(*number), Some(name.as_str())),
        _ => (None, None, None),
    };
    // A process that the agent never entered has no figures, which is not the same as zero.
    let totals = Some(summary.totals).filter(|_| process.scan.is_some() || !process.sites.is_empty());
    ProcessEntry {
        pid: process.identity.pid,
        command: &process.identity.command,
        exit_code,
        signal,
        signal_name,
        seconds: process.timeline.duration() as f64 / 1e9,
        allocations: totals.map(|totals| totals.allocated.blocks),
        frees: totals.map(|totals| totals.freed.blocks),
        live_bytes: totals.map(|totals| totals.live().bytes),
        live_blocks: totals.map(|totals| totals.live().blocks),
    }
}

fn finding<'a>(report: Report<'a>, finding: &'a Finding) -> FindingEntry<'a> {
    FindingEntry {
        id: &finding.id,
        pid: report.recording.processes[finding.process].identity.pid,
        kind: match finding.kind {
            Kind::Lost => "lost",
            Kind::Growing => "growing",
        },
        scanned: finding.scanned,
        resource: "heap",
        bytes: finding.amount.bytes,
        blocks: finding.amount.blocks,
        bytes_per_second: finding.bytes_per_second,
        seconds_to_limit: finding.seconds_to_limit,
        curve: &finding.curve,
        threads: &finding.threads,
        heap: finding.heap.as_ref().map(|heap| HeapEntry {
            name: &heap.name,
            created_by: heap.creator.as_ref().map(frame),
            variable: heap.variable.as_deref(),
        }),
        why: &finding.why,
        blame: finding.trace.blame().map(frame),
        source_line: finding.trace.blame().and_then(|place| report.source_line(place)),
        stack: finding.trace.places.iter().map(frame).collect(),
        stack_complete: finding.trace.end == recording::Stack::Start,
        stack_count: finding.sites.len(),
        held_by: finding.held_by.iter().map(|description| Step { description }).collect(),
        backtrace_id: None,
    }
}

/// Writes the report.
pub fn write(report: Report, mut out: impl Write) -> io::Result<()> {
    let analysis = report.analysis;
    let document = Document {
        schema: 1,
        verdict: match analysis.verdict {
            Verdict::Leaks => "leaks",
            Verdict::Clean => "clean",
            Verdict::Inconclusive => "inconclusive",
        },
        blind_spots: analysis
            .blind_spots
            .iter()
            .map(|spot| BlindSpot { code: &spot.code, message: &spot.message })
            .collect(),
        processes: report.processes().map(process).collect(),
        totals: report.classes(),
        findings: analysis.findings.iter().map(|one| finding(report, one)).collect(),
        suspects: analysis.suspects.iter().map(|one| finding(report, one)).collect(),
        stacks: Stacks(report),
        counters: [],
    };
    serde_json::to_writer_pretty(&mut out, &document)?;
    writeln!(out)
}
