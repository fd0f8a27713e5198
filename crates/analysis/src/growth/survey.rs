//! Puts one process's stacks to the model, before any of them is named.

use super::clock::{Clock, seconds};
use super::series::{self, Outline};
use super::{comparison, replacement};
use crate::Caveat;
use crate::model::{self, Fit, Outcome, PARAMETERS, Series};
use recording::{Amount, Process, Profile, Recording, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A site is lost if a scan finds one in this many of its piled-up bytes lost. Stale pointers hide the rest.
const LOST_FRACTION: u64 = 3;
/// A site with at most this many live blocks may be a container that is reallocated.
const BUFFER_BLOCKS: u64 = 4;
/// A site that allocated in at most this many steps has too few rises to show a shape alone.
const SPARSE_STEPS: usize = 2 * PARAMETERS.least_rises;

/// One site that grew, or a pool of sites that each show too little.
pub struct Candidate {
    /// The site that speaks for it.
    pub site: SiteId,
    /// What piled up at each site.
    pub sites: Vec<(SiteId, Amount)>,
    pub amount: Amount,
    /// The blocks that are live at the end.
    pub live_blocks: u64,
    pub series: Series,
    pub fit: Fit,
    pub outcome: Outcome,
}

impl Candidate {
    /// Whether it is a few blocks that get larger, and not ever more blocks.
    pub fn is_buffer(&self) -> bool {
        self.live_blocks <= BUFFER_BLOCKS
    }
}

/// So many of the bytes that a site gained, in blocks of the size that it gained lately.
fn part(outline: &Outline, bytes: f64) -> Amount {
    let all = outline.growth();
    if bytes >= all.bytes as f64 {
        return all;
    }
    let like = if outline.gain().bytes > 0 {
        outline.gain()
    } else {
        all
    };
    let blocks = (bytes * like.blocks as f64 / like.bytes.max(1) as f64).round() as u64;
    Amount {
        bytes: bytes as u64,
        blocks: blocks.max(1).min(all.blocks),
    }
}

/// What the model makes of a heap, or of a process's mappings, threads or handles.
pub struct Survey<'a> {
    /// The process, whose allocations are the work.
    pub process: &'a Process,
    /// Whose sites these are: the process or one of its resources.
    pub owner: &'a Profile,
    pub clock: Clock,
    /// One for each site.
    pub outlines: Vec<Outline>,
    pub candidates: Vec<Candidate>,
    /// The snapshots or logs that are compared, if any are.
    pub moments: Option<comparison::Moments>,
    /// The sites that only replace what the process had before the attach.
    pub replacing: FxHashSet<SiteId>,
    /// What the latest scan found lost at each site.
    lost: FxHashMap<SiteId, u64>,
    /// The candidate that each site is alone.
    alone: FxHashMap<SiteId, usize>,
}

impl<'a> Survey<'a> {
    /// Judges `owner` from its start, or from the first of its `earlier` snapshots. The `recording`
    /// has the stacks by which sites are pooled.
    pub fn new(
        recording: Option<&Recording>,
        process: &'a Process,
        owner: &'a Profile,
        earlier: &[&Profile],
    ) -> Self {
        let clock = match process.source.is_census() {
            true => Clock::of_lists(process),
            false => Clock::new(
                process,
                owner,
                earlier.first().map(|first| first.timeline.duration()),
            ),
        };
        let mut lost: FxHashMap<SiteId, u64> = FxHashMap::default();
        for (site, amount) in owner
            .scan
            .iter()
            .flat_map(|scan| &scan.losses)
            .flat_map(|loss| loss.parts())
        {
            let bytes = lost.entry(site).or_default();
            *bytes = bytes.saturating_add(amount.bytes);
        }
        let mut survey = Survey {
            process,
            owner,
            outlines: series::outlines(owner, &clock),
            moments: comparison::Moments::new(process, owner, earlier),
            clock,
            candidates: Vec::new(),
            replacing: FxHashSet::default(),
            lost,
            alone: FxHashMap::default(),
        };
        let sets = match &survey.moments {
            Some(moments) => moments.candidates(recording, &survey),
            None => series::candidates(recording, owner, &survey.outlines),
        };
        let all = series::gather(owner, survey.has_ages(), &survey.clock, &sets);
        survey.candidates = sets
            .iter()
            .zip(all)
            .map(|(sites, series)| survey.candidate(sites, series))
            .collect();
        for index in 0..survey.candidates.len() {
            survey.candidates[index].outcome = survey.decide(&survey.candidates[index].fit);
        }
        if !process.source.is_census() {
            survey.pool_sparse_sites(recording);
        }
        let alone = survey
            .candidates
            .iter()
            .zip(0..)
            .filter(|(candidate, _)| candidate.sites.len() == 1);
        survey.alone = alone
            .map(|(candidate, index)| (candidate.site, index))
            .collect();
        comparison::measure(&mut survey);
        replacement::allow_for_older_blocks(&mut survey);
        survey
    }

