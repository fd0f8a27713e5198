//! Puts the sites of one profile to the model, before any of them is named.

use super::candidate::{BUFFER_BLOCKS, Candidate, Status, part_of_growth};
use super::older_blocks;
use super::select::{SMALL, Selector};
use super::snapshots::Snapshots;
use crate::finding::{Caveat, lost_by_site};
use crate::model::{self, Decision, Fit, PARAMETERS, Series};
use crate::series::{self, Clock, SiteStats, Workload, seconds};
use recording::{Amount, Process, Profile, Recording, Scan, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// A site is lost if a scan finds one in this many of its piled-up bytes lost. Stale pointers hide
/// the rest.
const LOST_FRACTION: u64 = 3;
/// A site that allocated in at most this many steps has too few rises to show a shape alone.
const SPARSE_STEPS: usize = 2 * PARAMETERS.least_rises;
/// A site's gain is that of two thirds, so it grew by this many times as much in all three.
const WHOLE_PER_GAIN: f64 = 1.5;

/// How the sites of one profile grew, and what the model makes of that.
pub struct Growth<'a> {
    pub(super) workload: &'a Workload<'a>,
    pub(super) process: &'a Process,
    pub(super) profile: &'a Profile,
    pub clock: Rc<Clock>,
    /// One for each site.
    pub(super) stats: Rc<Vec<SiteStats>>,
    pub(super) candidates: Vec<Candidate>,
    /// The snapshots or logs that are compared, if any are.
    pub snapshots: Option<Snapshots>,
    /// The sites that only replace what the process had before the attach.
    pub(super) replacing: FxHashSet<SiteId>,
    /// What the latest scan found lost at each site.
    lost: FxHashMap<SiteId, Amount>,
    /// The candidate that each site is alone.
    alone: FxHashMap<SiteId, usize>,
    /// Whether most of the recent allocations were kept.
    is_most_of_the_work: bool,
}

fn keeps_most_allocations(stats: &[SiteStats]) -> bool {
    let kept: f64 = stats.iter().map(|site| site.gain().blocks as f64).sum();
    let all: f64 = stats
        .iter()
        .map(|site| site.recent_allocations as f64)
        .sum();
    kept / all.max(1.0) >= 0.5
}

impl<'a> Growth<'a> {
    /// Judges one of a process's profiles from its start, or from the first of its `earlier`
    /// snapshots. The `recording` has the stacks by which sites are pooled.
    pub fn new(
        recording: Option<&Recording>,
        workload: &'a Workload<'a>,
        profile: &'a Profile,
        earlier: &[&Profile],
    ) -> Self {
        let mut growth = Growth::without_candidates(workload, profile, earlier);
        let stats = growth.stats.clone();
        let selector = Selector {
            recording,
            profile,
            stats: &stats,
        };
        growth.add_candidates(&selector);
        if !growth.is_from_logs() {
            growth.pool_sparse_sites(&selector);
        }
        for (index, candidate) in growth.candidates.iter().enumerate() {
            if candidate.sites.len() == 1 {
                growth.alone.insert(candidate.site, index);
            }
        }
        if let Some(snapshots) = &growth.snapshots {
            for candidate in &mut growth.candidates {
                snapshots.measure(candidate, &growth.clock);
            }
        }
        if growth.process.has_older_blocks() {
            older_blocks::allow_for(&mut growth);
        }
        growth
    }

    fn without_candidates(
        workload: &'a Workload<'a>,
        profile: &'a Profile,
        earlier: &[&Profile],
    ) -> Self {
        let process = workload.process;
        let start = earlier.first().map(|first| first.timeline.duration());
        let clock;
        let stats;
        if process.source.is_census() {
            clock = Rc::new(Clock::of_lists(process));
            stats = Rc::new(SiteStats::of_each(profile, &clock));
        } else if profile.is_heap() && start.is_none() {
            clock = workload.heap_clock().clone();
            stats = workload.heap_stats().clone();
        } else {
            clock = Rc::new(workload.clock(profile, start));
            stats = Rc::new(SiteStats::of_each(profile, &clock));
        }
        Growth {
            workload,
            process,
            profile,
            // Only the heap's allocations count as work.
            is_most_of_the_work: profile.is_heap() && keeps_most_allocations(&stats),
            clock,
            stats,
            candidates: Vec::new(),
            snapshots: Snapshots::new(process, profile, earlier),
            replacing: FxHashSet::default(),
            lost: lost_by_site(profile.losses()),
            alone: FxHashMap::default(),
        }
    }

