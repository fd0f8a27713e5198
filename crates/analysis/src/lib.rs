//! From a recording to findings, with no input or output.
//!
//! A scan's `lost` blocks come by site. `blame` picks the frame that a person would open for each
//! site, sites with one culprit become one [`Finding`], and `ids` names it for good. `growth` finds
//! the sites whose blocks pile up, `holders` says what keeps them, and `course` adds how each
//! finding went over time. `resources` does the same for mappings, threads and handles, `memory` and `rise`
//! explain the rest, and `family` merges processes. Other sources have less to go on: `counters` judges the system's
//! counters, `census` lists of live blocks, and `unfreed` what a trace leaves at its end.
//!
//! Symbols are expensive, so nothing is resolved in advance. [`analyse`] works with the names that
//! the recording has and lists the frames that it looked at. Resolve those and call it again, until
//! there is nothing new. The same recording then always gives the same analysis.

#![forbid(unsafe_code)]

mod blame;
mod census;
mod counters;
mod course;
mod family;
mod gaps;
pub mod gate;
mod growth;
mod heaps;
mod holders;
mod ids;
pub mod lifetimes;
mod lost;
mod memory;
mod model;
pub mod names;
mod place;
pub mod records;
mod redact;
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
pub mod units;

pub use counters::{Reading, Trend};
pub use heaps::Heap;
pub use model::{Analysis, Finding, Kind, Summary, Trace, Verdict};
pub use place::{Place, places, places_of};
pub use redact::{redact, redact_entry};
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
    conclude(recording, |namer, summary| {
        let process = &recording.processes[summary.process];
        if process.source.is_census() {
            return census::findings(namer, summary);
        }
        let survey = Survey::of_run(Some(recording), process);
        let mut lost = lost::findings(namer, summary.process, process, &summary.sites);
        lost.iter_mut().for_each(|finding| survey.add_rate(finding));
        let own = if summary.sampling.is_some() { &mut [][..] } else { &mut lost };
        let (growing, mut suspects) = growth::findings(namer, summary.process, &summary.sites, &survey, own);
        match summary.sampling {
            Some(_) => (lost, suspects) = sampling::settle(process, lost, growing, suspects),
            None => lost.extend(growing),
        }
        if process.source == Source::Trace {
            unfreed::add(namer, summary, &mut lost, &mut suspects);
        }
        resources::add(
            namer,
            summary,
            |own| Survey::of_run(Some(recording), own),
            (&mut lost, &mut suspects),
        );
        rise::add_filling(namer, summary, &mut lost, &mut suspects);
        (lost, suspects)
    })
}

/// Whether a process has growth that is, or may soon be, a finding, or that only a scan can explain. It
/// needs no symbols.
pub fn shows_growth(process: &Process) -> bool {
    Survey::of_run(None, process).shows_growth()
        || memory::is_unexplained(process)
        || rise::Rise::beyond_sizes(process, &counters::read(process)).is_some()
}

/// What grew between the first and the last of several snapshots of one run, oldest first. The
/// result refers to the last. With fewer than two, nothing can be said to have grown.
pub fn diff(snapshots: &[impl Borrow<Recording>]) -> Analysis {
    let Some((last, earlier)) = snapshots.split_last() else { return analyse(&Recording::default()) };
    let last = last.borrow();
    if earlier.is_empty() {
        return Analysis { verdict: Verdict::Inconclusive, ..conclude(last, |_, _| Default::default()) };
    }
    let unborn = Process::default();
    conclude(last, |namer, summary| {
        let states: Vec<_> = snapshots
            .iter()
            .map(|snapshot| snapshot.borrow().processes.get(summary.process).unwrap_or(&unborn))
            .collect();
        let survey = Survey::of_snapshots(last, &states);
        let (mut found, mut suspects) =
            growth::findings(namer, summary.process, &summary.sites, &survey, &mut []);
        if summary.sampling.is_some() {
            (found, suspects) = sampling::settle(survey.process, Vec::new(), found, suspects);
        }
        let survey = |own: &Process| {
            let states: Vec<_> = states
                .iter()
                .map(|state| {
                    own.resource.and_then(|resource| state.resources.get(&resource)).unwrap_or(&unborn)
                })
                .collect();
            Survey::of_snapshots(last, &states)
        };
        resources::add(namer, summary, survey, (&mut found, &mut suspects));
        (found, suspects)
    })
}

