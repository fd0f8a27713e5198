//! What is particular to mappings, threads and handles, once each has been judged as a heap is.

use super::details;
use crate::finding::{Caveat, Evidence, Finding, Kind};
use crate::scope::Scope;
use crate::stacks::Place;
use recording::{Amount, Origin, Profile, Resource, SiteId};

/// Fewer ended threads than this are not even a suspect.
const FEW_THREADS: u64 = 3;
/// Fewer than this may be a pool that was shut down, unless they began in so many different ticks.
const MANY_THREADS: u64 = 10;
const GENERATIONS: u32 = 3;
/// So many handles from one stack are worth a word at the end, however quickly they came.
const MANY_HANDLES: u64 = 32;
/// A library's pools grow with whatever leaks through it, so a heap leak of one in this many of
/// their bytes explains them.
const POOLS_PER_LEAK: u64 = 8;
/// A collector lets its heap double before it runs, so up to one in this many of a process's bytes
/// may be garbage.
const POOLS_OF_PEAK: u64 = 3;

/// Adds what was `found` of one resource to the process's other `findings`.
pub fn add(
    scope: &Scope,
    mut found: Vec<Finding>,
    is_whole_run: bool,
    findings: &mut Vec<Finding>,
) {
    let resource = scope.profile.resource;
    let is_handles = resource == Some(Resource::Handle);
    if resource == Some(Resource::Thread) {
        found.retain(|one| !is_from_a_scan(one) || one.amount.blocks >= FEW_THREADS);
    }
    if is_handles && is_whole_run && scope.process.has_exited() {
        found.extend(left_open(scope, &found));
    }
    details::add_curves(scope.profile, found.iter_mut().collect());
    // A mapping need not use memory, but it always uses addresses.
    let is_limited = resource == Some(Resource::Mapping) && scope.process.limit_is_on_addresses;
    let limit = scope.process.limit.filter(|_| is_limited);
    for finding in &mut found {
        finding.reserved = reserved_bytes(scope.profile, finding);
        finding.scanned = !is_handles && scope.profile.scan.is_some();
        if is_from_a_scan(finding) {
            finding.caveat = (!is_a_sure_loss(finding)).then_some(Caveat::Few);
        } else if may_be_pools(finding) {
            finding.caveat = caveat_of_pools(scope, finding, findings);
        }
        finding.seconds_to_limit = finding.seconds_to(limit);
        if is_handles {
            count_handles(finding);
        }
        if !finding.is_suspect() {
            absorb_heap_blocks(scope, finding, findings);
        }
    }
    findings.extend(found);
}

fn is_from_a_scan(finding: &Finding) -> bool {
    matches!(finding.evidence[0], Evidence::Unreachable { .. })
}

fn reserved_bytes(profile: &Profile, finding: &Finding) -> u64 {
    let is_reserved = |site: SiteId| profile.sites[site.index()].heap == Resource::RESERVED;
    let reserved = finding.sites.iter().filter(|(site, _)| is_reserved(*site));
    reserved.map(|(_, amount)| *amount).sum::<Amount>().bytes
}

/// Whether a loss of threads or mappings is more than a suspect.
fn is_a_sure_loss(loss: &Finding) -> bool {
    if loss.resource == Some(Resource::Thread) {
        return loss.amount.blocks >= MANY_THREADS || loss.generations() >= GENERATIONS;
    }
    // A library may keep a guard, or hide its pointer to a region that it maps once.
    let is_own = loss.trace.caller_of_runtime().is_some_and(Place::is_own);
    loss.recurs || is_own && loss.reserved == 0
}

/// Whether growing mappings are a library's, as the pools of an interpreter or a collector are.
fn may_be_pools(finding: &Finding) -> bool {
    let caller = finding.trace.caller_of_runtime();
    finding.kind == Kind::Growing
        && finding.resource == Some(Resource::Mapping)
        && caller.is_some_and(|place| place.origin == Origin::System)
}

/// Such pools follow a leak among the `others`, or take a while to reach their working size.
fn caveat_of_pools(scope: &Scope, pools: &Finding, others: &[Finding]) -> Option<Caveat> {
    let bytes = pools.amount.bytes;
    let explains_them = |leak: &Finding| {
        let is_serious = !leak.is_suspect() && leak.minor.is_none() && leak.recurs;
        is_serious && leak.amount.bytes >= bytes / POOLS_PER_LEAK
    };
    if others.iter().any(explains_them) {
        return Some(Caveat::Pools);
    }
    let is_small = bytes < scope.summary.peak / POOLS_OF_PEAK;
    pools.caveat.or(is_small.then_some(Caveat::Small))
}

/// Handles that came too quickly to show a trend, and were still open at the end.
fn left_open(scope: &Scope, known: &[Finding]) -> Vec<Finding> {
    let mut suspects = Vec::new();
    for site in scope.profile.site_ids() {
        let here = scope.totals_of(site);
        let open = here.live();
        if open.blocks < MANY_HANDLES || known.iter().any(|one| one.has_site(site)) {
            continue;
        }
        suspects.push(Finding {
            sites: vec![(site, open)],
            caveat: Some(Caveat::Brief),
            ..scope.finding(open, scope.plain_trace(site), Evidence::Unfreed { here })
        });
    }
    suspects
}

/// Handles were judged by a weight, and have no bytes.
fn count_handles(finding: &mut Finding) {
    let weight_per_second = finding.bytes_per_second.take();
    finding.per_second = weight_per_second.map(|rate| rate / Resource::HANDLE_WEIGHT as f64);
    for weight in &mut finding.curve {
        *weight /= Resource::HANDLE_WEIGHT;
    }
    for (_, amount) in &mut finding.sites {
        amount.bytes = 0;
    }
    finding.amount.bytes = 0;
}

/// Takes in the heap blocks that the very same call leaks, such as a thread's or a `FILE`'s own.
fn absorb_heap_blocks(scope: &Scope, finding: &mut Finding, others: &mut Vec<Finding>) {
    let Some(call) = finding.trace.caller_of_runtime() else {
        return;
    };
    let has_the_call = |(site, _): &(SiteId, Amount)| {
        let mut frames = scope.recording().frames_of(scope.process.heap.stack(*site));
        frames.any(|frame| frame == call.frame)
    };
    let absorbed = others.extract_if(.., |other| other.heap_sites().iter().any(has_the_call));
    let amount: Amount = absorbed.map(|other| other.amount).sum();
    if !amount.is_zero() {
        finding.evidence.push(Evidence::HoldsHeap(amount));
    }
}