    fn add_candidates(&mut self, selector: &Selector) {
        let sets = match &self.snapshots {
            Some(snapshots) => selector.sets_between(snapshots),
            None => selector.sets(),
        };
        let all_series = series::gather(self.profile, &self.clock, &sets);
        for (sites, series) in sets.iter().zip(all_series) {
            self.candidates
                .push(Candidate::fit(sites, series, &self.clock.axis, &self.stats));
        }
        // Each decision needs the fits of all the others.
        for index in 0..self.candidates.len() {
            let decision = self.decide(&self.candidates[index].fit);
            self.candidates[index].status = Status::Decided(decision);
        }
    }

    fn decide(&self, fit: &Fit) -> Decision {
        let others = self.candidates.iter().map(|candidate| &candidate.fit);
        let decision = model::decide(fit, others);
        // Where the growth is most of the work, the end of one is the end of the other, and proves
        // nothing.
        if decision == Decision::Leak && fit.has_stopped && self.is_most_of_the_work {
            return Decision::Undecided(Caveat::Idle);
        }
        decision
    }

    /// Whether it is one site that is not small, and allocated too seldom to be judged alone.
    fn is_sparse(&self, candidate: &Candidate) -> bool {
        let stats = self.stats_of(candidate.site);
        let is_reallocated =
            candidate.is_buffer() && stats.active_steps as u64 > candidate.live_blocks;
        candidate.sites.len() == 1
            && stats.growth().bytes >= SMALL
            && stats.active_steps <= SPARSE_STEPS
            && !candidate.is_leak()
            && !is_reallocated
    }

    /// An interpreter maps its next pool from whichever stack finds the last one full, and a sample
    /// falls on any stack of a leak. Such sites rise once or twice each, so they are judged
    /// together.
    fn pool_sparse_sites(&mut self, selector: &Selector) {
        let sparse = self.candidates.iter().filter(|one| self.is_sparse(one));
        let series_of: FxHashMap<SiteId, &Series> =
            sparse.map(|one| (one.site, &one.series)).collect();
        let mut sparse_sites = Vec::from_iter(series_of.keys().copied());
        sparse_sites.sort_unstable();
        let mut pooled = FxHashSet::default();
        let mut pools = Vec::new();
        for sites in selector.pools(&sparse_sites) {
            if sites.len() < 2 {
                continue;
            }
            let mut sum = series_of[&sites[0]].clone();
            for site in &sites[1..] {
                sum.add(series_of[site]);
            }
            let mut pool = Candidate::fit(&sites, sum, &self.clock.axis, &self.stats);
            if pool.fit.is_promising() && pool.fit.rises >= PARAMETERS.least_rises {
                pool.status = Status::Decided(self.decide(&pool.fit));
                pools.push(pool);
                pooled.extend(sites);
            }
        }
        self.candidates
            .retain(|candidate| !pooled.contains(&candidate.site));
        self.candidates.extend(pools);
    }

    pub(super) fn stats_of(&self, site: SiteId) -> &SiteStats {
        &self.stats[site.index()]
    }

    /// The blocks that a site gained in the last third, when any warm-up is over.
    pub(super) fn late_blocks(&self, site: SiteId) -> f64 {
        self.stats_of(site).late_gain().blocks as f64
    }

    fn alone(&self, site: SiteId) -> Option<&Candidate> {
        self.alone.get(&site).map(|index| &self.candidates[*index])
    }

    /// Whether the ticks are lists of live blocks, which show neither allocations nor frees.
    pub(super) fn is_from_logs(&self) -> bool {
        self.process.source.is_census()
    }

    /// Whether the figures are estimates. Only the heap is ever sampled.
    pub fn is_sampled(&self) -> bool {
        self.profile.is_heap() && !self.process.intervals.is_empty()
    }

    /// Whether some growth is a leak, or may soon be one.
    pub fn shows_growth(&self) -> bool {
        self.candidates.iter().any(Candidate::shows_growth)
    }

    /// The step by whose end a scan had been made.
    fn step_of(&self, scan: &Scan) -> usize {
        let axis = &self.clock.axis;
        if scan.at_exit {
            return axis.last();
        }
        let step = axis
            .seconds
            .partition_point(|time| *time < seconds(scan.time));
        step.min(axis.last())
    }

