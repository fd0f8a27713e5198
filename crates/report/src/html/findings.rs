//! The findings and the suspects, in the words of the text report.

use super::frames;
use crate::report::Report;
use crate::safe::printable;
use crate::text::parts;
use crate::units::{count, duration};
use crate::wording::{self, facts, rates};
use analysis::{Finding, Kind, lifetimes, suppressions};
use recording::{Amount, Resource, Stack};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io;

/// The page has this many findings, and as many suspects.
const MOST: usize = 100;
const MOST_BACKTRACE_IDS: usize = 8;

pub struct Shown<'a> {
    pub finding: &'a Finding,
    is_suspect: bool,
    is_pressing: bool,
    rank: usize,
}

pub fn shown<'a>(report: Report<'a>) -> Vec<Shown<'a>> {
    let mut shown = Vec::new();
    for (rank, finding) in (1..=MOST).zip(&report.analysis.findings) {
        shown.push(Shown {
            finding,
            is_suspect: false,
            is_pressing: false,
            rank,
        });
    }
    let is_pressing = report.analysis.pressing();
    for (rank, finding) in (1..=MOST).zip(&report.analysis.suspects) {
        shown.push(Shown {
            finding,
            is_suspect: true,
            is_pressing: is_pressing(finding),
            rank,
        });
    }
    shown
}

pub fn describe(report: Report, shown: &Shown) -> io::Result<Value> {
    let finding = shown.finding;
    let analysis = report.analysis;
    let trace = &finding.trace;
    let sign = if shown.is_suspect { '?' } else { '#' };
    let process = analysis
        .summaries
        .iter()
        .position(|own| own.process == finding.process);
    let held_by: Vec<_> = wording::held_by(finding)
        .iter()
        .map(|step| printable(step))
        .collect();
    let stack: Vec<_> = trace.places.iter().map(frames::place).collect();
    let source = trace.blame().and_then(|place| {
        let text = printable(report.source_line(place)?);
        Some((place.line?, text))
    });
    Ok(json!({
        "id": finding.id,
        "rank": format!("{sign}{}", shown.rank),
        "suspect": shown.is_suspect,
        "pressing": shown.is_pressing,
        "minor": finding.minor.is_some(),
        "lost": finding.kind == Kind::Lost,
        "process": process,
        "counter": finding.counter.map(|counter| counter.name()),
        "resource": outstanding(report, finding),
        "title": printable(&wording::title(report, finding)),
        "rate": rate(report, finding),
        "why": printable(&wording::why(report, finding)),
        "facts": labelled_facts(report, finding),
        "heldBy": held_by,
        "stack": stack,
        "complete": trace.end == Stack::Start,
        "blamed": trace.blamed,
        "source": source,
        "suppression": suppressions::for_finding(report.recording, analysis, finding),
        "text": parts::finding(report, finding)?,
    }))
}

fn rate(report: Report, finding: &Finding) -> Option<String> {
    if let Some(rate) = finding.per_second {
        return Some(format!("+{}", rates::count_rate(rate)));
    }
    let rate = rates::rate_within(finding.bytes_per_second?, finding.rate_interval);
    let has_limit = report.process_of(finding).limit.is_some();
    Some(match rates::forecast(finding.seconds_to_limit) {
        Some(seconds) if has_limit => format!("+{rate}, memory full in {}", duration(seconds)),
        _ => format!("+{rate}"),
    })
}

fn labelled_facts(report: Report, finding: &Finding) -> Vec<(&'static str, String)> {
    let ids: Vec<_> = report
        .backtrace_ids(finding)
        .take(MOST_BACKTRACE_IDS)
        .collect();
    let stacks = finding.sites.len() as u64;
    let all = [
        ("Process", facts::processes(report, finding)),
        ("Heap", facts::heap(finding)),
        ("Threads", facts::threads(report, finding)),
        ("UMDH's id", Some(ids.join(", "))),
        ("Merged", (stacks > 1).then(|| count(stacks, "stack"))),
    ];
    let mut known = Vec::new();
    for (label, text) in all {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            known.push((label, printable(&text)));
        }
    }
    known
}

/// What a finding of mappings, threads or handles had outstanding. The page's stacks are the heap's
/// alone.
fn outstanding(report: Report, finding: &Finding) -> Option<Value> {
    let is_size = finding.resource? == Resource::Mapping;
    let title = if is_size {
        "Mapped by these stacks".into()
    } else {
        format!(
            "Outstanding {}s of these stacks",
            wording::noun(report, finding)
        )
    };
    let mut times = Vec::new();
    let mut values = Vec::new();
    let mut level = 0;
    for (time, change) in changes(report, finding, is_size) {
        level += change;
        times.push(time);
        values.push(level.max(0) as f64);
    }
    Some(json!({"title": title, "isSize": is_size, "times": times, "values": values}))
}

/// How a finding's bytes or count changed at each time, over all its processes.
fn changes(report: Report, finding: &Finding, is_size: bool) -> BTreeMap<u64, i128> {
    let recording = report.recording;
    let figure = |amount: Amount| i128::from(if is_size { amount.bytes } else { amount.blocks });
    let end = lifetimes::duration(recording);
    // The curve spans the whole recording.
    let mut changes = BTreeMap::from([(0, 0), (end, 0)]);
    for part in finding.by_process() {
        let process = report.process_of(part);
        let start = lifetimes::start(recording, process);
        let sites: FxHashSet<_> = part.sites.iter().map(|(site, _)| *site).collect();
        let mut held = 0;
        for tick in part.profile(recording).timeline.ticks() {
            let own = tick.rows().filter(|row| sites.contains(&row.site));
            let change: i128 = own
                .map(|row| figure(row.allocated) - figure(row.freed))
                .sum();
            *changes.entry(start.saturating_add(tick.end)).or_default() += change;
            held += change;
        }
        // A process's end releases all that it held.
        if let Some(gone) = lifetimes::gone(recording, process).filter(|gone| *gone <= end) {
            *changes.entry(gone).or_default() -= held;
        }
    }
    changes
}
