//! From a recording to findings, with no input or output.
//!
//! A scan's `lost` blocks come by site. `blame` picks the frame that a person would open for each
//! site, sites with one culprit become one [`Finding`], and `ids` names it for good. `growth` finds
//! the sites whose blocks pile up, `holders` says what keeps them, and `course` adds how each
//! finding went over time. Other sources have less to go on: `counters` judges the system's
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
pub mod gate;
mod growth;
mod heaps;
mod holders;
mod ids;
pub mod lifetimes;
mod lost;
pub mod names;
mod place;
pub mod records;
mod redact;
#[cfg(test)]
mod simulator;
pub mod suppressions;
#[cfg(test)]
mod testing;
mod unfreed;
pub mod units;

pub use counters::{Reading, Trend};
pub use heaps::Heap;
pub use place::{Place, places, places_of};
pub use redact::redact;

use growth::Survey;
use place::Namer;
use recording::{
    Amount, BlindSpot, Counter, End, FrameId, Process, Recording, SiteId, Source, Stack, Totals,
};
use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// How many of the largest holders are listed.
const LARGEST: usize = 20;
/// Frees of unseen blocks are worth a note from this many on, if they are this share of all frees.
const NOTABLE_UNKNOWN_FREES: u64 = 100;
const NOTABLE_UNKNOWN_SHARE: u64 = 100;

/// The answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// There is a finding.
    Leaks,
    /// There is none, and unbury could see enough for that to count.
    Clean,
    /// There is none, but a severe blind spot could hide one.
    Inconclusive,
}

/// What is wrong with a finding's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing points to them.
    Lost,
    /// They are piling up.
    Growing,
}

/// One culprit, and all that it leaks.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// The same across runs, addresses and rebuilds.
    pub id: String,
    /// The index of the process in the recording.
    pub process: usize,
    /// What is wrong.
    pub kind: Kind,
    /// The counter that shows it, if no heap data does. Handles and threads count as blocks.
    pub counter: Option<Counter>,
    /// The blocks, with what they alone hold.
    pub amount: Amount,
    /// Whether it happens again and again, and so will cost more in a longer run.
    pub recurs: bool,
    /// Whether a scan saw these blocks. If not, growing ones may also be lost.
    pub scanned: bool,
    /// How fast it leaks, if the recording shows that.
    pub bytes_per_second: Option<f64>,
    /// How long until the process reaches its limit at that rate.
    pub seconds_to_limit: Option<f64>,
    /// Its live bytes at even steps of time, for a sparkline. Empty if that would show nothing.
    pub curve: Vec<u64>,
    /// The steps from a root to the blocks, or for lost blocks, the loop that they are in.
    pub held_by: Vec<String>,
    /// The names of the threads that allocated the blocks.
    pub threads: Vec<String>,
    /// The heap that has most of the blocks.
    pub heap: Option<Heap>,
    /// The evidence, in plain words.
    pub why: String,
    /// The stack that leaks most.
    pub trace: Trace,
    /// The sites whose blocks it counts, largest first.
    pub sites: Vec<(SiteId, Amount)>,
}

impl Finding {
    /// Growth that no scan saw, with nothing more known yet.
    fn unscanned(process: usize, amount: Amount, trace: Trace, why: String) -> Self {
        Finding {
            id: String::new(),
            process,
            kind: Kind::Growing,
            counter: None,
            amount,
            recurs: true,
            scanned: false,
            bytes_per_second: None,
            seconds_to_limit: None,
            curve: Vec::new(),
            held_by: Vec::new(),
            threads: Vec::new(),
            heap: None,
            why,
            trace,
            sites: Vec::new(),
        }
    }
}

/// A stack, and the frame to open.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Innermost first, with inlined frames.
    pub places: Vec<Place>,
    /// The index of the blamed place. It is out of range only for an empty stack.
    pub blamed: usize,
    /// What lies beyond the outermost frame.
    pub end: Stack,
}

impl Trace {
    /// The frame to open.
    pub fn blame(&self) -> Option<&Place> {
        self.places.get(self.blamed)
    }
}

/// The totals of a process that was not replaced by another program.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// The index of the process in the recording.
    pub process: usize,
    /// The totals of each site.
    pub sites: Vec<Totals>,
    /// Their sum.
    pub totals: Totals,
    /// The sites that hold most, largest first.
    pub largest: Vec<SiteId>,
    /// The first few of those with their stacks, when no scan can say anything better.
    pub outstanding: Vec<(Amount, Trace)>,
    /// What each of its counters shows.
    pub counters: Vec<Reading>,
}

