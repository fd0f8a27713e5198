//! What snapshots and logs add to the model: somebody chose their moments.
//!
//! Whoever takes them may have done one thing between them on purpose, which is UMDH's recipe. So
//! where the timeline is too short to decide, growth that repeats from one interval to the next is a
//! leak, and so is growth in one interval that stands far above the rest.

use super::series;
use super::survey::{Candidate, Survey};
use crate::Caveat;
use crate::model::{self, Axis, Falls, Fit, Outcome, PARAMETERS, Series, Shape};
use recording::{Amount, Process, Profile, Recording, SiteId, Source, Totals};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// So many more blocks from one stack are no accident, however small they are.
const MANY_BLOCKS: u64 = 10;
/// They must also be one in this many of the allocations. A busy server always has a few in flight.
const OF_ALLOCATIONS: u64 = 20;
/// Between two close snapshots, this many bytes will do instead.
const PAGE: f64 = 4096.0;
/// This many small sites are judged, the largest.
const MAX_SMALL: usize = 256;
/// At most this many growers can stand far above the rest. More are a warm-up.
const FEW: usize = 3;
/// A finding is at least one in this many of the largest growth.
const OF_LARGEST: u64 = 50;
/// An interval is idle with one in this many of the busiest one's allocations.
const IDLE: u64 = 20;

/// What each site held at each snapshot or log.
pub struct Moments {
    live: Vec<Vec<Amount>>,
    /// The process's allocations in each interval, if they are known.
    allocations: Vec<u64>,
    /// The seconds from the first to the last.
    seconds: f64,
    /// The length of each interval, which is zero if it is not known.
    lengths: Vec<u64>,
    /// Healthy sites shrink as often as they grow. This is the second largest fall, since the largest
    /// may be one cache's flush.
    noise: u64,
    has_counts: bool,
}

impl Moments {
    /// The logs of `process`, or else the `earlier` snapshots of `owner` and itself.
    pub fn new(process: &Process, owner: &Profile, earlier: &[&Profile]) -> Option<Self> {
        let mut live: Vec<Vec<Amount>> = Vec::new();
        let mut allocated = Vec::new();
        let mut times = Vec::new();
        if process.source.is_census() {
            let mut held = vec![Amount::default(); owner.sites.len()];
            for tick in owner.timeline.ticks() {
                for row in tick.rows() {
                    held[row.site.index()] = held[row.site.index()] + row.allocated - row.freed;
                }
                live.push(held.clone());
                times.push(tick.end);
            }
        } else if !earlier.is_empty() {
            for snapshot in earlier.iter().chain([&owner]) {
                let totals = snapshot.totals();
                allocated.push(totals.iter().copied().sum::<Totals>().allocated.blocks);
                live.push(totals.into_iter().map(Totals::live).collect());
                times.push(snapshot.timeline.duration());
            }
        }
        let steps = |values: &[u64]| {
            values
                .windows(2)
                .map(|pair| pair[1].saturating_sub(pair[0]))
                .collect()
        };
        let mut moments = Moments {
            seconds: super::seconds(
                process
                    .heap
                    .timeline
                    .duration()
                    .saturating_sub(*times.first()?),
            ),
            live,
            allocations: steps(&allocated),
            lengths: steps(&times),
            noise: 0,
            has_counts: process.source != Source::Comparison { counted: false },
        };
        let fall = |site| (moments.before(site) - moments.after(site)).bytes;
        let mut falls: Vec<u64> = owner.site_ids().map(fall).collect();
        falls.sort_unstable_by_key(|fall| Reverse(*fall));
        moments.noise = falls.get(1).copied().unwrap_or(0);
        Some(moments)
    }

    pub fn count(&self) -> usize {
        self.live.len()
    }

    fn at(&self, moment: usize, site: SiteId) -> Amount {
        self.live[moment]
            .get(site.index())
            .copied()
            .unwrap_or_default()
    }

    pub fn before(&self, site: SiteId) -> Amount {
        self.at(0, site)
    }

    fn after(&self, site: SiteId) -> Amount {
        self.at(self.count() - 1, site)
    }

    pub fn growth(&self, site: SiteId) -> Amount {
        self.after(site) - self.before(site)
    }

    /// The blocks that a site gained. Without the old count, they are taken to be of one size.
    pub fn new_blocks(&self, site: SiteId) -> u64 {
        let size = self.after(site).bytes / self.after(site).blocks.max(1);
        if self.has_counts {
            self.growth(site).blocks
        } else {
            self.growth(site).bytes / size.max(1)
        }
    }

