//! The findings of the processes that are known by their counters only.

use super::details::POINTS;
use super::notes::Note;
use crate::counters::{FittedRun, MIN_SAMPLES, Reading, Trend};
use crate::finding::{Caveat, Evidence, Finding};
use crate::model::Decision;
use crate::scope::Scope;
use crate::stacks::{Namer, Trace};
use crate::summary::Summary;
use recording::{Amount, Counter, Recording, Source, Span};

fn known_by_counters<'a>(recording: &Recording, summaries: &'a [Summary]) -> Vec<&'a Summary> {
    let has_only_counters =
        |summary: &&Summary| recording.processes[summary.process].source == Source::Counters;
    summaries.iter().filter(has_only_counters).collect()
}

fn readings<'a>(summaries: &[&'a Summary]) -> impl Iterator<Item = &'a Reading> {
    summaries.iter().flat_map(|summary| &summary.counters)
}

/// The findings and the suspects of all such processes. They are judged together, since among many
/// some always drift.
pub fn findings(namer: &Namer, summaries: &[Summary]) -> Vec<Finding> {
    let summaries = known_by_counters(namer.recording, summaries);
    let mut findings = Vec::new();
    for summary in &summaries {
        for reading in &summary.counters {
            if reading.is_redundant(&summary.counters) {
                continue;
            }
            let peers = readings(&summaries).filter(|other| other.counter == reading.counter);
            let caveat = match reading.decide(peers.map(|peer| &peer.run.fit)) {
                Decision::Bounded => continue,
                Decision::Undecided(caveat) => Some(caveat),
                Decision::Leak => None,
            };
            findings.push(finding(&Scope::of_heap(namer, summary), reading, caveat));
        }
    }
    findings
}

fn finding(scope: &Scope, reading: &Reading, caveat: Option<Caveat>) -> Finding {
    let FittedRun { span, fit } = reading.run;
    let counter = reading.counter;
    let evidence = Evidence::Counter {
        life: span,
        is_one_life: span != reading.whole,
    };
    let mut finding = scope.finding(Amount::default(), Trace::empty(), evidence);
    finding.counter = Some(counter);
    finding.caveat = caveat;
    finding.curve = curve(scope.process.counters[counter as usize].spans());
    if counter.is_size() {
        finding.amount.bytes = fit.bytes as u64;
        finding.bytes_per_second = Some(fit.per_second);
        finding.rate_interval = Some(fit.rate);
        finding.seconds_to_limit = finding.seconds_to(scope.process.limit);
    } else {
        finding.amount.blocks = fit.bytes as u64;
    }
    finding
}

/// A counter's values at even steps, up to its last.
fn curve(spans: &[Span]) -> Vec<u64> {
    let points = POINTS.min(spans.len());
    (1..=points)
        .map(|point| spans[point * spans.len() / points - 1].last)
        .collect()
}

/// What the counters cannot show, if some process is known by nothing else.
pub fn note(recording: &Recording, summaries: &[Summary]) -> Option<Note> {
    let summaries = known_by_counters(recording, summaries);
    if summaries.is_empty() {
        None
    } else if readings(&summaries).all(|reading| reading.trend == Trend::Unknown) {
        Some(Note::TooFewSamples(MIN_SAMPLES))
    } else if readings(&summaries).all(|reading| reading.counter != Counter::PrivateBytes) {
        Some(Note::NoPrivateBytes)
    } else {
        Some(Note::CountersOnly)
    }
}
