//! Findings for the blocks that pile up.
//!
//! A [`Survey`] needs no symbols. It puts each site's bytes (`series`) on a `clock` and gives them to
//! the model, with what snapshots or logs add (`comparison`). Then `cause` merges the sites that leak
//! for one reason, by their `kinship`. A cause is no leak if it only takes the place of other blocks
//! (`replacement`), or if building it is the program's job (`phases`).

mod cause;
mod clock;
mod comparison;
mod kinship;
mod phases;
mod replacement;
mod series;
mod survey;
#[cfg(test)]
mod tests;

pub use clock::{Clock, seconds};
pub use survey::Survey;

use crate::blame::{Blamer, Health};
use crate::holders::Holders;
use crate::model::{Fit, Outcome, PARAMETERS};
use crate::place::{Namer, Place};
use crate::{Caveat, Evidence, Finding, Kind, Trace};
use cause::{Cause, Member};
use kinship::{TABLE_ENTRY, keep_step};
use phases::Job;
use recording::{Amount, SiteId, Totals};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use survey::Candidate;

/// The most candidates that are blamed. Smaller ones can still join a finding, or else make one together.
const MAX_MEMBERS: usize = 256;
/// Growth may be a side effect of a loss that is this many times as large.
const SIDE_EFFECT: u64 = 8;

/// Whether undecided growth is worth the reader's attention.
fn is_worth_listing(caveat: Caveat, amount: Amount, fit: &Fit) -> bool {
    let stands_out = amount.bytes as f64 >= PARAMETERS.stands_out * fit.material;
    match caveat {
        Caveat::Slowing => stands_out && fit.has_lasted(),
        Caveat::Uneven => amount.bytes as f64 >= fit.ample(),
        Caveat::Brief | Caveat::Job => stands_out && fit.is_promising(),
        _ => stands_out,
    }
}

/// How many blocks each site allocated, and how many of them the `candidates` say leak.
fn health(survey: &Survey, totals: &[Totals], candidates: &[&Candidate]) -> Vec<Health> {
    // A list of live blocks shows neither frees nor allocations, and every stack in it moves a little.
    let logs = survey
        .moments
        .as_ref()
        .filter(|_| survey.process.source.is_census());
    let allocated = |site: &Totals| {
        if logs.is_some() {
            site.live().blocks.max(1)
        } else {
            site.allocated.blocks
        }
    };
    let mut health: Vec<_> = totals
        .iter()
        .map(|site| Health {
            allocated: allocated(site),
            leaked: 0,
        })
        .collect();
    let largest = candidates
        .iter()
        .map(|candidate| candidate.amount.bytes)
        .max()
        .unwrap_or(0);
    for &(site, amount) in candidates.iter().flat_map(|candidate| &candidate.sites) {
        match logs {
            None => health[site.index()].leaked = amount.blocks.max(1),
            Some(logs) if logs.is_notable(site, largest) => {
                let blocks = logs.new_blocks(site).max(1);
                health[site.index()] = Health {
                    allocated: blocks,
                    leaked: blocks,
                };
            }
            Some(_) => {}
        }
    }
    health
}

/// The findings and the suspects of one survey, besides the `lost` ones. If there are none of those to
/// go by, lost blocks are measured by their growth too.
pub fn findings(
    namer: &Namer,
    index: usize,
    totals: &[Totals],
    survey: &Survey,
    mut lost: Option<&mut [Finding]>,
) -> Vec<Finding> {
    let has_losses = lost.is_some();
    let is_open = |site: SiteId| !has_losses || !survey.is_lost(site);
    let candidates = survey
        .candidates
        .iter()
        .filter(|one| one.outcome != Outcome::Bounded && is_open(one.site));
    let mut candidates: Vec<_> = candidates.collect();
    if candidates.is_empty() {
        return Vec::new();
    }
    candidates.sort_by_key(|one| Reverse((one.outcome == Outcome::Leak, one.amount.bytes)));
    let mut rest = candidates.split_off(MAX_MEMBERS.min(candidates.len()));

    let mut health = health(survey, totals, &candidates);
    let followers: Vec<_> = survey
        .followers()
        .filter(|(site, _)| health[site.index()].leaked == 0 && is_open(*site))
        .collect();
    // These may leak or not, so they are no evidence that a function has healthy callers.
    followers
        .iter()
        .for_each(|(site, _)| health[site.index()] = Health::default());
    let mut shrinking = replacement::shrinking(survey);
    let others = followers
        .iter()
        .map(|(site, _)| *site)
        .chain(shrinking.iter().copied());
    let holders = Holders::new(
        survey.owner,
        candidates.iter().map(|one| one.site).chain(others),
    );
    let mut blamer = Blamer::new(namer, survey.owner, health);
    let member = |candidate| Member {
        candidate,
        trace: blamer.trace(candidate.site),
    };
    let causes = cause::merge(
        namer,
        survey,
        &holders,
        candidates.into_iter().map(member).collect(),
        &followers,
    );

    let outstanding = comparison::least_outstanding(
        causes
            .iter()
            .flat_map(|cause| comparison::growers(cause.sites()))
            .collect(),
    );
    let job = Job::of(survey);
    let mut findings = Vec::new();
    for cause in causes {
        let mut losses = lost.iter_mut().flat_map(|losses| losses.iter_mut());
        if let Some(loss) = losses.find(|loss| is_part_of(survey, &holders, &cause, loss)) {
            loss.evidence.push(Evidence::InStep(cause.amount()));
            continue;
        }
        let (mut outcome, fit) = judge(survey, &cause, outstanding);
        if !survey.is_lost(cause.lead().site) {
            if cause.is_table
                || replacement::is_a_refill(namer, survey, &holders, &cause, &mut shrinking)
            {
                continue;
            }
            if outcome != Outcome::Bounded
                && job.as_ref().is_some_and(|job| job.builds(&cause, &fit))
            {
                outcome = Outcome::Undecided(Caveat::Job);
            }
        }
        // Logs prove less, so more of what they show is listed.
        let is_listed = |caveat| {
            survey.process.source.is_census() || is_worth_listing(caveat, cause.amount(), &fit)
        };
        let caveat = match outcome {
            Outcome::Leak => None,
            Outcome::Undecided(caveat) if is_listed(caveat) => Some(caveat),
            _ => continue,
        };
        let site = cause.lead().site;
        let mut finding = Finding {
            caveat,
            ..finding(index, survey, &holders, cause, &fit, totals)
        };
        if finding.kind == Kind::Growing {
            finding.held_by = holders.path(namer, &mut blamer, site);
        }
        findings.push(finding);
    }
    let named: FxHashSet<SiteId> = findings
        .iter()
        .flat_map(|one| &one.sites)
        .map(|(site, _)| *site)
        .collect();
    rest.retain(|candidate| candidate.outcome == Outcome::Leak && !named.contains(&candidate.site));
    findings.extend(remainder(index, &mut blamer, &rest));
    findings
}