/// Ranks the findings and the suspects that `judge` gives for each process, and gives the verdict.
fn conclude(
    recording: &Recording,
    judge: impl Fn(&Namer, &Summary) -> (Vec<Finding>, Vec<Finding>),
) -> Analysis {
    let namer = Namer::new(recording);
    let (mut findings, mut suspects, mut summaries) = (Vec::new(), Vec::new(), Vec::new());
    let mut blind_spots = recording.blind_spots.clone();
    for (index, process) in
        recording.processes.iter().enumerate().filter(|(_, process)| process.end != Some(End::Replaced))
    {
        let summary = summarise(&namer, index);
        let (mut found, mut suspected) = match process.source {
            Source::Counters => counters::findings(process, &summary),
            _ => judge(&namer, &summary),
        };
        course::add(
            process,
            found.iter_mut().chain(&mut suspected).filter(|one| one.resource.is_none()).collect(),
        );
        for finding in found.iter_mut().chain(&mut suspected) {
            finding.heap = heaps::of(&namer, process, finding);
        }
        blind_spots.extend(unfreed::doubt(process, &found, &suspected));
        suspects.extend(suspected);
        findings.extend(found);
        if process.source == Source::Agent {
            gaps::note(recording, &summary, &mut blind_spots);
        }
        summaries.push(summary);
    }
    // The process that the user named comes first, also if it became its last program late.
    summaries.sort_by_key(|summary| recording.processes[summary.process].parent.is_some());
    let mut left_out = Vec::new();
    if recording.main_process().is_some_and(|process| process.source == Source::Agent) {
        family::merge(&mut findings, &mut suspects);
        left_out = family::excuse_bystanders(recording, &mut findings, &mut suspects);
    }
    let sampled = summaries
        .iter()
        .filter_map(|summary| Some((summary.sampling?, &recording.processes[summary.process])));
    blind_spots.extend(
        sampled
            .max_by_key(|(_, process)| process.timeline.duration())
            .map(|(sampling, process)| sampling.blind_spot(process)),
    );
    blind_spots.extend(counters::gaps(recording, &summaries));
    for list in [&mut findings, &mut suspects] {
        ids::assign(recording, list);
        rank(list);
    }
    left_out.extend(shortlist::cut(recording, &mut suspects));
    blind_spots.extend(shortlist::note(&left_out));
    blind_spots.sort_by_key(|spot| !spot.severe);
    let verdict = match findings.is_empty() {
        false => Verdict::Leaks,
        true if summaries.is_empty() || blind_spots.iter().any(|spot| spot.severe) => Verdict::Inconclusive,
        true => Verdict::Clean,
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

fn rank(findings: &mut [Finding]) {
    findings.sort_by_cached_key(|finding| {
        (Reverse((finding.recurs, finding.weight(), finding.amount.blocks)), finding.id.clone())
    });
}

fn summarise(namer: &Namer, index: usize) -> Summary {
    let process = &namer.recording.processes[index];
    let sites = process.totals();
    let live = |site: &SiteId| sites[site.index()].live();
    let mut largest: Vec<SiteId> = process.site_ids().filter(|site| live(site).blocks > 0).collect();
    largest.sort_by_key(|site| Reverse(live(site).bytes));
    largest.truncate(LARGEST);
    let shown = largest.iter().take(match process.source {
        _ if process.scan.is_some() => 0,
        Source::Snapshots => 10,
        Source::Comparison { .. } => 0,
        _ => 3,
    });
    let outstanding =
        shown.map(|site| (live(site), blame::without_evidence(namer, process.stack(*site)))).collect();
    let counters = counters::read(process);
    let totals = sites.iter().copied().sum();
    let fragmentation = memory::fragmentation(process, totals);
    Summary {
        process: index,
        totals,
        sites,
        largest,
        outstanding,
        counters,
        fragmentation,
        sampling: Sampling::of(process),
    }
}