    /// Whether a site's growth is more than noise, beside the `largest` growth.
    pub fn is_notable(&self, site: SiteId, largest: u64) -> bool {
        let bytes = self.growth(site).bytes;
        let is_above_noise =
            bytes as f64 >= (PARAMETERS.stands_out * self.noise as f64).min(largest as f64);
        is_above_noise && (self.new_blocks(site) >= MANY_BLOCKS || bytes >= largest / OF_LARGEST)
    }

    /// The bytes of some sites at each moment.
    pub fn history(&self, sites: &[(SiteId, Amount)]) -> Vec<u64> {
        let held = |moment| {
            sites
                .iter()
                .map(|(site, _)| self.at(moment, *site))
                .sum::<Amount>()
                .bytes
        };
        (0..self.count()).map(held).collect()
    }

    /// The sets of sites to judge. Small ones count too, since one action may leak very little.
    pub(super) fn candidates(
        &self,
        recording: Option<&Recording>,
        survey: &Survey,
    ) -> Vec<Vec<SiteId>> {
        let is_census = survey.process.source.is_census();
        let is_small = |site: &SiteId| {
            (1..series::SMALL).contains(&self.growth(*site).bytes)
                && (is_census || self.new_blocks(*site) >= MANY_BLOCKS)
        };
        let mut small: Vec<_> = survey.owner.site_ids().filter(is_small).collect();
        small.sort_by_key(|site| Reverse(self.growth(*site).bytes));
        small.truncate(MAX_SMALL);
        let mut sets = series::candidates(recording, survey.owner, &survey.outlines);
        sets.iter_mut()
            .for_each(|sites| sites.retain(|site| !small.contains(site)));
        // A log's stacks are looked up by their ids, so each stays by itself.
        sets.retain(|sites| sites.len() == 1 || sites.len() > 1 && !is_census);
        sets.extend(small.iter().map(|site| vec![*site]));
        sets
    }

    /// Whether growth is enough to be more than blocks in flight.
    fn is_large(&self, sites: &[(SiteId, Amount)], fall: f64) -> bool {
        let bytes = sites
            .iter()
            .map(|(_, amount)| *amount)
            .sum::<Amount>()
            .bytes as f64;
        let blocks = sites
            .iter()
            .map(|(site, _)| self.new_blocks(*site))
            .fold(0, u64::saturating_add);
        let allocations = self
            .allocations
            .iter()
            .copied()
            .fold(0, u64::saturating_add);
        let is_one_action = self.seconds < PARAMETERS.least_seconds && bytes >= PAGE;
        let is_many =
            blocks >= MANY_BLOCKS && (is_one_action || blocks >= allocations / OF_ALLOCATIONS);
        let is_material = bytes >= PARAMETERS.stands_out * PARAMETERS.material_bytes;
        (is_material || is_many) && bytes >= PARAMETERS.stands_out * fall.max(self.noise as f64)
    }

    /// What three or more moments say of some sites.
    fn course(&self, history: &[u64]) -> Outcome {
        let [.., before, last] = *history else {
            return Outcome::Bounded;
        };
        let live: Vec<f64> = history.iter().map(|bytes| *bytes as f64).collect();
        let axis = Axis::even((0..history.len()).map(|moment| moment as f64).collect());
        let fit = model::fit(&Series { live, ages: None }, &axis, 1.0);
        let busiest = self.allocations.iter().max();
        let was_idle = self
            .allocations
            .last()
            .zip(busiest)
            .is_some_and(|(last, most)| *last <= most / IDLE);
        // With many moments, one of them may fall between two rises.
        let goes_on = last > before || fit.rises >= FEW;
        // Moments are taken to be the same work apart. After a far longer wait, the same growth is slower.
        let pace = |interval: usize| {
            history[interval + 1].saturating_sub(history[interval]) as f64
                / self.lengths[interval].max(1) as f64
        };
        let latest = self.lengths.len() - 1;
        let is_uneven =
            self.lengths[latest] as f64 > PARAMETERS.stands_out * self.lengths[latest - 1] as f64;
        let has_slowed = is_uneven && PARAMETERS.stands_out * pace(latest) < pace(latest - 1);
        match fit.shape {
            Shape::Slope if goes_on && has_slowed => Outcome::Undecided(Caveat::Slowing),
            Shape::Slope if goes_on && fit.rises >= 2 => Outcome::Leak,
            _ if was_idle => Outcome::Undecided(Caveat::Idle),
            Shape::Slope if goes_on => Outcome::Undecided(Caveat::OneStep),
            Shape::Slowing if goes_on => Outcome::Undecided(Caveat::Slowing),
            _ => Outcome::Bounded,
        }
    }
}