/// What a recording shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Analysis {
    /// The answer.
    pub verdict: Verdict,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Findings with too little evidence to fail a gate.
    pub suspects: Vec<Finding>,
    /// What could not be seen, severe ones first.
    pub blind_spots: Vec<BlindSpot>,
    /// What a [`gate::Gate`] took out of the findings.
    pub gate: gate::Outcome,
    /// The processes.
    pub summaries: Vec<Summary>,
    /// The frames whose names were asked for.
    pub consulted: BTreeSet<FrameId>,
    /// The lifetimes in a range of time, if one was chosen. The verdict is on the whole recording.
    pub range: Option<lifetimes::Slice>,
}

/// Analyses a recording.
pub fn analyse(recording: &Recording) -> Analysis {
    conclude(recording, |namer, summary| {
        let process = &recording.processes[summary.process];
        if process.source.is_census() {
            return census::findings(namer, summary);
        }
        let survey = Survey::of_run(Some(recording), process);
        let mut lost = lost::findings(namer, summary.process, &summary.sites);
        lost.iter_mut().for_each(|finding| survey.add_rate(finding));
        let (growing, mut suspects) = growth::findings(namer, summary, &survey, &mut lost);
        lost.extend(growing);
        if process.source == Source::Trace {
            unfreed::add(namer, summary, &mut lost, &mut suspects);
        }
        (lost, suspects)
    })
}

/// Whether a process has growth that is, or may soon be, a finding. It needs no symbols.
pub fn shows_growth(process: &Process) -> bool {
    Survey::of_run(None, process).shows_growth()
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
        growth::findings(namer, summary, &Survey::of_snapshots(last, &states), &mut [])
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
    let has_unseen_children = blind_spots.iter().any(|spot| spot.code == "children_not_followed");
    let parents: BTreeSet<u32> = recording.processes.iter().filter_map(|process| process.parent).collect();
    for (index, process) in
        recording.processes.iter().enumerate().filter(|(_, process)| process.end != Some(End::Replaced))
    {
        let summary = summarise(&namer, index);
        let (mut found, mut suspected) = match process.source {
            Source::Counters => counters::findings(process, &summary),
            _ => judge(&namer, &summary),
        };
        course::add(process, found.iter_mut().chain(&mut suspected).collect());
        for finding in found.iter_mut().chain(&mut suspected) {
            finding.heap = heaps::of(&namer, process, finding);
        }
        blind_spots.extend(unfreed::doubt(process, &found, &suspected));
        suspects.extend(suspected);
        // What a shell loses is not what someone who runs a wrapper script is asking about.
        let has_children = has_unseen_children || parents.contains(&(index as u32));
        if process.identity.is_shell && has_children { &mut suspects } else { &mut findings }.extend(found);
        if process.source == Source::Agent {
            note_gaps(recording, &summary, &mut blind_spots);
        }
        summaries.push(summary);
    }
    blind_spots.extend(counters::gaps(recording, &summaries));
    for list in [&mut findings, &mut suspects] {
        ids::assign(recording, list);
        list.sort_by_cached_key(|finding| {
            (Reverse((finding.recurs, finding.amount.bytes, finding.amount.blocks)), finding.id.clone())
        });
    }
    counters::keep_largest(&mut suspects);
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
    Summary { process: index, totals: sites.iter().copied().sum(), sites, largest, outstanding, counters }
}

/// Adds the blind spots that show in the figures themselves.
fn note_gaps(recording: &Recording, summary: &Summary, spots: &mut Vec<BlindSpot>) {
    let process = &recording.processes[summary.process];
    let (name, explained) = (process.name(), spots.iter().any(|spot| spot.severe));
    if process.end.is_none() && !explained {
        let message = format!(
            "The recording stops before {name} ends, so its last losses are not known. It may still be running, or unbury was killed."
        );
        spots.push(BlindSpot::severe("recording_incomplete", message));
    } else if summary.totals.allocated.blocks == 0 && process.parent.is_none() && !explained {
        let message = format!(
            "No allocation was seen in {name}. Watch it while it does its work, or if it has an allocator of its own, build it with the system's."
        );
        spots.push(BlindSpot::severe("no_allocations", message));
    }
    let unknown =
        process.timeline.ticks().iter().fold(0u64, |sum, tick| sum.saturating_add(tick.unknown_frees.blocks));
    if !process.identity.attached
        && unknown >= NOTABLE_UNKNOWN_FREES.max(summary.totals.freed.blocks / NOTABLE_UNKNOWN_SHARE)
    {
        let message = format!(
            "{name} freed {} that it got through functions that unbury does not hook. Leaks of such blocks are not seen, and blocks that only they hold look lost.",
            units::count(unknown, "block")
        );
        spots.push(BlindSpot::minor("unknown_blocks", message));
    }
}
