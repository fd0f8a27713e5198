//! The findings and the suspects of one process, from all its evidence.
//!
//! A run, an attach, snapshots, logs and a trace all come through here, so that they cannot
//! disagree about the same evidence. Each profile is judged in the same way:
//!
//! 1. `lost` makes findings of what a scan proved, and `growth` of what piles up.
//! 2. `sampling` allows for estimates, and `overlap` keeps one of a loss and its own growth.
//!
//! Then comes what is particular to some profiles, and what concerns the whole process:
//!
//! 3. `unfreed` is for a trace, which has no scan, and `resources` for mappings, threads and
//!    handles.
//! 4. `hidden_growth` explains private bytes that rise while no size does.
//! 5. `minor` marks what is in `installed` code and not worth the user's time.
//! 6. `details` adds threads, heaps and curves, and `notes` what could not be seen.
//!
//! A process that is known by its [`counters`] alone is judged by those.

pub mod counters;
mod details;
mod hidden_growth;
mod installed;
mod lost;
mod minor;
mod notes;
mod overlap;
mod resources;
mod sampling;
mod unfreed;

pub use notes::Note;

use crate::finding::{Caveat, Finding};
use crate::growth::{self, Growth};
use crate::scope::Scope;
use crate::series::Workload;
use crate::summary::memory;
use hidden_growth::HiddenGrowth;
use recording::{Process, Profile, Recording, Source};

/// Whether a process has growth that is, or may soon be, a finding, or that only a scan can
/// explain. It needs no symbols.
pub fn shows_growth(process: &Process) -> bool {
    let workload = Workload::new(process);
    Growth::new(None, &workload, &process.heap, &[]).shows_growth()
        || memory::is_unexplained(process)
        || HiddenGrowth::of(process, &crate::counters::read(process)).is_some()
}

/// Judges the process that has this `heap` since the first of the `earlier` snapshots, or since its
/// start.
pub fn process(
    heap: &Scope,
    workload: &Workload,
    earlier: &[&Recording],
    notes: &mut Vec<Note>,
) -> Vec<Finding> {
    let process = heap.process;
    let mut findings = profile(heap, workload, earlier, notes);
    if process.source == Source::Trace {
        notes.extend(unfreed::add(heap, &mut findings));
    }
    for resource in process.resources.keys() {
        let scope = heap.of_resource(*resource);
        let found = profile(&scope, workload, earlier, notes);
        let is_whole_run = earlier.is_empty();
        resources::add(&scope, found, is_whole_run, &mut findings);
    }
    notes.extend(hidden_growth::explain(heap, &mut findings));
    // Most programs have some small cache that is slowing down.
    findings
        .retain(|one| one.caveat != Some(Caveat::Slowing) || !heap.summary.is_trifle(one.weight()));
    minor::mark_growth(heap, &mut findings);
    details::add_to_heap_findings(heap, &mut findings);
    for suspect in findings.iter_mut().filter(|one| one.is_suspect()) {
        suspect.minor = None;
    }
    if process.source == Source::Agent {
        notes::add(heap, notes);
    }
    findings
}

/// What a heap or a resource loses, and what piles up in it.
fn profile(
    scope: &Scope,
    workload: &Workload,
    snapshots: &[&Recording],
    notes: &mut Vec<Note>,
) -> Vec<Finding> {
    // A snapshot may be older than the process, or than its first use of the resource.
    let empty = Profile::default();
    let earlier = Vec::from_iter(
        snapshots
            .iter()
            .map(|snapshot| same_profile(scope, snapshot).unwrap_or(&empty)),
    );
    let mut growth = Growth::new(Some(scope.recording()), workload, scope.profile, &earlier);

    let new = lost::since(scope.profile, earlier.first().copied(), &growth);
    if scope.profile.is_heap() {
        notes::add_older_losses(new.older, notes);
    }
    let mut losses = lost::findings(scope, &new.losses);
    let fits = lost::add_rates(&growth, &mut losses);
    minor::mark_losses(scope, &mut growth, &mut losses, &fits);

    let is_sampled = growth.is_sampled();
    if !is_sampled && earlier.is_empty() {
        let growing = growth::findings(scope, &growth, Some(&mut losses));
        losses.extend(growing);
        return losses;
    }
    // A scan of samples finds only a part of a loss, and a snapshot's scan may be older than the
    // snapshot. So growth measures a leak better, and the scan adds that it is one.
    let mut growing = growth::findings(scope, &growth, None);
    if is_sampled {
        sampling::weigh_growth(scope.process, &mut growing);
        sampling::weigh_losses(scope.process, &mut losses);
    }
    let mut findings = overlap::merge(growing, losses, is_sampled);
    if is_sampled {
        sampling::add_margins(scope.process, &mut findings);
    }
    findings
}

/// The profile in an earlier `snapshot` of the same run.
fn same_profile<'a>(scope: &Scope, snapshot: &'a Recording) -> Option<&'a Profile> {
    let process = snapshot.processes.get(scope.summary.process)?;
    process.profile(scope.profile.resource)
}
