//! What is particular to mappings, threads and handles, once each has been judged as a heap is.

use crate::growth::Survey;
use crate::place::Namer;
use crate::{Caveat, Evidence, Finding, Kind, Summary, blame, course};
use recording::{Amount, Origin, Process, Profile, Resource, SiteId, Totals};

/// Fewer ended threads than this may be a pool that was shut down, unless they began at several times.
const MANY_THREADS: u64 = 10;
const GENERATIONS: u32 = 3;
/// So many handles from one stack are worth a word at the end, however quickly they came.
const MANY_HANDLES: u64 = 32;
/// A library's pools grow with whatever leaks through it, so a heap leak of one in this many of their
/// bytes explains them.
const POOLS_PER_LEAK: u64 = 8;
/// A collector lets its heap double before it runs, so up to one in this many of a process's bytes may be garbage.
const POOLS_OF_PEAK: u64 = 3;

/// Whose code called the system.
fn maker(finding: &Finding) -> Option<Origin> {
    finding
        .trace
        .places
        .iter()
        .map(|place| place.origin)
        .find(|origin| *origin != Origin::Runtime)
}

fn reserved(own: &Profile, finding: &Finding) -> u64 {
    let reserved = finding
        .sites
        .iter()
        .filter(|(site, _)| own.sites[site.index()].heap == Resource::RESERVED);
    reserved.map(|(_, amount)| *amount).sum::<Amount>().bytes
}

/// Why a loss of threads or mappings is only a suspect, if it is.
fn caveat_of_loss(own: &Profile, loss: &Finding) -> Option<Caveat> {
    let is_sure = match own.resource {
        Some(Resource::Thread) => {
            loss.amount.blocks >= MANY_THREADS || loss.generations() >= GENERATIONS
        }
        // A library may keep a guard, or hide its pointer to a region that it maps once.
        _ => loss.recurs || maker(loss) == Some(Origin::Program) && loss.reserved == 0,
    };
    (!is_sure).then_some(Caveat::Few)
}

/// Why growing mappings may only be the pools of an interpreter or a collector. Those follow a leak on
/// the heap, or take a while to reach their working size.
fn caveat_of_pools(summary: &Summary, growth: &Finding, others: &[Finding]) -> Option<Caveat> {
    let bytes = growth.amount.bytes;
    let explains = |leak: &Finding| {
        leak.caveat.is_none()
            && leak.minor.is_none()
            && leak.recurs
            && leak.amount.bytes >= bytes / POOLS_PER_LEAK
    };
    if growth.resource != Some(Resource::Mapping) || maker(growth) != Some(Origin::System) {
        growth.caveat
    } else if others.iter().any(explains) {
        Some(Caveat::Pools)
    } else {
        let is_small = bytes < summary.peak / POOLS_OF_PEAK;
        growth.caveat.or(is_small.then_some(Caveat::Small))
    }
}

/// Handles that came too quickly to show a trend, and were still open at the end.
fn left_open(
    namer: &Namer,
    index: usize,
    own: &Profile,
    totals: &[Totals],
    known: &[Finding],
) -> Vec<Finding> {
    let is_known = |site: &SiteId| {
        known
            .iter()
            .flat_map(|one| &one.sites)
            .any(|(other, _)| other == site)
    };
    let is_many = |site: &SiteId| totals[site.index()].live().blocks >= MANY_HANDLES;
    let suspect = |site: SiteId| {
        let here = totals[site.index()];
        let trace = blame::without_evidence(namer, own.stack(site));
        Finding {
            sites: vec![(site, here.live())],
            caveat: Some(Caveat::Brief),
            ..Finding::new(index, here.live(), trace, Evidence::Unfreed { here })
        }
    };
    own.site_ids()
        .filter(|site| is_many(site) && !is_known(site))
        .map(suspect)
        .collect()
}

/// Handles were judged by a weight, and have no bytes.
fn count_handles(finding: &mut Finding) {
    finding.per_second = finding
        .bytes_per_second
        .take()
        .map(|rate| rate / Resource::HANDLE_WEIGHT as f64);
    finding
        .curve
        .iter_mut()
        .for_each(|weight| *weight /= Resource::HANDLE_WEIGHT);
    finding
        .sites
        .iter_mut()
        .for_each(|(_, amount)| amount.bytes = 0);
    finding.amount.bytes = 0;
}

/// Adds what was `found` of one resource to the process's other `findings`.
pub fn add(
    namer: &Namer,
    summary: &Summary,
    survey: &Survey,
    totals: &[Totals],
    mut found: Vec<Finding>,
    findings: &mut Vec<Finding>,
) {
    let Survey {
        process,
        owner: own,
        ..
    } = survey;
    let is_handles = own.resource == Some(Resource::Handle);
    let is_loss = |finding: &Finding| matches!(finding.evidence[0], Evidence::Unreachable { .. });
    if own.resource == Some(Resource::Thread) {
        found.retain(|one| !is_loss(one) || one.amount.blocks >= GENERATIONS.into());
    }
    if is_handles && survey.moments.is_none() && process.has_exited() {
        found.extend(left_open(namer, summary.process, own, totals, &found));
    }
    course::add(process, own, found.iter_mut().collect());
    // A mapping need not use memory, but it always uses addresses.
    let addresses = process
        .limit
        .filter(|_| own.resource == Some(Resource::Mapping) && process.limit_is_on_addresses);
    for finding in &mut found {
        finding.resource = own.resource;
        finding.reserved = reserved(own, finding);
        finding.scanned = !is_handles && own.scan.is_some();
        if is_loss(finding) {
            finding.caveat = caveat_of_loss(own, finding);
        } else if finding.kind == Kind::Growing {
            finding.caveat = caveat_of_pools(summary, finding, findings);
        }
        finding.seconds_to_limit = course::seconds_to(addresses, finding);
        if is_handles {
            count_handles(finding);
        }
        if finding.caveat.is_none() {
            absorb(namer, process, finding, findings);
        }
    }
    findings.extend(found);
}

/// Takes in the heap blocks that the very same call leaks, such as a thread's or a `FILE`'s own.
fn absorb(namer: &Namer, process: &Process, finding: &mut Finding, others: &mut Vec<Finding>) {
    let Some(call) = finding
        .trace
        .places
        .iter()
        .find(|place| place.origin != Origin::Runtime)
    else {
        return;
    };
    let has_call = |(site, _): &(SiteId, Amount)| {
        namer
            .recording
            .frames_of(process.heap.stack(*site))
            .any(|frame| frame == call.frame)
    };
    let theirs = others.extract_if(.., |other| other.heap_sites().iter().any(has_call));
    let amount: Amount = theirs.map(|other| other.amount).sum();
    if !amount.is_zero() {
        finding.evidence.push(Evidence::HoldsHeap(amount));
    }
}
