//! The JSON report. `docs/report.schema.json` is its contract: fields may be added, never changed.

use crate::{Report, address, sites_by_size, wording};
use analysis::gate::{self, Excused, Reason};
use analysis::{Finding, Place, Summary};
use analysis::{lifetimes, suppressions};
use recording::{Amount, Classes, Counter, End, Process, Resource, SiteId, Source};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    verdict: &'static str,
    blind_spots: Vec<BlindSpot<'a>>,
    processes: Vec<ProcessEntry<'a>>,
    unlisted_processes: u64,
    totals: Option<Classes>,
    findings: Vec<FindingEntry<'a>>,
    suspects: Vec<FindingEntry<'a>>,
    excused: Vec<ExcusedEntry<'a>>,
    suppressed: Amount,
    suppressions: Vec<SuppressionEntry<'a>>,
    range: Option<RangeEntry>,
    stacks: Stacks<'a>,
    counters: Vec<CounterEntry<'a>>,
}

#[derive(Serialize)]
struct CounterEntry<'a> {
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

#[derive(Serialize)]
struct BlindSpot<'a> {
    code: &'a str,
    message: String,
}

#[derive(Serialize)]
struct ProcessEntry<'a> {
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

#[derive(Serialize)]
struct FindingEntry<'a> {
    id: &'a str,
    pid: Option<u32>,
    process: &'a str,
    other_pids: Vec<u32>,
    kind: &'static str,
    minor: bool,
    scanned: bool,
    resource: &'static str,
    counter: Option<&'static str>,
    bytes: Option<u64>,
    blocks: Option<u64>,
    bytes_margin: Option<u64>,
    reserved_bytes: Option<u64>,
    bytes_per_second: Option<f64>,
    blocks_per_second: Option<f64>,
    rate_interval: Option<[f64; 2]>,
    seconds_to_limit: Option<f64>,
    curve: &'a [u64],
    threads: &'a [String],
    heap: Option<HeapEntry<'a>>,
    why: String,
    blame: Option<Frame<'a>>,
    source_line: Option<&'a str>,
    stack: Vec<Frame<'a>>,
    stack_complete: bool,
    stack_unsure: bool,
    stack_count: usize,
    held_by: Vec<Step>,
    backtrace_id: Option<&'a str>,
    backtrace_ids: Vec<&'a str>,
    call_paths: Vec<CallPath>,
    suppression: Option<String>,
}

#[derive(Serialize)]
struct CallPath {
    functions: Vec<String>,
    #[serde(flatten)]
    amount: Amount,
}

#[derive(Serialize)]
struct ExcusedEntry<'a> {
    reason: &'static str,
    suppressed_by: Option<usize>,
    baseline_bytes: Option<u64>,
    #[serde(flatten)]
    finding: FindingEntry<'a>,
}

#[derive(Serialize)]
struct SuppressionEntry<'a> {
    name: &'a str,
    file: &'a str,
    line: usize,
    used: bool,
    #[serde(flatten)]
    amount: Amount,
}

#[derive(Serialize)]
struct HeapEntry<'a> {
    name: &'a str,
    created_by: Option<Frame<'a>>,
    variable: Option<&'a str>,
}

#[derive(Serialize)]
struct Step {
    description: String,
}

#[derive(Serialize)]
struct Frame<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    path: Option<&'a str>,
    offset: Option<u64>,
    inlined: bool,
}

#[derive(Serialize)]
struct StackEntry<'a> {
    pid: Option<u32>,
    stack: Vec<Frame<'a>>,
    stack_unsure: bool,
    heap: Option<&'a str>,
    live_bytes: u64,
    live_blocks: u64,
    allocations: Option<u64>,
    backtrace_id: Option<&'a str>,
    lifetimes: Option<Lifetimes>,
}

/// The range that was counted, in seconds.
#[derive(Serialize)]
struct RangeEntry {
    from: f64,
    to: f64,
    exact: bool,
    lifetimes: Lifetimes,
}

/// Allocated and freed, inside or outside the range. Unless one was chosen, that is the whole recording.
#[derive(Serialize)]
#[serde(rename_all = "UPPERCASE")]
struct Lifetimes {
    aifi: Amount,
    aifo: Amount,
    aofi: Amount,
    aofo: Amount,
}