/// What a cause proves. Growth between snapshots stands far above the rest from `outstanding` bytes on.
fn judge(survey: &Survey, cause: &Cause, outstanding: Option<u64>) -> (Outcome, Fit) {
    let others = Vec::from_iter(cause.members[1..].iter().map(|member| member.candidate));
    match (
        survey.judge_together(cause.lead(), &others),
        &survey.moments,
    ) {
        ((Outcome::Undecided(Caveat::OneOfMany), fit), Some(moments)) => (
            comparison::decide(moments, &Vec::from_iter(cause.sites()), &fit, outstanding),
            fit,
        ),
        (judged, _) => judged,
    }
}

/// One finding for the `candidates` that are too many to tell apart, at the largest of them.
fn remainder(process: usize, blamer: &mut Blamer, candidates: &[&Candidate]) -> Option<Finding> {
    let trace = blamer.trace(candidates.first()?.site);
    let amount = candidates.iter().map(|candidate| candidate.amount).sum();
    Some(Finding {
        bytes_per_second: Some(
            candidates
                .iter()
                .map(|candidate| candidate.fit.per_second)
                .sum(),
        ),
        sites: candidates
            .iter()
            .flat_map(|candidate| candidate.sites.iter().copied())
            .collect(),
        ..Finding::new(
            process,
            amount,
            trace,
            Evidence::Remainder(candidates.len()),
        )
    })
}

/// Whether growth is a side effect of a loss. One kind is the table that pointed to the blocks until
/// it was freed without them. The other is a little that comes with each lost block: an
/// interpreter's own pools are roots, so what is held through one of its objects seems reachable.
fn is_part_of(survey: &Survey, holders: &Holders, cause: &Cause, loss: &Finding) -> bool {
    let Member { candidate, trace } = &cause.members[0];
    let bytes = cause.amount().bytes;
    if candidate.is_buffer() {
        let label = |trace: &Trace| trace.blame().map(Place::label);
        return bytes as f64 <= TABLE_ENTRY * loss.amount.blocks as f64
            && label(trace) == label(&loss.trace);
    }
    let growing = cause.sites().map(|(site, _)| survey.latest(site)).sum();
    let lost = loss
        .sites
        .iter()
        .map(|(site, _)| survey.latest(*site))
        .sum();
    bytes <= loss.amount.bytes / SIDE_EFFECT
        && keep_step(growing, lost)
        && !holders.is_from_a_variable(candidate.site)
}

fn finding(
    process: usize,
    survey: &Survey,
    holders: &Holders,
    mut cause: Cause,
    fit: &Fit,
    totals: &[Totals],
) -> Finding {
    let mut sites: Vec<(SiteId, Amount)> = cause.sites().collect();
    sites.sort_by_key(|(_, amount)| Reverse(amount.bytes));
    let amount = cause.amount();
    let candidates = || cause.members.iter().map(|member| member.candidate);
    let rate: f64 = candidates().map(|candidate| candidate.fit.per_second).sum();
    let with_a_rate: f64 = candidates()
        .map(|candidate| candidate.amount.bytes as f64)
        .sum();
    let Member { candidate, trace } = cause.members.swap_remove(0);
    let evidence = match &survey.moments {
        Some(moments) => Evidence::Comparison {
            moments: moments.count(),
            before: sites.iter().map(|(site, _)| moments.before(*site)).sum(),
            seconds: (fit.is_promising() && fit.has_lasted()).then_some(fit.seconds),
        },
        None => Evidence::Growth {
            seconds: fit.seconds,
            allocated: sites
                .iter()
                .map(|(site, _)| totals[site.index()].allocated)
                .sum::<Amount>()
                .blocks,
            is_buffer: candidate.is_buffer() && amount.blocks <= candidate.live_blocks,
        },
    };
    let logs = survey
        .moments
        .as_ref()
        .filter(|moments| survey.process.source.is_census() && moments.count() > 2);
    let mut finding = Finding {
        resource: survey.owner.resource,
        scanned: holders.saw(candidate.site) || survey.was_scanned(candidate),
        bytes_per_second: (rate > 0.0).then(|| rate * amount.bytes as f64 / with_a_rate.max(1.0)),
        rate_interval: (rate > 0.0 && fit.has_lasted()).then_some(fit.rate),
        curve: logs.map(|logs| logs.history(&sites)).unwrap_or_default(),
        sites,
        ..Finding::new(process, amount, trace, evidence)
    };
    if survey.is_lost(candidate.site) {
        finding.prove_lost(Evidence::AlsoLost);
    }
    finding
}
