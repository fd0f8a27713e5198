//! From a recording to findings, with no input or output.
//!
//! A scan's `lost` blocks come by site. `blame` picks the frame that a person would open for each
//! site, sites with one culprit become one [`Finding`], and `ids` names it for good. `growth` finds
//! the sites whose blocks pile up, `holders` says what keeps them, and `course` adds how each
//! finding went over time. `resources` does the same for mappings, threads and handles, `memory` explains
//! the rest, and `family` merges processes. Other sources have less to go on: `counters` judges the system's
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
pub mod gate;
mod growth;
mod heaps;
mod holders;
mod ids;
pub mod lifetimes;
mod lost;
mod memory;
pub mod names;
mod place;
pub mod records;
mod redact;
mod resources;
mod sampling;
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
pub use sampling::Sampling;

use growth::Survey;
use place::Namer;
use recording::{
    Amount, BlindSpot, Counter, End, FrameId, Process, Recording, Resource, SiteId, Source, Stack, Totals,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// If several processes have this leak, each one's own finding. The amount and the rate are their sum.
    pub members: Vec<Finding>,
    /// What leaks, if not heap blocks. The sites are then that resource's.
    pub resource: Option<Resource>,
    /// What one of its blocks is called.
    pub noun: &'static str,
    /// What is wrong.
    pub kind: Kind,
    /// The counter that shows it, if no heap data does. Handles and threads count as blocks.
    pub counter: Option<Counter>,
    /// The blocks, with what they alone hold.
    pub amount: Amount,
    /// If those bytes are estimated from samples, by how much 95 of 100 such estimates are off at most.
    pub margin: Option<u64>,
    /// How many of those bytes are only reserved addresses.
    pub reserved: u64,
    /// Whether it happens again and again, and so will cost more in a longer run.
    pub recurs: bool,
    /// Whether a scan saw these blocks. If not, growing ones may also be lost.
    pub scanned: bool,
    /// How fast it leaks, if the recording shows that.
    pub bytes_per_second: Option<f64>,
    /// The same for handles, which have no bytes.
    pub per_second: Option<f64>,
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
    /// The process, or the resource of it, whose sites these are.
    pub fn owner<'a>(&self, recording: &'a Recording) -> &'a Process {
        let process = &recording.processes[self.process];
        self.resource.and_then(|resource| process.resources.get(&resource)).unwrap_or(process)
    }

    /// Its sites, if they are the heap's.
    pub fn heap_sites(&self) -> &[(SiteId, Amount)] {
        if self.resource.is_none() { &self.sites } else { &[] }
    }

    /// Its part in each process that has it.
    pub fn by_process(&self) -> &[Finding] {
        if self.members.is_empty() { std::slice::from_ref(self) } else { &self.members }
    }

    /// What leaks, for scripts.
    pub fn resource_name(&self) -> &'static str {
        match (self.resource, self.counter) {
            (None, None) => "heap",
            (Some(Resource::Mapping), _) => "mapping",
            (Some(Resource::Thread), _) | (_, Some(Counter::Threads)) => "thread",
            (Some(Resource::Handle), _) | (_, Some(Counter::Handles)) => "handle",
            (None, Some(_)) => "process",
        }
    }

    /// Its bytes, unless it counts only handles or threads.
    pub fn bytes(&self) -> Option<u64> {
        let has_bytes = self.counter.is_none_or(Counter::is_size) && self.resource != Some(Resource::Handle);
        has_bytes.then_some(self.amount.bytes)
    }

    /// What it costs, to rank it by.
    fn weight(&self) -> u64 {
        match self.resource {
            Some(Resource::Handle) => self.amount.blocks.saturating_mul(Resource::HANDLE_WEIGHT),
            _ => self.amount.bytes,
        }
    }

    /// Growth that no scan saw, with nothing more known yet.
    fn unscanned(process: usize, amount: Amount, trace: Trace, why: String) -> Self {
        Finding {
            id: String::new(),
            process,
            members: Vec::new(),
            resource: None,
            noun: "block",
            reserved: 0,
            margin: None,
            per_second: None,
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
    /// What to know and to do, if its memory is mostly fragmentation.
    pub fragmentation: Option<String>,
    /// How it was sampled, if it was.
    pub sampling: Option<Sampling>,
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
        (lost, suspects)
    })
}

/// Whether a process has growth that is, or may soon be, a finding, or that only a scan can explain. It
/// needs no symbols.
pub fn shows_growth(process: &Process) -> bool {
    Survey::of_run(None, process).shows_growth() || memory::is_unexplained(process)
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
            note_gaps(recording, &summary, &mut blind_spots);
        }
        summaries.push(summary);
    }
    // The process that the user named comes first, also if it became its last program late.
    summaries.sort_by_key(|summary| recording.processes[summary.process].parent.is_some());
    if recording.main_process().is_some_and(|process| process.source == Source::Agent) {
        family::merge(&mut findings, &mut suspects);
        family::excuse_bystanders(recording, &mut findings, &mut suspects);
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
    let (totals, fragmentation) = (sites.iter().copied().sum(), memory::fragmentation(process));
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

/// Adds the blind spots that show in the figures themselves.
fn note_gaps(recording: &Recording, summary: &Summary, spots: &mut Vec<BlindSpot>) {
    let process = &recording.processes[summary.process];
    let (name, explained) = (process.name(), spots.iter().any(|spot| spot.severe));
    let has_children =
        || recording.processes.iter().any(|child| child.parent.is_some() && !child.sites.is_empty());
    if process.end.is_none() && !explained {
        let message = format!(
            "The recording stops before {name} ends, so its last losses are not known. It may still be running, or unbury was killed."
        );
        spots.push(BlindSpot::severe("recording_incomplete", message));
    } else if summary.totals.allocated.blocks == 0
        && process.parent.is_none()
        && !explained
        && !has_children()
    {
        let message = match summary.sampling {
            Some(_) => format!(
                "No allocation of {name} was sampled. It allocates so little that it can be watched without --sample."
            ),
            None => format!(
                "No allocation was seen in {name}. Watch it while it does its work, or if it has an allocator of its own, build it with the system's."
            ),
        };
        spots.push(BlindSpot::severe("no_allocations", message));
    }
    let unknown =
        process.timeline.ticks().iter().fold(0u64, |sum, tick| sum.saturating_add(tick.unknown_frees.blocks));
    if !(process.identity.attached || process.role.is_fork)
        && unknown >= NOTABLE_UNKNOWN_FREES.max(summary.totals.freed.blocks / NOTABLE_UNKNOWN_SHARE)
    {
        let message = format!(
            "{name} freed {} that it got through functions that unbury does not hook. Leaks of such blocks are not seen, and blocks that only they hold look lost.",
            units::count(unknown, "block")
        );
        spots.push(BlindSpot::minor("unknown_blocks", message));
    }
}