impl From<lifetimes::Lifetimes> for Lifetimes {
    fn from(
        lifetimes::Lifetimes {
            aifi,
            aifo,
            aofi,
            aofo,
        }: lifetimes::Lifetimes,
    ) -> Self {
        Lifetimes {
            aifi,
            aifo,
            aofi,
            aofo,
        }
    }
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
        let kinds = match &report.analysis.range {
            Some(slice) => slice.sites[summary.process][site.index()],
            None => lifetimes::Lifetimes {
                aifi: totals.freed,
                aifo: totals.live(),
                aofi: none,
                aofo: none,
            },
        };
        let is_traced = !process.source.is_census();
        let heap = process.heaps[process.sites[site.index()].heap as usize].as_str();
        let entry = StackEntry {
            pid: process.pid(),
            stack: places.iter().map(frame).collect(),
            stack_unsure: report.recording.end_of(process.stack(site)) == recording::Stack::Unsure,
            heap: Some(heap).filter(|name| !name.is_empty()),
            live_bytes: totals.live().bytes,
            live_blocks: totals.live().blocks,
            allocations: is_traced.then_some(totals.allocated.blocks),
            backtrace_id: process.backtrace_ids.get(&site).map(String::as_str),
            lifetimes: is_traced.then_some(kinds.into()),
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
        offset: address(place),
        inlined: place.inlined,
    }
}

fn process<'a>(report: Report, (process, summary): (&'a Process, &'a Summary)) -> ProcessEntry<'a> {
    let (exit_code, signal, signal_name) = match &process.end {
        Some(End::Exited(code)) => (Some(*code), None, None),
        Some(End::Signaled { number, name }) => (None, Some(*number), Some(name.as_str())),
        _ => (None, None, None),
    };
    // A process that the agent never entered has no figures, which is not the same as zero.
    let totals =
        Some(summary.totals).filter(|_| process.scan.is_some() || !process.sites.is_empty());
    let traced = totals.filter(|_| !process.source.is_census());
    // A comparison leaves out the stacks that did not change.
    let totals = totals.filter(|_| !matches!(process.source, Source::Comparison { .. }));
    let seconds = process.duration() as f64 / 1e9;
    ProcessEntry {
        pid: process.pid(),
        command: &process.identity.command,
        exit_code,
        signal,
        signal_name,
        unexamined_bytes: summary
            .unexamined
            .older
            .saturating_add(summary.unexamined.mapped),
        sampling: summary.sampling.map(
            |analysis::Sampling {
                 interval,
                 smallest_leak,
                 ..
             }| Sampling {
                interval,
                smallest_leak,
            },
        ),
        memory: process.breakdown.map(|parts| Memory {
            seconds: parts.time as f64 / 1e9,
            heap: parts.heap,
            allocator: parts.allocator,
            mappings: parts.mappings,
            stacks: parts.stacks,
            other: parts.other,
            unbury: parts.agent,
            fragmentation: summary
                .fragmentation
                .map(|own| wording::fragmentation(report.recording, own)),
        }),
        seconds: Some(seconds).filter(|seconds| *seconds > 0.0 || !process.source.is_census()),
        allocations: traced.map(|totals| totals.allocated.blocks),
        frees: traced.map(|totals| totals.freed.blocks),
        live_bytes: totals.map(|totals| totals.live().bytes),
        live_blocks: totals.map(|totals| totals.live().blocks),
    }
}

fn counters<'a>(
    (process, summary): (&'a Process, &'a Summary),
) -> impl Iterator<Item = CounterEntry<'a>> {
    summary.counters.iter().map(|reading| CounterEntry {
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
    })
}

