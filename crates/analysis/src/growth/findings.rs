//! From the candidates of one profile to its findings and suspects.

use super::candidate::{Candidate, Status, is_worth_listing};
use super::cause::{self, Cause};
use super::comparison::Comparison;
use super::correlation::{Correlator, TABLE_ENTRY, keep_step};
use super::job::Job;
use super::refill::Shrinking;
use super::sites::Growth;
use crate::finding::{Caveat, Evidence, Finding, Kind, largest_first};
use crate::holders::Holders;
use crate::model::{Decision, Fit};
use crate::scope::Scope;
use crate::stacks::{Blamer, LeakCount, Place, Trace};
use recording::{SiteId, Totals};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// The most candidates that are blamed. Smaller ones can still join a finding, or else make one
/// together.
const MAX_MEMBERS: usize = 256;
/// Growth may be a side effect of a loss that is this many times as large.
const SIDE_EFFECT: u64 = 8;

/// The findings and the suspects for what piles up, besides the `losses`. If there are none of
/// those to go by, lost blocks are measured by their growth too.
pub fn findings(scope: &Scope, growth: &Growth, losses: Option<&mut [Finding]>) -> Vec<Finding> {
    let has_losses = losses.is_some();
    let losses = losses.unwrap_or_default();
    let is_open = |site: SiteId| !has_losses || !growth.is_lost(site);
    let mut candidates = Vec::from_iter(&growth.candidates);
    candidates.retain(|one| !one.is_bounded() && is_open(one.site));
    if candidates.is_empty() {
        return Vec::new();
    }
    candidates.sort_by_key(|one| Reverse((one.is_leak(), one.amount.bytes)));
    let unblamed = candidates.split_off(MAX_MEMBERS.min(candidates.len()));

    let mut counts = leak_counts(growth, &scope.totals, &candidates);
    let mut followers = growth.followers();
    followers.retain(|(site, _)| counts[site.index()].leaked == 0 && is_open(*site));
    // These may leak or not, so they are no evidence that a function has healthy callers.
    for (site, _) in &followers {
        counts[site.index()] = LeakCount::default();
    }
    let mut blamer = Blamer::new(scope.namer, scope.profile, counts);

    let shrinking = Shrinking::of(growth);
    let sites = candidates
        .iter()
        .map(|one| one.site)
        .chain(followers.iter().map(|(site, _)| *site))
        .chain(shrinking.sites.iter().copied());
    let holders = Holders::new(scope.profile, sites);
    let correlator = Correlator::new(scope.namer, growth, &holders);
    let members = candidates
        .into_iter()
        .map(|one| correlator.member(one, blamer.trace(one.site)));
    let causes = cause::merge(&correlator, members.collect(), &followers);

    let mut judge = CauseJudge {
        scope,
        growth,
        holders: &holders,
        shrinking,
        job: Job::of(growth),
        comparison: growth
            .snapshots
            .as_ref()
            .map(|all| Comparison::new(all, &causes)),
    };
    let mut findings = Vec::new();
    for cause in &causes {
        if let Some(loss) = losses.iter_mut().find(|loss| judge.is_part_of(cause, loss)) {
            loss.evidence.push(Evidence::InStep(cause.amount()));
        } else if let Some(mut finding) = judge.judge(cause) {
            if finding.kind == Kind::Growing {
                finding.held_by = holders.path(&mut blamer, cause.lead().site);
            }
            findings.push(finding);
        }
    }
    findings.extend(remainder(scope, &mut blamer, unblamed, &findings));
    findings
}

/// How many blocks each site allocated, and how many of them the `candidates` say leak.
fn leak_counts(growth: &Growth, totals: &[Totals], candidates: &[&Candidate]) -> Vec<LeakCount> {
    let growing = candidates.iter().flat_map(|candidate| &candidate.sites);
    let Some(logs) = growth.snapshots.as_ref().filter(|all| all.are_logs) else {
        let mut counts = Vec::from_iter(totals.iter().map(LeakCount::healthy));
        for (site, amount) in growing {
            counts[site.index()].leaked = amount.blocks.max(1);
        }
        return counts;
    };
    // A list of live blocks shows neither frees nor allocations, and each of its stacks moves a
    // little.
    let healthy = |site: &Totals| LeakCount {
        allocated: site.live().blocks.max(1),
        leaked: 0,
    };
    let mut counts = Vec::from_iter(totals.iter().map(healthy));
    let largest = candidates
        .iter()
        .map(|one| one.amount.bytes)
        .max()
        .unwrap_or(0);
    for (site, _) in growing.filter(|(site, _)| logs.is_notable(*site, largest)) {
        let blocks = logs.new_blocks(*site).max(1);
        counts[site.index()] = LeakCount {
            allocated: blocks,
            leaked: blocks,
        };
    }
    counts
}

