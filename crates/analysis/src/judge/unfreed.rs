//! What a trace leaves unfreed. With no scan, a leak too brief to show as growth must be told from
//! what every program keeps until it ends: one-offs, and the blocks of the system's own libraries.

use super::lost::RECURRING_BLOCKS;
use super::notes::Note;
use crate::finding::{Caveat, Evidence, Finding};
use crate::scope::Scope;
use crate::stacks::{Blamer, LeakCount, Trace, is_built};
use recording::{Amount, End, Origin, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// Beyond so many sites, only those are blamed that recur.
const MAX_SITES: usize = 512;

/// The sites of one culprit, and the stack of the first.
struct Group {
    trace: Trace,
    sites: Vec<SiteId>,
}

/// Adds what the trace left to the `findings`. Returns a note if only a scan could clear the rest.
pub fn add(heap: &Scope, findings: &mut Vec<Finding>) -> Option<Note> {
    let sites = keeping_sites(heap, findings);
    let mut counts = Vec::from_iter(heap.totals.iter().map(LeakCount::healthy));
    for site in &sites {
        counts[site.index()].leaked = heap.totals_of(*site).live().blocks;
    }
    let mut blamer = Blamer::new(heap.namer, heap.profile, counts);
    for group in group_by_culprit(&mut blamer, sites) {
        let Some(finding) = finding(heap, group) else {
            continue;
        };
        // It takes the place of a suspect with the same blocks only if it is more than one.
        let is_the_same =
            |other: &Finding| other.is_suspect() && other.shares_a_site_with(&finding);
        if !finding.is_suspect() {
            findings.retain(|other| !is_the_same(other));
        } else if findings.iter().any(is_the_same) {
            continue;
        }
        findings.push(finding);
    }
    let is_open = findings.iter().all(Finding::is_suspect) && findings.iter().any(|one| one.recurs);
    is_open.then_some(Note::UnfreedBlocks(heap.summary.process))
}

fn recurs(live: Amount) -> bool {
    live.blocks >= RECURRING_BLOCKS
}

/// The program's own sites that kept most of their blocks and are in no finding, worst first.
fn keeping_sites(heap: &Scope, findings: &[Finding]) -> Vec<SiteId> {
    let recording = heap.recording();
    let proven = findings.iter().filter(|one| !one.is_suspect());
    let claimed: FxHashSet<SiteId> = proven.flat_map(Finding::site_ids).collect();
    let live = |site: &SiteId| heap.totals_of(*site).live();
    let keeps_most = |site: &SiteId| live(site).blocks >= heap.totals_of(*site).freed.blocks.max(1);
    let may_be_own = |frame| recording.module_of(frame).is_none() || is_built(recording, frame);
    let has_own_frame = |site: &SiteId| {
        recording
            .frames_of(heap.profile.stack(*site))
            .any(may_be_own)
    };

    let mut sites = Vec::from_iter(heap.profile.site_ids());
    sites.retain(|site| keeps_most(site) && !claimed.contains(site) && has_own_frame(site));
    sites.sort_by_key(|site| Reverse((recurs(live(site)), live(site).bytes)));
    let recurring = sites.partition_point(|site| recurs(live(site)));
    sites.truncate(MAX_SITES.max(recurring));
    sites
}

/// The groups come in the order of their first sites.
fn group_by_culprit(blamer: &mut Blamer, sites: Vec<SiteId>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut group_of = FxHashMap::default();
    for site in sites {
        let trace = blamer.trace(site);
        // Stacks that never leave the runtime have nothing in common but the allocator.
        let index = match trace.blame().filter(|place| !place.is_runtime()) {
            Some(blame) => *group_of.entry(blame.culprit()).or_insert(groups.len()),
            None => groups.len(),
        };
        match groups.get_mut(index) {
            Some(group) => group.sites.push(site),
            None => groups.push(Group {
                trace,
                sites: vec![site],
            }),
        }
    }
    groups
}

/// A loop that leaks repeats itself. A table that is built once, such as the environment, does not.
fn has_one_size(live: Amount) -> bool {
    recurs(live) && live.bytes.is_multiple_of(live.blocks)
}

/// The finding or the suspect for a group, unless it is not worth a word.
fn finding(heap: &Scope, group: Group) -> Option<Finding> {
    let has_ended = matches!(heap.process.end, Some(End::Exited(_) | End::Vanished));
    let caller = group.trace.caller_of_runtime()?;
    let live = |site: SiteId| heap.totals_of(site).live();
    let here = heap.sum_of(group.sites.iter().copied());
    let recurs = recurs(here.live());
    if !recurs && !has_ended {
        return None;
    }
    let caveat = if !recurs {
        Some(Caveat::Few)
    } else if caller.origin == Origin::System {
        Some(Caveat::KeptByLibrary)
    } else if !has_ended {
        Some(Caveat::StillRunning)
    } else if !has_one_size(live(group.sites[0])) && !has_one_size(here.live()) {
        Some(Caveat::Table)
    } else {
        None
    };
    Some(Finding {
        recurs,
        caveat,
        sites: group
            .sites
            .iter()
            .map(|site| (*site, live(*site)))
            .collect(),
        ..heap.finding(here.live(), group.trace, Evidence::Unfreed { here })
    })
}