    fn candidate(&self, sites: &[SiteId], series: Series) -> Candidate {
        let fit = model::fit(&series, &self.clock.axis, PARAMETERS.material_bytes);
        let outline = |site: &SiteId| &self.outlines[site.index()];
        let gained = sites
            .iter()
            .map(|site| outline(site).gain().bytes as f64)
            .sum::<f64>()
            .max(1.0);
        let piled = |site: &SiteId| {
            let share = if sites.len() == 1 {
                1.0
            } else {
                outline(site).gain().bytes as f64 / gained
            };
            (*site, part(outline(site), fit.bytes * share))
        };
        let speaker = sites
            .iter()
            .max_by_key(|site| (outline(site).keeps_rising(), outline(site).gain().bytes));
        let parts: Vec<_> = sites
            .iter()
            .map(piled)
            .filter(|(_, part)| part.bytes > 0 || sites.len() == 1)
            .collect();
        Candidate {
            site: speaker.copied().unwrap_or(SiteId(0)),
            amount: parts.iter().map(|(_, amount)| *amount).sum(),
            sites: parts,
            live_blocks: sites
                .iter()
                .map(|site| outline(site).end())
                .sum::<Amount>()
                .blocks,
            series,
            fit,
            outcome: Outcome::Bounded,
        }
    }

    fn decide(&self, fit: &Fit) -> Outcome {
        match model::decide(fit, self.candidates.iter().map(|candidate| &candidate.fit)) {
            // Where the growth is most of the work, the end of one is the end of the other, and proves nothing.
            Outcome::Leak if fit.has_stopped && self.kept_share() >= 0.5 => {
                Outcome::Undecided(Caveat::Idle)
            }
            outcome => outcome,
        }
    }

    /// The share of the recent allocations that were kept.
    fn kept_share(&self) -> f64 {
        let kept: f64 = self
            .outlines
            .iter()
            .map(|outline| outline.gain().blocks as f64)
            .sum();
        let all: f64 = self
            .outlines
            .iter()
            .map(|outline| outline.recent_allocations as f64)
            .sum();
        if self.owner.resource.is_some() {
            0.0
        } else {
            kept / all.max(1.0)
        }
    }

    /// An interpreter maps its next pool from whichever stack finds the last one full, and a sample
    /// falls on any stack of a leak. Such sites rise once or twice each, so they are judged together.
    fn pool_sparse_sites(&mut self, recording: Option<&Recording>) {
        let is_sparse = |candidate: &Candidate| {
            let outline = &self.outlines[candidate.site.index()];
            let is_reallocated =
                candidate.is_buffer() && outline.active_steps as u64 > candidate.live_blocks;
            candidate.sites.len() == 1
                && outline.growth().bytes >= series::SMALL
                && outline.active_steps <= SPARSE_STEPS
                && candidate.outcome != Outcome::Leak
                && !is_reallocated
        };
        let sparse = self
            .candidates
            .iter()
            .filter(|candidate| is_sparse(candidate));
        let sparse: FxHashMap<SiteId, &Series> =
            sparse.map(|one| (one.site, &one.series)).collect();
        let mut sites = Vec::from_iter(sparse.keys().copied());
        sites.sort_unstable();
        let mut pooled = FxHashSet::default();
        let mut pools = Vec::new();
        for sites in series::pools(recording, self.owner, &sites, &self.outlines) {
            let [first, others @ ..] = &sites[..] else {
                continue;
            };
            let mut sum = sparse[first].clone();
            others.iter().for_each(|site| sum.add(sparse[site]));
            let pool = self.candidate(&sites, sum);
            if !others.is_empty()
                && pool.fit.is_promising()
                && pool.fit.rises >= PARAMETERS.least_rises
            {
                pools.push(Candidate {
                    outcome: self.decide(&pool.fit),
                    ..pool
                });
                pooled.extend(sites);
            }
        }
        self.candidates
            .retain(|candidate| !pooled.contains(&candidate.site));
        self.candidates.extend(pools);
    }

    fn has_ages(&self) -> bool {
        !self.owner.is_heap() || !self.process.source.is_census()
    }

    /// Whether the figures are estimates. Only the heap is ever sampled.
    pub fn is_sampled(&self) -> bool {
        self.owner.is_heap() && !self.process.intervals.is_empty()
    }

    fn alone(&self, site: SiteId) -> Option<&Candidate> {
        self.alone.get(&site).map(|index| &self.candidates[*index])
    }

    /// Whether some growth is a leak, or may soon be one.
    pub fn shows_growth(&self) -> bool {
        self.candidates
            .iter()
            .any(|candidate| match candidate.outcome {
                Outcome::Leak => true,
                Outcome::Undecided(caveat) => {
                    candidate.fit.is_promising()
                        && super::is_worth_listing(caveat, candidate.amount, &candidate.fit)
                }
                Outcome::Bounded => false,
            })
    }

