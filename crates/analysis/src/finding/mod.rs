//! A finding, which is what every judge makes and every report shows.
//!
//! `evidence` says why it is a finding, a suspect or minor. `merge` makes one of those that several
//! processes have, and [`parts`] splits one by its stacks.

mod evidence;
mod merge;
pub mod parts;
mod sites;

pub use evidence::{Caveat, Evidence, Interval, Minor};
pub use merge::{merge_processes, retain_each};
pub use sites::{largest_first, lost_by_site, total};

use crate::holders::Step;
use crate::stacks::{Place, Trace};
use recording::{Amount, Counter, Limit, Profile, Recording, Resource, SiteId, Stack};
use std::cmp::Reverse;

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
    /// If several processes have this leak, each one's own finding. The amount and the rate are
    /// their sum.
    pub members: Vec<Finding>,
    /// What leaks, if not heap blocks. The sites are then that resource's.
    pub resource: Option<Resource>,
    /// What is wrong.
    pub kind: Kind,
    /// The counter that shows it, if no heap data does. Handles and threads count as blocks.
    pub counter: Option<Counter>,
    /// The blocks, with what they alone hold.
    pub amount: Amount,
    /// If those bytes are estimated from samples, the most by which 95 of 100 estimates are off.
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

/// One of a process's heaps.
#[derive(Clone, Debug, PartialEq)]
pub struct Heap {
    /// Its name in the recording.
    pub name: String,
    /// Whether it is where `malloc` and `new` go, and so not worth a mention.
    pub is_usual: bool,
    /// The frame that created it.
    pub creator: Option<Place>,
    /// The global variable that holds its handle, for a heap that is older than the tracking.
    pub variable: Option<String>,
}

impl Finding {
    /// The profile whose sites these are.
    pub fn profile<'a>(&self, recording: &'a Recording) -> &'a Profile {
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

    /// Whether it is only a suspect.
    pub(crate) fn is_suspect(&self) -> bool {
        self.caveat.is_some()
    }

    pub(crate) fn site_ids(&self) -> impl Iterator<Item = SiteId> {
        self.sites.iter().map(|(site, _)| *site)
    }

    pub(crate) fn has_site(&self, site: SiteId) -> bool {
        self.site_ids().any(|own| own == site)
    }

    pub(crate) fn shares_a_site_with(&self, other: &Finding) -> bool {
        self.resource == other.resource && self.site_ids().any(|site| other.has_site(site))
    }

    /// The stack of one of its sites.
    pub(crate) fn stack(&self, recording: &Recording, site: SiteId) -> Stack {
        self.profile(recording).stack(site)
    }

    /// How long until the limit, if the growth may go on at its rate.
    pub(crate) fn seconds_to(&self, limit: Option<Limit>) -> Option<f64> {
        let may_go_on = matches!(
            self.caveat,
            None | Some(Caveat::Brief | Caveat::Uneven | Caveat::Small | Caveat::FewSamples)
        );
        let rate = self
            .bytes_per_second
            .filter(|rate| *rate > 0.0 && may_go_on)?;
        Some(limit?.available as f64 / rate)
    }
}

/// Puts the costliest first. What recurs will in time cost more than any one-off.
pub fn rank(findings: &mut [Finding]) {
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
