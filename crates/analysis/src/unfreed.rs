//! What a trace leaves unfreed. With no scan, a leak too brief to show as growth must be told from
//! what every program keeps until it ends: one-offs, and the blocks of the system's own libraries.

use crate::blame::{Blamer, Health};
use crate::lost::group_by_culprit;
use crate::place::Namer;
use crate::units::number;
use crate::{Finding, Summary};
use recording::{Amount, BlindSpot, End, Origin, Process, SiteId, Source, Totals};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// A leak recurs if it left this many blocks.
const RECURRING: u64 = 3;
/// Beyond so many sites, only those are blamed that recur.
const MAX_SITES: usize = 512;

pub fn add(namer: &Namer, summary: &Summary, findings: &mut Vec<Finding>, suspects: &mut Vec<Finding>) {
    let (recording, process) = (namer.recording, &namer.recording.processes[summary.process]);
    let totals = |site: SiteId| summary.sites[site.index()];
    let has_ended = matches!(process.end, Some(End::Exited(_) | End::Vanished));
    let claimed = findings.iter().flat_map(|finding| &finding.sites);
    let claimed: FxHashSet<SiteId> = claimed.map(|(site, _)| *site).collect();
    let is_own = |frame| recording.module_of(frame).is_none_or(|module| module.origin == Origin::Program);
    let mut kept: Vec<_> = (process.site_ids())
        .filter(|site| {
            totals(*site).live().blocks >= totals(*site).freed.blocks.max(1) && !claimed.contains(site)
        })
        .filter(|site| recording.frames_of(process.stack(*site)).any(is_own))
        .collect();
    kept.sort_by_key(|site| Reverse((totals(*site).live().blocks >= RECURRING, totals(*site).live().bytes)));
    kept.truncate(MAX_SITES.max(kept.partition_point(|site| totals(*site).live().blocks >= RECURRING)));
    let mut health: Vec<_> =
        summary.sites.iter().map(|site| Health { allocated: site.allocated.blocks, leaked: 0 }).collect();
    kept.iter().for_each(|site| health[site.index()].leaked = totals(*site).live().blocks);

    let mut doubtful = Vec::new();
    for (trace, sites) in group_by_culprit(&mut Blamer::new(namer, process, health), kept) {
        let (lead, here): (_, Totals) =
            (totals(sites[0]).live(), sites.iter().map(|site| totals(*site)).sum());
        let asker =
            trace.places.iter().find(|place| place.origin != Origin::Runtime).map(|place| place.origin);
        let recurs = here.live().blocks >= RECURRING;
        let is_even =
            |amount: Amount| amount.blocks >= RECURRING && amount.bytes.is_multiple_of(amount.blocks);
        let doubt = match asker {
            None => continue,
            _ if !recurs && !has_ended => continue,
            _ if !recurs => Some("A program may keep so few for life."),
            Some(Origin::System) => Some("A system library allocated them, and may keep them for life."),
            _ if !has_ended => {
                Some("The program was still running, and may free them later. Trace it for longer.")
            }
            // A loop that leaks repeats itself. A table that is built once, such as the environment, does not.
            _ if !is_even(lead) && !is_even(here.live()) => {
                Some("They differ in size, as the parts of a table do that is kept for life.")
            }
            _ => None,
        };
        let why = format!(
            "{} of the {} allocated here {} not freed {}. {}",
            number(here.live().blocks),
            number(here.allocated.blocks),
            if here.live().blocks == 1 { "was" } else { "were" },
            if has_ended { "before the program's exit" } else { "within the trace" },
            doubt.unwrap_or("A heap's destruction at exit does not count as a free.")
        );
        let is_listed = |suspect: &Finding| suspect.sites.iter().any(|(site, _)| sites.contains(site));
        let list = match doubt {
            Some(_) if suspects.iter().any(is_listed) => continue,
            Some(_) => &mut doubtful,
            None => {
                suspects.retain(|suspect| !is_listed(suspect));
                &mut *findings
            }
        };
        list.push(Finding {
            recurs,
            sites: sites.iter().map(|site| (*site, totals(*site).live())).collect(),
            ..Finding::unscanned(summary.process, here.live(), trace, why)
        });
    }
    suspects.extend(doubtful);
}

/// Only a scan could clear a trace's recurring suspects.
pub fn doubt(process: &Process, findings: &[Finding], suspects: &[Finding]) -> Option<BlindSpot> {
    let is_open =
        process.source == Source::Trace && findings.is_empty() && suspects.iter().any(|one| one.recurs);
    is_open.then(|| {
        let message = format!(
            "{} kept blocks that may or may not be lost, and a trace cannot tell. `unbury run` can.",
            process.name()
        );
        BlindSpot::severe("unfreed_blocks", message)
    })
}