/// What the timeline between the snapshots says of growth that the model does not call a leak.
/// `None` if it is too short to say.
fn from_timeline(survey: &Survey, candidate: &Candidate) -> Option<Outcome> {
    let fit = &candidate.fit;
    let busy = survey.clock.busy;
    let level_for = busy * (1.0 - survey.clock.axis.work[fit.top]);
    let is_gradual = 2 * fit.rises > PARAMETERS.least_rises;
    if busy >= PARAMETERS.least_seconds && is_gradual && fit.shape != Shape::Slope {
        Some(candidate.outcome)
    } else if 2.0 * level_for >= busy.max(PARAMETERS.least_seconds) {
        Some(Outcome::Undecided(Caveat::OneStep))
    } else {
        None
    }
}

/// Measures each candidate from the first moment to the last, and keeps those in play that the moments may prove.
pub fn measure(survey: &mut Survey) {
    let mut candidates = std::mem::take(&mut survey.candidates);
    for candidate in &mut candidates {
        let Some(moments) = &survey.moments else {
            break;
        };
        candidate
            .sites
            .iter_mut()
            .for_each(|(site, amount)| *amount = moments.growth(*site));
        candidate.amount = candidate.sites.iter().map(|(_, amount)| *amount).sum();
        let bytes = candidate.amount.bytes as f64;
        candidate.fit.per_second = if moments.seconds > 0.0 {
            bytes / moments.seconds
        } else {
            0.0
        };
        let is_census = survey.process.source.is_census();
        if bytes == 0.0 {
            candidate.outcome = Outcome::Bounded;
        } else if candidate.outcome != Outcome::Leak
            && (is_census || moments.is_large(&candidate.sites, candidate.fit.fall))
        {
            candidate.outcome =
                from_timeline(survey, candidate).unwrap_or(Outcome::Undecided(Caveat::OneOfMany));
        }
    }
    survey.candidates = candidates;
}

/// The bytes of each grower among one cause's sites. Stacks with one size of block are one grower, as
/// when several callers share a leaking helper. An allocation wrapper's stacks are many.
pub fn growers(sites: impl Iterator<Item = (SiteId, Amount)>) -> impl Iterator<Item = u64> {
    let mut by_size: BTreeMap<u64, Amount> = BTreeMap::new();
    for (_, amount) in sites {
        *by_size
            .entry(amount.bytes / amount.blocks.max(1))
            .or_default() += amount;
    }
    by_size.into_values().map(|amount| amount.bytes)
}

/// The least growth that stands far above the rest, among the `amounts` of all [`growers`].
pub fn least_outstanding(mut amounts: Vec<u64>) -> Option<u64> {
    amounts.sort_unstable_by_key(|bytes| Reverse(*bytes));
    let is_above_a_gap = |rank: &usize| {
        let next = amounts.get(rank + 1).copied().unwrap_or(0);
        // Many similar growers add up, however the largest of them are spaced.
        let rest = amounts[rank + 1..]
            .iter()
            .copied()
            .fold(0, u64::saturating_add);
        amounts[*rank] as f64 >= PARAMETERS.stands_out * next as f64
            && amounts[*rank] / 2 >= rest
            && amounts[*rank] >= amounts[0] / OF_LARGEST
    };
    (0..amounts.len().min(FEW))
        .rfind(is_above_a_gap)
        .map(|rank| amounts[rank])
}

/// What the moments say of a cause that the timeline left open.
pub fn decide(
    moments: &Moments,
    sites: &[(SiteId, Amount)],
    fit: &Fit,
    outstanding: Option<u64>,
) -> Outcome {
    let history = moments.history(sites);
    let fall = Falls::of(&Vec::from_iter(history.iter().map(|bytes| *bytes as f64))).largest;
    let bytes = growers(sites.iter().copied()).max().unwrap_or(0);
    let outcome = match moments.count() {
        ..=2 if outstanding.is_some_and(|least| bytes >= least) => Outcome::Leak,
        ..=2 => Outcome::Undecided(Caveat::OneOfMany),
        _ => moments.course(&history),
    };
    match outcome {
        Outcome::Leak if !moments.is_large(sites, fall.max(fit.fall)) => {
            Outcome::Undecided(Caveat::Small)
        }
        outcome => outcome,
    }
}