fn finding<'a>(report: Report<'a>, finding: &'a Finding) -> FindingEntry<'a> {
    let process = &report.recording.processes[finding.process];
    let rate = finding.bytes_per_second.or(finding.per_second);
    FindingEntry {
        id: &finding.id,
        pid: process.pid(),
        process: process.name(),
        kind: crate::kind(finding.kind),
        minor: finding.minor.is_some(),
        scanned: finding.scanned,
        resource: finding.resource_name(),
        counter: finding.counter.map(Counter::name),
        bytes: finding.bytes(),
        blocks: report.blocks(finding),
        other_pids: finding
            .members
            .iter()
            .skip(1)
            .filter_map(|own| report.recording.processes[own.process].pid())
            .collect(),
        reserved_bytes: (finding.resource == Some(Resource::Mapping)).then_some(finding.reserved),
        bytes_margin: finding.margin,
        bytes_per_second: finding.bytes_per_second,
        blocks_per_second: finding.per_second,
        rate_interval: rate
            .zip(finding.rate_interval)
            .map(|(rate, ends)| [rate * ends.low, rate * ends.high]),
        seconds_to_limit: finding.seconds_to_limit,
        curve: &finding.curve,
        threads: &finding.threads,
        heap: finding
            .heap
            .as_ref()
            .filter(|heap| !heap.name.is_empty())
            .map(|heap| HeapEntry {
                name: &heap.name,
                created_by: heap.creator.as_ref().map(frame),
                variable: heap.variable.as_deref(),
            }),
        why: report.why(finding),
        blame: finding.trace.blame().map(frame),
        source_line: finding
            .trace
            .blame()
            .and_then(|place| report.source_line(place)),
        stack: finding.trace.places.iter().map(frame).collect(),
        stack_complete: finding.trace.end == recording::Stack::Start,
        stack_unsure: finding.trace.end == recording::Stack::Unsure,
        stack_count: finding.sites.len(),
        held_by: wording::held_by(finding)
            .into_iter()
            .map(|description| Step { description })
            .collect(),
        backtrace_id: report.backtrace_ids(finding).next(),
        backtrace_ids: report.backtrace_ids(finding).collect(),
        call_paths: (gate::call_paths(report.recording, finding).into_iter())
            .map(|gate::CallPath { functions, amount }| CallPath { functions, amount })
            .collect(),
        suppression: suppressions::for_finding(report.recording, report.analysis, finding),
    }
}

fn excused<'a>(report: Report<'a>, excused: &'a Excused) -> ExcusedEntry<'a> {
    let (reason, suppressed_by, baseline_bytes) = match excused.reason {
        Reason::Suppressed(index) => ("suppressed", Some(index), None),
        Reason::Known(bytes) => ("known", None, bytes),
        Reason::BelowThreshold => ("below_threshold", None, None),
        Reason::Minor => ("minor", None, None),
    };
    ExcusedEntry {
        reason,
        suppressed_by,
        baseline_bytes,
        finding: finding(report, &excused.finding),
    }
}

fn suppression(rule: &suppressions::Use) -> SuppressionEntry<'_> {
    SuppressionEntry {
        name: &rule.name,
        file: &rule.file,
        line: rule.line,
        used: rule.stacks > 0,
        amount: rule.amount,
    }
}

/// Writes the report.
pub fn write(report: Report, mut out: impl Write) -> io::Result<()> {
    let analysis = report.analysis;
    let document = Document {
        schema: 1,
        verdict: crate::verdict(analysis.verdict),
        blind_spots: analysis
            .blind_spots
            .iter()
            .map(|spot| BlindSpot {
                code: spot.code(),
                message: report.note(spot),
            })
            .collect(),
        processes: report.processes().map(|own| process(report, own)).collect(),
        unlisted_processes: report.recording.unlisted,
        totals: report.classes(),
        findings: analysis
            .findings
            .iter()
            .map(|one| finding(report, one))
            .collect(),
        suspects: analysis
            .suspects
            .iter()
            .map(|one| finding(report, one))
            .collect(),
        excused: analysis
            .gate
            .excused
            .iter()
            .map(|one| excused(report, one))
            .collect(),
        suppressed: analysis.gate.suppressed(),
        suppressions: analysis.gate.suppressions.iter().map(suppression).collect(),
        range: analysis.range.as_ref().map(|slice| RangeEntry {
            from: slice.used.0 as f64 / 1e9,
            to: slice.used.1 as f64 / 1e9,
            exact: slice.exact,
            lifetimes: report.lifetimes(slice).into(),
        }),
        stacks: Stacks(report),
        counters: report.processes().flat_map(counters).collect(),
    };
    serde_json::to_writer_pretty(&mut out, &document)?;
    writeln!(out)
}