    /// The step by whose end the latest scan had been made.
    fn scan_step(&self) -> Option<usize> {
        let scan = self.owner.scan.as_ref()?;
        let axis = &self.clock.axis;
        let step = axis
            .seconds
            .partition_point(|time| *time < seconds(scan.time));
        Some(if scan.at_exit {
            axis.last()
        } else {
            step.min(axis.last())
        })
    }

    /// Makes the scan's word on these sites count for nothing.
    pub fn take_as_reachable(&mut self, sites: impl Iterator<Item = SiteId>) {
        for site in sites {
            self.lost.remove(&site);
        }
    }

    /// Whether a scan shows that what piles up at the site is lost.
    pub fn is_lost(&self, site: SiteId) -> bool {
        let (Some(lost), Some(step)) = (self.lost.get(&site), self.scan_step()) else {
            return false;
        };
        let piled = match self.alone(site) {
            Some(candidate) => candidate
                .amount
                .bytes
                .min(candidate.series.live[step] as u64),
            None => {
                (self.outlines[site.index()].growth().bytes as f64 * self.clock.axis.work[step])
                    as u64
            }
        };
        *lost >= piled / LOST_FRACTION
    }

    /// Whether a scan came while some of the growth was there.
    pub fn was_scanned(&self, candidate: &Candidate) -> bool {
        let began = self.clock.axis.seconds[candidate.fit.onset];
        self.owner
            .earlier_scan
            .iter()
            .chain(&self.owner.scan)
            .any(|scan| match scan.at_exit {
                true => {
                    (scan.classes.still_reachable + scan.classes.possibly_lost).bytes
                        >= candidate.amount.bytes
                }
                false => seconds(scan.time) > began,
            })
    }

    /// How each of some sets of sites went over time. A scan has proved them, so any size matters.
    pub fn fit_losses(&self, sets: &[Vec<SiteId>]) -> Vec<Fit> {
        let all = series::gather(self.owner, self.has_ages(), &self.clock, sets);
        all.iter()
            .map(|series| model::fit(series, &self.clock.axis, 1.0))
            .collect()
    }

    /// The blocks that a site gained in the last third, when any warm-up is over.
    pub fn latest(&self, site: SiteId) -> f64 {
        let live = self.outlines[site.index()].live;
        (live[3] - live[2]).blocks as f64
    }

    /// What a site gained, if it proves nothing alone but may be part of a leak.
    fn as_follower(&self, site: SiteId) -> Option<Amount> {
        let outline = &self.outlines[site.index()];
        let is_buffer = outline.end().blocks <= BUFFER_BLOCKS && outline.live[1].bytes > 0;
        let rises = outline.keeps_rising() || is_buffer && outline.gain().bytes > 0;
        let is_large = outline.gain().bytes as f64 >= PARAMETERS.material_bytes;
        let is_bounded = self
            .alone(site)
            .is_some_and(|candidate| candidate.outcome == Outcome::Bounded);
        let is_settled = is_bounded && is_large && !is_buffer;
        // The gain is that of two thirds.
        let amount = part(
            outline,
            if is_buffer {
                f64::MAX
            } else {
                1.5 * outline.gain().bytes as f64
            },
        );
        (rises && !is_settled && amount.bytes > 0 && !self.replacing.contains(&site))
            .then_some(amount)
    }

    /// The sites that prove nothing alone, but may be part of a leak, with what they gained.
    pub fn followers(&self) -> impl Iterator<Item = (SiteId, Amount)> + '_ {
        // Lists of live blocks do not show what was allocated together.
        let sites = self
            .owner
            .site_ids()
            .filter(|_| !self.process.source.is_census());
        sites.filter_map(|site| Some((site, self.as_follower(site)?)))
    }

    /// What the candidates of one cause prove. The first one leads. Weak ones may be strong together.
    pub fn judge_together(&self, lead: &Candidate, others: &[&Candidate]) -> (Outcome, Fit) {
        let mut all = [lead].into_iter().chain(others.iter().copied());
        if let Some(proven) = all.find(|candidate| candidate.outcome == Outcome::Leak) {
            return (Outcome::Leak, proven.fit);
        }
        let is_weak = matches!(
            lead.outcome,
            Outcome::Undecided(Caveat::Brief | Caveat::Uneven | Caveat::Small)
        );
        if is_weak && !others.is_empty() {
            let mut sum = lead.series.clone();
            others.iter().for_each(|other| sum.add(&other.series));
            let fit = model::fit(&sum, &self.clock.axis, PARAMETERS.material_bytes);
            // These were picked because they rose, so every other candidate is a rival of their sum.
            let handicap = 2.0 * (self.candidates.len() as f64).ln();
            if self.decide(&Fit {
                evidence: fit.evidence - handicap,
                ..fit
            }) == Outcome::Leak
            {
                return (Outcome::Leak, fit);
            }
        }
        (lead.outcome, lead.fit)
    }
}
