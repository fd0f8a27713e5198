//! A finding, a suspect, or one that does not count.

use super::stacks::Frame;
use crate::report::Report;
use crate::wording;
use analysis::gate::{self, Excused, Reason};
use analysis::{Finding, suppressions};
use recording::{Amount, Counter, Resource, Stack};
use serde::Serialize;

#[derive(Serialize)]
pub struct FindingEntry<'a> {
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
struct CallPath {
    functions: Vec<String>,
    #[serde(flatten)]
    amount: Amount,
}

impl<'a> FindingEntry<'a> {
    pub fn new(report: Report<'a>, finding: &'a Finding) -> Self {
        let recording = report.recording;
        let process = report.process_of(finding);
        let trace = &finding.trace;
        let other_members = finding.members.iter().skip(1);
        let is_of_mappings = finding.resource == Some(Resource::Mapping);
        let step = |description| Step { description };
        let call_path = |gate::CallPath { functions, amount }| CallPath { functions, amount };
        FindingEntry {
            id: &finding.id,
            pid: process.pid(),
            process: process.name(),
            other_pids: other_members
                .filter_map(|own| report.process_of(own).pid())
                .collect(),
            kind: wording::kind(finding.kind),
            minor: finding.minor.is_some(),
            scanned: finding.scanned,
            resource: finding.resource_name(),
            counter: finding.counter.map(Counter::name),
            bytes: finding.bytes(),
            blocks: report.blocks(finding),
            bytes_margin: finding.margin,
            reserved_bytes: is_of_mappings.then_some(finding.reserved),
            bytes_per_second: finding.bytes_per_second,
            blocks_per_second: finding.per_second,
            rate_interval: rate_interval(finding),
            seconds_to_limit: finding.seconds_to_limit,
            curve: &finding.curve,
            threads: &finding.threads,
            heap: named_heap(finding),
            why: wording::why(report, finding),
            blame: trace.blame().map(Frame::new),
            source_line: trace.blame().and_then(|place| report.source_line(place)),
            stack: trace.places.iter().map(Frame::new).collect(),
            stack_complete: trace.end == Stack::Start,
            stack_unsure: trace.end == Stack::Unsure,
            stack_count: finding.sites.len(),
            held_by: wording::held_by(finding).into_iter().map(step).collect(),
            backtrace_id: report.backtrace_ids(finding).next(),
            backtrace_ids: report.backtrace_ids(finding).collect(),
            call_paths: gate::call_paths(recording, finding)
                .into_iter()
                .map(call_path)
                .collect(),
            suppression: suppressions::for_finding(recording, report.analysis, finding),
        }
    }
}

/// The analysis has the ends as shares of the rate.
fn rate_interval(finding: &Finding) -> Option<[f64; 2]> {
    let rate = finding.bytes_per_second.or(finding.per_second)?;
    let ends = finding.rate_interval?;
    Some([rate * ends.low, rate * ends.high])
}

fn named_heap(finding: &Finding) -> Option<HeapEntry<'_>> {
    let heap = finding.heap.as_ref().filter(|heap| !heap.name.is_empty())?;
    Some(HeapEntry {
        name: &heap.name,
        created_by: heap.creator.as_ref().map(Frame::new),
        variable: heap.variable.as_deref(),
    })
}

#[derive(Serialize)]
pub struct ExcusedEntry<'a> {
    reason: &'static str,
    suppressed_by: Option<usize>,
    baseline_bytes: Option<u64>,
    #[serde(flatten)]
    finding: FindingEntry<'a>,
}

impl<'a> ExcusedEntry<'a> {
    pub fn new(report: Report<'a>, excused: &'a Excused) -> Self {
        let entry = |reason| ExcusedEntry {
            reason,
            suppressed_by: None,
            baseline_bytes: None,
            finding: FindingEntry::new(report, &excused.finding),
        };
        match excused.reason {
            Reason::Suppressed(index) => ExcusedEntry {
                suppressed_by: Some(index),
                ..entry("suppressed")
            },
            Reason::Known(baseline_bytes) => ExcusedEntry {
                baseline_bytes,
                ..entry("known")
            },
            Reason::BelowThreshold => entry("below_threshold"),
            Reason::Minor => entry("minor"),
        }
    }
}
