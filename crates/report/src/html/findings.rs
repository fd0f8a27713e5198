//! The findings and the suspects, in the words of the text report.

use crate::text::parts;
use crate::{Report, printable};
use analysis::{Finding, Kind, Place, lifetimes};
use recording::{Amount, Origin, Resource, Stack};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io;

/// The page has this many findings, and as many suspects.
const MOST: usize = 100;

pub struct Shown<'a> {
    pub finding: &'a Finding,
    is_suspect: bool,
    rank: usize,
}

pub fn shown<'a>(report: Report<'a>) -> Vec<Shown<'a>> {
    let ranked = |(list, is_suspect): (&'a Vec<Finding>, bool)| {
        list.iter()
            .take(MOST)
            .zip(1..)
            .map(move |(finding, rank)| Shown {
                finding,
                is_suspect,
                rank,
            })
    };
    [
        (&report.analysis.findings, false),
        (&report.analysis.suspects, true),
    ]
    .into_iter()
    .flat_map(ranked)
    .collect()
}

pub fn place(place: &Place) -> Value {
    let (name, location) = (
        printable(&place.label()),
        printable(&parts::location(place)),
    );
    json!([
        name,
        location,
        printable(place.module.as_deref().unwrap_or_default()),
        place.origin == Origin::Runtime
    ])
}

/// What a finding of mappings, threads or handles had outstanding. The page's stacks are the heap's alone.
fn outstanding(report: Report, finding: &Finding) -> Option<Value> {
    let resource = finding.resource?;
    let is_size = resource == Resource::Mapping;
    let figure = |amount: Amount| i128::from(if is_size { amount.bytes } else { amount.blocks });
    let end = lifetimes::duration(report.recording);
    let mut changes = BTreeMap::from([(0, 0), (end, 0)]);
    for part in finding.by_process() {
        let process = &report.recording.processes[part.process];
        let (start, mut held) = (lifetimes::start(report.recording, process), 0);
        let sites: FxHashSet<_> = part.sites.iter().map(|(site, _)| *site).collect();
        for tick in part.owner(report.recording).timeline.ticks() {
            let own = tick.rows().filter(|row| sites.contains(&row.site));
            let change = own
                .map(|row| figure(row.allocated) - figure(row.freed))
                .sum::<i128>();
            *changes.entry(start.saturating_add(tick.end)).or_default() += change;
            held += change;
        }
        if let Some(gone) = lifetimes::gone(report.recording, process).filter(|gone| *gone <= end) {
            *changes.entry(gone).or_default() -= held;
        }
    }
    let levels = changes.values().scan(0, |level, change| {
        *level += change;
        Some((*level).max(0) as f64)
    });
    Some(json!({
        "title": if is_size { "Mapped by these stacks".into() } else { format!("Outstanding {}s of these stacks", report.noun(finding)) },
        "isSize": is_size,
        "times": Vec::from_iter(changes.keys()),
        "values": Vec::from_iter(levels),
    }))
}

pub fn describe(
    report: Report,
    &Shown {
        finding,
        is_suspect,
        rank,
    }: &Shown,
) -> io::Result<Value> {
    let (trace, blame) = (&finding.trace, finding.trace.blame());
    let source = blame.and_then(|place| place.line.zip(report.source_line(place).map(printable)));
    let facts = parts::facts(report, finding)
        .into_iter()
        .map(|(label, text)| (label, printable(&text)));
    Ok(json!({
        "id": finding.id,
        "rank": format!("{}{rank}", if is_suspect { '?' } else { '#' }),
        "suspect": is_suspect,
        "pressing": report.analysis.is_pressing(finding),
        "minor": finding.minor.is_some(),
        "lost": finding.kind == Kind::Lost,
        "process": report.analysis.summaries.iter().position(|summary| summary.process == finding.process),
        "counter": finding.counter.map(|counter| counter.name()),
        "resource": outstanding(report, finding),
        "title": printable(&parts::title(report, finding)),
        "rate": parts::rate(report, finding),
        "why": printable(&report.why(finding)),
        "facts": Vec::from_iter(facts),
        "heldBy": Vec::from_iter(crate::wording::held_by(finding).iter().map(|step| printable(step))),
        "stack": Vec::from_iter(trace.places.iter().map(place)),
        "complete": trace.end == Stack::Start,
        "blamed": trace.blamed,
        "source": source,
        "suppression": analysis::suppressions::for_finding(report.recording, report.analysis, finding),
        "text": parts::finding(report, finding)?,
    }))
}
