//! What each site held at the moments at which somebody took a snapshot or a log.

use super::candidate::{Candidate, Status};
use crate::finding::{Caveat, total};
use crate::model::{PARAMETERS, Shape};
use crate::series::{Clock, seconds};
use recording::{Amount, Process, Profile, SiteId, Source, Totals};
use std::cmp::Reverse;

/// So many more blocks from one stack are no accident, however small they are.
pub const MANY_BLOCKS: u64 = 10;
/// They must also be one in this many of the allocations. A busy server always has a few in flight.
const OF_ALLOCATIONS: u64 = 20;
/// Between two close snapshots, this many bytes will do instead.
const PAGE: f64 = 4096.0;
/// A finding is at least one in this many of the largest growth.
pub const OF_LARGEST: u64 = 50;

/// The snapshots or logs of one profile. There is at least one.
pub struct Snapshots {
    /// For each, the live blocks of each site.
    live: Vec<Vec<Amount>>,
    /// The allocations in each interval, if they are known.
    pub(super) allocations: Vec<u64>,
    /// The length of each interval, which is zero if it is not known.
    pub(super) lengths: Vec<u64>,
    /// The seconds from the first to the last.
    seconds: f64,
    /// Healthy sites shrink as often as they grow. This is the second largest fall, since the
    /// largest may be one cache's flush.
    noise: u64,
    /// Whether they are another tool's lists of live blocks, with no timeline between them.
    pub(super) are_logs: bool,
    /// Whether the first has numbers of blocks.
    has_counts: bool,
}

/// The change from each value to the next.
fn differences(values: &[u64]) -> Vec<u64> {
    values
        .windows(2)
        .map(|pair| pair[1].saturating_sub(pair[0]))
        .collect()
}

pub fn saturating_sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

impl Snapshots {
    /// The logs of `process`, or else the `earlier` snapshots of `profile` and itself.
    pub(super) fn new(process: &Process, profile: &Profile, earlier: &[&Profile]) -> Option<Self> {
        let are_logs = process.source.is_census();
        let mut live: Vec<Vec<Amount>> = Vec::new();
        let mut allocated = Vec::new();
        let mut times = Vec::new();
        if are_logs {
            let mut held = vec![Amount::default(); profile.sites.len()];
            for tick in profile.timeline.ticks() {
                for row in tick.rows() {
                    let held = &mut held[row.site.index()];
                    *held = *held + row.allocated - row.freed;
                }
                live.push(held.clone());
                times.push(tick.end);
            }
        } else if !earlier.is_empty() {
            for snapshot in earlier.iter().chain([&profile]) {
                let totals = snapshot.totals();
                allocated.push(totals.iter().copied().sum::<Totals>().allocated.blocks);
                live.push(totals.into_iter().map(Totals::live).collect());
                times.push(snapshot.timeline.duration());
            }
        }
        let first_time = *times.first()?;
        let mut snapshots = Snapshots {
            live,
            allocations: differences(&allocated),
            lengths: differences(&times),
            seconds: seconds(process.heap.timeline.duration().saturating_sub(first_time)),
            noise: 0,
            are_logs,
            has_counts: process.source != Source::Comparison { counted: false },
        };
        let fall = |site| (snapshots.before(site) - snapshots.after(site)).bytes;
        let mut falls: Vec<u64> = profile.site_ids().map(fall).collect();
        falls.sort_unstable_by_key(|fall| Reverse(*fall));
        snapshots.noise = falls.get(1).copied().unwrap_or(0);
        Some(snapshots)
    }

    pub(super) fn count(&self) -> usize {
        self.live.len()
    }

    /// What a site held at a snapshot. An early one does not have the later sites.
    fn at(&self, snapshot: usize, site: SiteId) -> Amount {
        self.live[snapshot]
            .get(site.index())
            .copied()
            .unwrap_or_default()
    }

    pub(super) fn before(&self, site: SiteId) -> Amount {
        self.at(0, site)
    }

    fn after(&self, site: SiteId) -> Amount {
        self.at(self.count() - 1, site)
    }

    /// What a site gained from the first to the last.
    pub fn growth(&self, site: SiteId) -> Amount {
        self.after(site) - self.before(site)
    }

    /// The blocks that a site gained. Without the old count, they are taken to be of one size.
    pub(super) fn new_blocks(&self, site: SiteId) -> u64 {
        if self.has_counts {
            return self.growth(site).blocks;
        }
        self.growth(site).bytes / self.after(site).mean_size().max(1)
    }

    /// Whether a site's growth is more than noise, beside the `largest` growth.
    pub(super) fn is_notable(&self, site: SiteId, largest: u64) -> bool {
        let bytes = self.growth(site).bytes;
        let is_above_noise =
            bytes as f64 >= (PARAMETERS.stands_out * self.noise as f64).min(largest as f64);
        is_above_noise && (self.new_blocks(site) >= MANY_BLOCKS || bytes >= largest / OF_LARGEST)
    }

    /// The bytes of some sites at each snapshot.
    pub(super) fn history(&self, sites: &[(SiteId, Amount)]) -> Vec<u64> {
        let held =
            |snapshot| saturating_sum(sites.iter().map(|(site, _)| self.at(snapshot, *site).bytes));
        (0..self.count()).map(held).collect()
    }

    /// Whether growth is enough to be more than blocks in flight, if it also had this `fall`.
    pub(super) fn is_large(&self, sites: &[(SiteId, Amount)], fall: f64) -> bool {
        let bytes = total(sites).bytes as f64;
        let blocks = saturating_sum(sites.iter().map(|(site, _)| self.new_blocks(*site)));
        let allocations = saturating_sum(self.allocations.iter().copied());
        let is_one_action = self.seconds < PARAMETERS.least_seconds && bytes >= PAGE;
        let is_many =
            blocks >= MANY_BLOCKS && (is_one_action || blocks >= allocations / OF_ALLOCATIONS);
        let is_material = bytes >= PARAMETERS.notable_bytes();
        let is_above_noise = bytes >= PARAMETERS.stands_out * fall.max(self.noise as f64);
        (is_material || is_many) && is_above_noise
    }

    /// Measures a candidate from the first snapshot to the last, and keeps it in play if the
    /// snapshots may prove it.
    pub(super) fn measure(&self, candidate: &mut Candidate, clock: &Clock) {
        for (site, amount) in &mut candidate.sites {
            *amount = self.growth(*site);
        }
        candidate.amount = total(&candidate.sites);
        let bytes = candidate.amount.bytes;
        candidate.fit.per_second = if self.seconds > 0.0 {
            bytes as f64 / self.seconds
        } else {
            0.0
        };
        if bytes == 0 {
            candidate.status = Status::BOUNDED;
        } else if !candidate.is_leak()
            && (self.are_logs || self.is_large(&candidate.sites, candidate.fit.fall))
        {
            candidate.status = by_the_timeline(candidate, clock);
        }
    }
}

/// What the timeline between the snapshots says of growth that the model does not call a leak.
fn by_the_timeline(candidate: &Candidate, clock: &Clock) -> Status {
    let fit = &candidate.fit;
    let is_gradual = PARAMETERS.are_several_rises(fit.rises);
    let has_seen_it_slow_down =
        clock.busy >= PARAMETERS.least_seconds && is_gradual && fit.shape != Shape::Slope;
    if has_seen_it_slow_down {
        return candidate.status;
    }
    let seconds_level = clock.busy * (1.0 - clock.axis.work[fit.top]);
    if 2.0 * seconds_level >= clock.busy.max(PARAMETERS.least_seconds) {
        return Status::undecided(Caveat::OneStep);
    }
    Status::LeftToSnapshots
}
