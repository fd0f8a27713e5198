//! The figures of a whole process, which a report shows beside any finding.
//!
//! They are also what the judges weigh a finding against. `memory` says where the private bytes
//! went, and `sampling` what the estimates of a sampled run are worth.

pub mod memory;
pub mod sampling;

pub use memory::{Fragmentation, Unexamined};
pub use sampling::Sampling;

use crate::counters::{self, Reading};
use crate::model::PARAMETERS;
use crate::series::Workload;
use crate::stacks::{Namer, Trace};
use recording::{Amount, Process, SiteId, Source, Totals};
use std::cmp::Reverse;

/// How many of the largest holders are listed.
const LARGEST: usize = 20;
/// How many of them are shown with their stacks. Logs have little else to show.
const OUTSTANDING: usize = 3;
const OUTSTANDING_IN_LOGS: usize = 10;
/// So little is a trifle in any process, and so much in none.
const ALWAYS_A_TRIFLE: u64 = 256 << 10;
const NEVER_A_TRIFLE: u64 = 16 << 20;
/// A warm-up may come to this many trifles, since all of a server's pools fill at once.
const WARM_UP_TRIFLES: u64 = 2;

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

/// How many of a process's largest sites are shown with their stacks.
fn outstanding_count(process: &Process) -> usize {
    if process.heap.scan.is_some() {
        return 0;
    }
    match process.source {
        Source::Snapshots => OUTSTANDING_IN_LOGS,
        // It has only the sites that changed, which need not be the largest.
        Source::Comparison { .. } => 0,
        Source::Agent | Source::Counters | Source::Trace => OUTSTANDING,
    }
}

impl Summary {
    /// The summary of the process that has this `index` and this `workload`.
    pub(crate) fn new(namer: &Namer, index: usize, workload: &Workload) -> Self {
        let process = workload.process;
        let sites = process.heap.totals();
        let totals = sites.iter().copied().sum();
        let live = |site: &SiteId| sites[site.index()].live();
        let mut largest =
            Vec::from_iter(process.heap.site_ids().filter(|site| live(site).blocks > 0));
        largest.sort_by_key(|site| Reverse(live(site).bytes));
        largest.truncate(LARGEST);
        let trace = |site: &SiteId| Trace::without_evidence(namer, process.heap.stack(*site));
        let shown = largest.iter().take(outstanding_count(process));
        let outstanding = shown.map(|site| (live(site), trace(site))).collect();
        Summary {
            process: index,
            totals,
            sites,
            largest,
            outstanding,
            counters: counters::read(process),
            fragmentation: Fragmentation::of(workload, totals),
            peak: memory::peak(process, totals),
            unexamined: Unexamined::of(process),
            sampling: Sampling::of(process),
        }
    }

    /// Whether so many bytes hardly count beside the rest of the process.
    pub(crate) fn is_trifle(&self, bytes: u64) -> bool {
        bytes <= ALWAYS_A_TRIFLE.max(self.trifle_of_peak())
    }

    /// Whether so many bytes may be no more than the process's warm-up.
    pub(crate) fn may_be_warm_up(&self, bytes: u64) -> bool {
        bytes <= ALWAYS_A_TRIFLE.max(WARM_UP_TRIFLES * self.trifle_of_peak())
    }

    fn trifle_of_peak(&self) -> u64 {
        NEVER_A_TRIFLE.min((PARAMETERS.trifle_share * self.peak as f64) as u64)
    }
}
