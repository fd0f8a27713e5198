//! From a recording to typed findings, with no input, output or sentences.
//!
//! Two things make a finding. A scan proves that blocks are `lost`. Or the `model` shows that something
//! piles up, for which `growth` gives it the stacks of any source and `counters` the system's counters.
//! `blame` picks the frame that a person would open, `holders` says what keeps the blocks, and `course`
//! adds how they went over time. `resources` applies all that to mappings, threads and handles, and
//! `memory` and `rise` explain the rest of a process's memory. At last `minor` marks what is not worth
//! the user's time, `family` merges processes, and `ids` names each finding.
//!
//! Symbols are expensive, so nothing is resolved in advance. [`analyse`] works with the names that
//! the recording has and lists the frames that it looked at. Resolve those and call it again, until
//! there is nothing new. The same recording then always gives the same analysis.

#![forbid(unsafe_code)]

mod blame;
mod counters;
mod course;
mod evidence;
mod family;
mod finding;
pub mod gate;
mod growth;
mod heaps;
mod holders;
mod ids;
mod judge;
pub mod lifetimes;
mod lost;
mod memory;
mod minor;
mod model;
pub mod names;
mod notes;
mod place;
pub mod records;
mod resources;
mod rise;
mod sampling;
mod shortlist;
#[cfg(test)]
mod simulator;
pub mod suppressions;
#[cfg(test)]
mod testing;
mod unfreed;

pub use counters::{Reading, Trend};
pub use evidence::{Caveat, Evidence, Interval, Minor};
pub use finding::{Analysis, Finding, Kind, Summary, Trace, Verdict};
pub use heaps::Heap;
pub use holders::{Identity, Layout, Root, Step};
pub use memory::{Fragmentation, Unexamined};
pub use notes::Note;
pub use place::{Place, places, places_of, source_mark};
pub use sampling::Sampling;

use growth::Survey;
use place::Namer;
use recording::{End, Process, Recording, SiteId, Source};
use std::borrow::Borrow;
use std::cmp::Reverse;

/// How many of the largest holders are listed.
const LARGEST: usize = 20;

/// Analyses a recording.
pub fn analyse(recording: &Recording) -> Analysis {
    conclude(recording, &[])
}

/// What leaked between the first and the last of several snapshots of one run, oldest first. The
/// result refers to the last. With fewer than two, nothing can be said to have grown.
pub fn diff(snapshots: &[impl Borrow<Recording>]) -> Analysis {
    let snapshots: Vec<&Recording> = snapshots.iter().map(Borrow::borrow).collect();
    match &snapshots[..] {
        [] => analyse(&Recording::default()),
        [only] => Analysis {
            verdict: Verdict::Inconclusive,
            ..conclude(only, &snapshots)
        },
        [earlier @ .., last] => conclude(last, earlier),
    }
}

/// Whether a process has growth that is, or may soon be, a finding, or that only a scan can explain. It
/// needs no symbols.
pub fn shows_growth(process: &Process) -> bool {
    Survey::new(None, process, &process.heap, &[]).shows_growth()
        || memory::is_unexplained(process)
        || rise::Rise::beyond_sizes(process, &counters::read(process)).is_some()
}

/// Judges each process since the first of the `earlier` snapshots, or since its start, and gives the verdict.
fn conclude(recording: &Recording, earlier: &[&Recording]) -> Analysis {
    let namer = Namer::new(recording);
    let is_listed = |index: &usize| recording.processes[*index].end != Some(End::Replaced);
    let listed = (0..recording.processes.len()).filter(is_listed);
    let mut summaries: Vec<_> = listed.map(|index| summarise(&namer, index)).collect();
    let mut blind_spots = Vec::from_iter(recording.blind_spots.iter().cloned().map(Note::Recorded));
    let mut all = counters::findings(recording, &summaries);
    for summary in summaries
        .iter()
        .filter(|one| recording.processes[one.process].source != Source::Counters)
    {
        all.extend(judge::process(&namer, summary, earlier, &mut blind_spots));
    }
    let (mut findings, mut suspects): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|one| one.caveat.is_none());
    // The process that the user named comes first, also if it became its last program late.
    summaries.sort_by_key(|summary| recording.processes[summary.process].parent.is_some());
    let mut left_out = Vec::new();
    if recording
        .main_process()
        .is_some_and(|process| process.source == Source::Agent)
    {
        family::merge(&mut findings, &mut suspects);
        left_out = family::excuse_bystanders(recording, &mut findings, &mut suspects);
    }
    let sampled = summaries
        .iter()
        .filter_map(|summary| Some((summary.process, summary.sampling?)));
    let longest =
        sampled.max_by_key(|(process, _)| recording.processes[*process].heap.timeline.duration());
    blind_spots.extend(longest.map(|(process, sampling)| Note::Sampled(process, sampling)));
    blind_spots.extend(counters::note(recording, &summaries));
    ids::assign(recording, &summaries, &mut findings, &mut suspects);
    rank(&mut findings);
    rank(&mut suspects);
    left_out.extend(shortlist::cut(recording, &mut suspects));
    blind_spots.extend(shortlist::note(&left_out));
    blind_spots.sort_by_key(|spot| !spot.is_severe());
    let verdict = if !findings.is_empty() {
        Verdict::Leaks
    } else if summaries.is_empty() || blind_spots.iter().any(Note::is_severe) {
        Verdict::Inconclusive
    } else {
        Verdict::Clean
    };
    Analysis {
        verdict,
        findings,
        suspects,
        blind_spots,
        gate: gate::Outcome::default(),
        summaries,
        consulted: namer.into_consulted(),
        range: None,
    }
}

/// Puts the costliest first. What recurs will in time cost more than any one-off.
fn rank(findings: &mut [Finding]) {
    findings.sort_by_cached_key(|finding| {
        let is_open = finding.caveat.is_none_or(Caveat::is_open);
        let cost = (
            finding.minor.is_none(),
            is_open,
            finding.recurs,
            finding.weight(),
            finding.amount.blocks,
        );
        (Reverse(cost), finding.id.clone())
    });
}

fn summarise(namer: &Namer, index: usize) -> Summary {
    let process = &namer.recording.processes[index];
    let sites = process.heap.totals();
    let live = |site: &SiteId| sites[site.index()].live();
    let mut largest: Vec<SiteId> = process
        .heap
        .site_ids()
        .filter(|site| live(site).blocks > 0)
        .collect();
    largest.sort_by_key(|site| Reverse(live(site).bytes));
    largest.truncate(LARGEST);
    let shown = largest.iter().take(match process.source {
        _ if process.heap.scan.is_some() => 0,
        Source::Snapshots => 10,
        Source::Comparison { .. } => 0,
        _ => 3,
    });
    let outstanding = shown
        .map(|site| {
            (
                live(site),
                blame::without_evidence(namer, process.heap.stack(*site)),
            )
        })
        .collect();
    let totals = sites.iter().copied().sum();
    Summary {
        process: index,
        totals,
        sites,
        largest,
        outstanding,
        counters: counters::read(process),
        fragmentation: memory::fragmentation(process, totals),
        peak: memory::peak(process, totals),
        unexamined: memory::unexamined(process),
        sampling: Sampling::of(process),
    }
}