    /// Makes the scan's word on these sites count for nothing.
    pub fn take_as_reachable(&mut self, sites: impl Iterator<Item = SiteId>) {
        for site in sites {
            self.lost.remove(&site);
        }
    }

    /// Whether a scan shows that what piles up at the site is lost.
    pub fn is_lost(&self, site: SiteId) -> bool {
        let Some((lost, scan)) = self.lost.get(&site).zip(self.profile.scan.as_ref()) else {
            return false;
        };
        let step = self.step_of(scan);
        let piled_up_by_then = match self.alone(site) {
            Some(candidate) => candidate
                .amount
                .bytes
                .min(candidate.series.live[step] as u64),
            None => (self.stats_of(site).growth().bytes as f64 * self.clock.axis.work[step]) as u64,
        };
        lost.bytes >= piled_up_by_then / LOST_FRACTION
    }

    /// Whether a scan came while some of the growth was there.
    pub(super) fn was_scanned(&self, candidate: &Candidate) -> bool {
        let began = self.clock.axis.seconds[candidate.fit.onset];
        self.profile.scans().any(|scan| {
            if !scan.at_exit {
                return seconds(scan.time) > began;
            }
            // A tidy program has freed it by then.
            let reached = scan.classes.still_reachable + scan.classes.possibly_lost;
            reached.bytes >= candidate.amount.bytes
        })
    }

    /// How each of some sets of sites went over time. A scan has proved them, so any size matters.
    pub fn fit_losses(&self, sets: &[Vec<SiteId>]) -> Vec<Fit> {
        let all = series::gather(self.profile, &self.clock, sets);
        all.iter()
            .map(|series| model::fit(series, &self.clock.axis, 1.0))
            .collect()
    }

    /// What a site gained, if it proves nothing alone but may be part of a leak.
    fn as_follower(&self, site: SiteId) -> Option<Amount> {
        let stats = self.stats_of(site);
        let gain = stats.gain().bytes;
        let is_buffer = stats.end().blocks <= BUFFER_BLOCKS && stats.after_thirds(1).bytes > 0;
        let rises = stats.keeps_rising() || is_buffer && gain > 0;
        // The model has seen enough of a large site to clear it.
        let is_cleared = gain as f64 >= PARAMETERS.material_bytes
            && !is_buffer
            && self.alone(site).is_some_and(Candidate::is_bounded);
        if !rises || is_cleared || self.replacing.contains(&site) {
            return None;
        }
        let amount = if is_buffer {
            stats.growth()
        } else {
            part_of_growth(stats, WHOLE_PER_GAIN * gain as f64)
        };
        (amount.bytes > 0).then_some(amount)
    }

    /// The sites that prove nothing alone, but may be part of a leak, with what they gained.
    pub(super) fn followers(&self) -> Vec<(SiteId, Amount)> {
        // Lists of live blocks do not show what was allocated together.
        if self.is_from_logs() {
            return Vec::new();
        }
        let sites = self.profile.site_ids();
        sites
            .filter_map(|site| Some((site, self.as_follower(site)?)))
            .collect()
    }

    /// What the `candidates` of one cause prove. The first leads. Weak ones may be strong together.
    pub(super) fn judge_together(&self, candidates: &[&Candidate]) -> (Status, Fit) {
        if let Some(proven) = candidates.iter().find(|candidate| candidate.is_leak()) {
            return (Status::LEAK, proven.fit);
        }
        let lead = candidates[0];
        let others = &candidates[1..];
        let is_weak = matches!(
            lead.status,
            Status::Decided(Decision::Undecided(
                Caveat::Brief | Caveat::Uneven | Caveat::Small
            ))
        );
        if is_weak && !others.is_empty() {
            let mut sum = lead.series.clone();
            for other in others {
                sum.add(&other.series);
            }
            let fit = model::fit(&sum, &self.clock.axis, PARAMETERS.material_bytes);
            // These were picked because they rose, so each other candidate is a rival of their sum.
            let handicap = 2.0 * (self.candidates.len() as f64).ln();
            let evidence = fit.evidence - handicap;
            if self.decide(&Fit { evidence, ..fit }) == Decision::Leak {
                return (Status::LEAK, fit);
            }
        }
        (lead.status, lead.fit)
    }
}