/// One finding for the leaks that are too many to tell apart, at the largest of them.
fn remainder(
    scope: &Scope,
    blamer: &mut Blamer,
    mut unblamed: Vec<&Candidate>,
    findings: &[Finding],
) -> Option<Finding> {
    let named: FxHashSet<SiteId> = findings.iter().flat_map(Finding::site_ids).collect();
    unblamed.retain(|candidate| candidate.is_leak() && !named.contains(&candidate.site));
    let trace = blamer.trace(unblamed.first()?.site);
    let amount = unblamed.iter().map(|one| one.amount).sum();
    let mut finding = scope.finding(amount, trace, Evidence::Remainder(unblamed.len()));
    finding.bytes_per_second = Some(unblamed.iter().map(|one| one.fit.per_second).sum());
    finding.sites = unblamed
        .iter()
        .flat_map(|one| &one.sites)
        .copied()
        .collect();
    Some(finding)
}

/// Decides on one cause after another.
struct CauseJudge<'a> {
    scope: &'a Scope<'a>,
    growth: &'a Growth<'a>,
    holders: &'a Holders<'a>,
    shrinking: Shrinking<'a>,
    job: Option<Job<'a>>,
    comparison: Option<Comparison<'a>>,
}

impl CauseJudge<'_> {
    /// Whether growth is a side effect of a loss. One kind is the table that pointed to the blocks
    /// until it was freed without them. The other is a little that comes with each lost block: an
    /// interpreter's own pools are roots, so what one of its objects holds seems reachable.
    fn is_part_of(&self, cause: &Cause, loss: &Finding) -> bool {
        let bytes = cause.amount().bytes;
        if cause.lead().is_buffer() {
            let label = |trace: &Trace| trace.blame().map(Place::label);
            let is_small_enough = bytes as f64 <= TABLE_ENTRY * loss.amount.blocks as f64;
            return is_small_enough && label(cause.trace()) == label(&loss.trace);
        }
        let growing = cause
            .sites()
            .map(|(site, _)| self.growth.late_blocks(site))
            .sum();
        let lost = loss
            .site_ids()
            .map(|site| self.growth.late_blocks(site))
            .sum();
        bytes <= loss.amount.bytes / SIDE_EFFECT
            && keep_step(growing, lost)
            && !self.holders.is_from_a_variable(cause.lead().site)
    }

    /// The finding or the suspect for a cause, unless it is harmless or not worth listing.
    fn judge(&mut self, cause: &Cause) -> Option<Finding> {
        let (status, fit) = self
            .growth
            .judge_together(&Vec::from_iter(cause.candidates()));
        let mut decision = match status {
            Status::Decided(decision) => decision,
            Status::LeftToSnapshots => self.comparison.as_ref()?.decide(cause, &fit),
        };
        // Lost blocks have no excuse.
        if !self.growth.is_lost(cause.lead().site) {
            if cause.is_table
                || self
                    .shrinking
                    .take_for(cause, self.scope.namer, self.holders)
            {
                return None;
            }
            let is_a_job = self.job.as_ref().is_some_and(|job| job.builds(cause, &fit));
            if is_a_job && decision != Decision::Bounded {
                decision = Decision::Undecided(Caveat::Job);
            }
        }
        // Logs prove less, so more of what they show is listed.
        let is_listed =
            |caveat| self.growth.is_from_logs() || is_worth_listing(caveat, cause.amount(), &fit);
        let caveat = match decision {
            Decision::Leak => None,
            Decision::Undecided(caveat) if is_listed(caveat) => Some(caveat),
            _ => return None,
        };
        Some(Finding {
            caveat,
            ..self.finding(cause, &fit)
        })
    }

    fn finding(&self, cause: &Cause, fit: &Fit) -> Finding {
        let lead = cause.lead();
        let mut finding = self.scope.finding(
            cause.amount(),
            cause.trace().clone(),
            self.evidence(cause, fit),
        );
        finding.sites = largest_first(cause.sites());
        finding.scanned = self.holders.saw(lead.site) || self.growth.was_scanned(lead);
        let rate: f64 = cause.candidates().map(|one| one.fit.per_second).sum();
        if rate > 0.0 {
            // The followers have no fit, and are taken to grow in proportion.
            let fitted: f64 = cause.candidates().map(|one| one.amount.bytes as f64).sum();
            finding.bytes_per_second = Some(rate * finding.amount.bytes as f64 / fitted.max(1.0));
            finding.rate_interval = fit.has_lasted().then_some(fit.rate);
        }
        if let Some(logs) = &self.growth.snapshots
            && logs.are_logs
            && logs.count() > 2
        {
            finding.curve = logs.history(&finding.sites);
        }
        if self.growth.is_lost(lead.site) {
            finding.prove_lost(Evidence::AlsoLost);
        }
        finding
    }

    fn evidence(&self, cause: &Cause, fit: &Fit) -> Evidence {
        let sites = cause.sites().map(|(site, _)| site);
        if let Some(snapshots) = &self.growth.snapshots {
            let shows_a_slope = fit.is_promising() && fit.has_lasted();
            return Evidence::Comparison {
                moments: snapshots.count(),
                before: sites.map(|site| snapshots.before(site)).sum(),
                seconds: shows_a_slope.then_some(fit.seconds),
            };
        }
        let lead = cause.lead();
        Evidence::Growth {
            seconds: fit.seconds,
            allocated: self.scope.sum_of(sites).allocated.blocks,
            is_buffer: lead.is_buffer() && cause.amount().blocks <= lead.live_blocks,
        }
    }
}
