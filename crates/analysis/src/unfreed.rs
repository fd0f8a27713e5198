//! What a trace leaves unfreed. With no scan, a leak too brief to show as growth must be told from
//! what every program keeps until it ends: one-offs, and the blocks of the system's own libraries.

use crate::blame::{Blamer, Health};
use crate::lost::group_by_culprit;
use crate::place::Namer;
use crate::{Caveat, Evidence, Finding, Note, Summary};
use recording::{Amount, End, Origin, SiteId, Totals};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// A leak recurs if it left this many blocks.
const RECURRING: u64 = 3;
/// Beyond so many sites, only those are blamed that recur.
const MAX_SITES: usize = 512;

/// Adds what the trace left to the `findings`. Returns a note if only a scan could clear the rest.
pub fn add(namer: &Namer, summary: &Summary, findings: &mut Vec<Finding>) -> Option<Note> {
    let (recording, process) = (namer.recording, &namer.recording.processes[summary.process]);
    let totals = |site: SiteId| summary.sites[site.index()];
    let has_ended = matches!(process.end, Some(End::Exited(_) | End::Vanished));
    let claimed = findings
        .iter()
        .filter(|one| one.caveat.is_none())
        .flat_map(|finding| &finding.sites);
    let claimed: FxHashSet<SiteId> = claimed.map(|(site, _)| *site).collect();
    let is_own = |frame| {
        recording
            .module_of(frame)
            .is_none_or(|module| module.origin == Origin::Program)
    };
    let mut kept: Vec<_> = (process.heap.site_ids())
        .filter(|site| {
            totals(*site).live().blocks >= totals(*site).freed.blocks.max(1)
                && !claimed.contains(site)
        })
        .filter(|site| recording.frames_of(process.heap.stack(*site)).any(is_own))
        .collect();
    kept.sort_by_key(|site| {
        Reverse((
            totals(*site).live().blocks >= RECURRING,
            totals(*site).live().bytes,
        ))
    });
    kept.truncate(
        MAX_SITES.max(kept.partition_point(|site| totals(*site).live().blocks >= RECURRING)),
    );
    let mut health: Vec<_> = summary
        .sites
        .iter()
        .map(|site| Health {
            allocated: site.allocated.blocks,
            leaked: 0,
        })
        .collect();
    kept.iter()
        .for_each(|site| health[site.index()].leaked = totals(*site).live().blocks);

    for (trace, sites) in group_by_culprit(&mut Blamer::new(namer, &process.heap, health), kept) {
        let (lead, here): (_, Totals) = (
            totals(sites[0]).live(),
            sites.iter().map(|site| totals(*site)).sum(),
        );
        let asker = trace
            .places
            .iter()
            .find(|place| place.origin != Origin::Runtime)
            .map(|place| place.origin);
        let recurs = here.live().blocks >= RECURRING;
        let is_even = |amount: Amount| {
            amount.blocks >= RECURRING && amount.bytes.is_multiple_of(amount.blocks)
        };
        let caveat = match asker {
            None => continue,
            _ if !recurs && !has_ended => continue,
            _ if !recurs => Some(Caveat::Few),
            Some(Origin::System) => Some(Caveat::KeptByLibrary),
            _ if !has_ended => Some(Caveat::StillRunning),
            // A loop that leaks repeats itself. A table that is built once, such as the environment, does not.
            _ if !is_even(lead) && !is_even(here.live()) => Some(Caveat::Table),
            _ => None,
        };
        let finding = Finding {
            recurs,
            caveat,
            sites: sites
                .iter()
                .map(|site| (*site, totals(*site).live()))
                .collect(),
            ..Finding::new(
                summary.process,
                here.live(),
                trace,
                Evidence::Unfreed { here },
            )
        };
        let is_listed =
            |other: &Finding| other.caveat.is_some() && other.shares_a_site_with(&finding);
        if caveat.is_none() {
            findings.retain(|other| !is_listed(other));
        } else if findings.iter().any(is_listed) {
            continue;
        }
        findings.push(finding);
    }
    let is_open =
        findings.iter().all(|one| one.caveat.is_some()) && findings.iter().any(|one| one.recurs);
    is_open.then_some(Note::UnfreedBlocks(summary.process))
}
