//! What an analysis returns.

use crate::{
    Caveat, Evidence, Fragmentation, Heap, Interval, Minor, Note, Place, Reading, Sampling, Step,
    Unexamined, gate, lifetimes,
};
use recording::{Amount, Counter, FrameId, Profile, Recording, Resource, SiteId, Stack, Totals};
use std::collections::BTreeSet;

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
    /// How far off the rate may be, if it rose often enough to tell.
    pub rate_interval: Option<Interval>,
    /// The same for handles, which have no bytes.
    pub per_second: Option<f64>,
    /// How long until the process reaches its limit at that rate.
    pub seconds_to_limit: Option<f64>,
    /// Its live bytes at even steps of time, for a sparkline. Empty if that would show nothing.
    pub curve: Vec<u64>,
    /// The steps from a root to the blocks, or for lost blocks, the loop that they are in.
    pub held_by: Vec<Step>,
    /// The names of the threads that allocated the blocks.
    pub threads: Vec<String>,
    /// The heap that has most of the blocks.
    pub heap: Option<Heap>,
    /// What was seen. There is at least one piece.
    pub evidence: Vec<Evidence>,
    /// Why it is only a suspect, if it is.
    pub caveat: Option<Caveat>,
    /// Why it is not worth the user's time, if it is not.
    pub minor: Option<Minor>,
    /// The stack that leaks most.
    pub trace: Trace,
    /// The sites whose blocks it counts, largest first.
    pub sites: Vec<(SiteId, Amount)>,
}

impl Finding {
    /// The profile whose sites these are.
    pub fn owner<'a>(&self, recording: &'a Recording) -> &'a Profile {
        let process = &recording.processes[self.process];
        process.profile(self.resource).unwrap_or(&process.heap)
    }

    /// Its sites, if they are the heap's.
    pub fn heap_sites(&self) -> &[(SiteId, Amount)] {
        if self.resource.is_none() {
            &self.sites
        } else {
            &[]
        }
    }

    /// Its part in each process that has it.
    pub fn by_process(&self) -> &[Finding] {
        if self.members.is_empty() {
            std::slice::from_ref(self)
        } else {
            &self.members
        }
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
        let has_bytes =
            self.counter.is_none_or(Counter::is_size) && self.resource != Some(Resource::Handle);
        has_bytes.then_some(self.amount.bytes)
    }

    /// What it costs, to rank it by.
    pub(crate) fn weight(&self) -> u64 {
        match self.resource {
            Some(Resource::Handle) => self.amount.blocks.saturating_mul(Resource::HANDLE_WEIGHT),
            _ => self.amount.bytes,
        }
    }

    /// In how many ticks its lost blocks were born, if a scan is its main evidence.
    pub(crate) fn generations(&self) -> u32 {
        if let Evidence::Unreachable { generations, .. } = self.evidence[0] {
            generations
        } else {
            0
        }
    }

    /// Notes that a scan found its growing blocks lost.
    pub(crate) fn prove_lost(&mut self, evidence: Evidence) {
        self.kind = Kind::Lost;
        self.scanned = true;
        self.evidence.push(evidence);
    }

    pub(crate) fn shares_a_site_with(&self, other: &Finding) -> bool {
        let has = |site: &SiteId| other.sites.iter().any(|(theirs, _)| theirs == site);
        self.resource == other.resource && self.sites.iter().any(|(site, _)| has(site))
    }

    /// Growth that no scan saw, with nothing more known yet.
    pub(crate) fn new(process: usize, amount: Amount, trace: Trace, evidence: Evidence) -> Self {
        Finding {
            id: String::new(),
            process,
            members: Vec::new(),
            resource: None,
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
            evidence: vec![evidence],
            caveat: None,
            minor: None,
            rate_interval: None,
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
    /// The free space that its allocator keeps, if that is most of its memory.
    pub fragmentation: Option<Fragmentation>,
    /// The most memory that it is known to have had.
    pub peak: u64,
    /// The memory in which no single block was seen.
    pub unexamined: Unexamined,
    /// How it was sampled, if it was.
    pub sampling: Option<Sampling>,
}

/// What a recording shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Analysis {
    /// The answer.
    pub verdict: Verdict,
    /// Worst first, and the minor ones last.
    pub findings: Vec<Finding>,
    /// Findings with too little evidence to fail a gate.
    pub suspects: Vec<Finding>,
    /// What could not be seen, severe ones first.
    pub blind_spots: Vec<Note>,
    /// What a [`gate::Gate`] took out of the findings.
    pub gate: gate::Outcome,
    /// The processes.
    pub summaries: Vec<Summary>,
    /// The frames whose names were asked for.
    pub consulted: BTreeSet<FrameId>,
    /// The lifetimes in a range of time, if one was chosen. The verdict is on the whole recording.
    pub range: Option<lifetimes::Slice>,
}

impl Analysis {
    /// The findings that are worth the user's time, and the minor ones.
    pub fn serious_and_minor(&self) -> (&[Finding], &[Finding]) {
        self.findings.split_at(
            self.findings
                .partition_point(|finding| finding.minor.is_none()),
        )
    }

    /// Whether a suspect is material growth that is still undecided, and costs far more than any finding.
    pub fn is_pressing(&self, suspect: &Finding) -> bool {
        // Among many processes some always drift, so the largest is the measure.
        let summary = self.summaries.iter().max_by_key(|summary| summary.peak);
        let is_trifle =
            summary.is_none_or(|summary| crate::minor::is_trifle(suspect.weight(), summary));
        let worst = self
            .serious_and_minor()
            .0
            .iter()
            .map(Finding::weight)
            .max()
            .unwrap_or(0);
        suspect.caveat.is_some_and(Caveat::is_open)
            && suspect.bytes().is_some()
            && suspect.reserved == 0
            && !is_trifle
            && suspect.weight() as f64 >= crate::model::PARAMETERS.stands_out * worst as f64
    }

    /// The largest suspect that [is pressing](Self::is_pressing). It comes first in a report.
    pub fn undecided(&self) -> Option<&Finding> {
        self.suspects
            .iter()
            .find(|suspect| self.is_pressing(suspect))
    }

    /// What the processes hold that are still there.
    pub fn live(&self, recording: &Recording) -> Amount {
        let running = self
            .summaries
            .iter()
            .filter(|summary| !recording.processes[summary.process].has_ended());
        running.map(|summary| summary.totals.live()).sum()
    }
}
