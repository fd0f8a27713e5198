//! Picks the sets of sites that are worth a series.

use super::snapshots::{MANY_BLOCKS, Snapshots};
use crate::series::SiteStats;
use recording::{Amount, FrameId, Profile, Recording, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A site that holds less is judged only together with others.
pub const SMALL: u64 = 8 << 10;
/// So many sites are judged alone, and so many pools. Past that, only those that keep rising are.
const MAX_SERIES: usize = 2048;
/// Between snapshots this many small sites are judged alone too, the largest.
const MAX_SMALL: usize = 256;
/// How many frames a pool is narrowed by.
const MAX_WRAPPERS: usize = 4;

/// The sites to pick from.
pub struct Selector<'a> {
    /// Without the recording that has the stacks, all small sites are one pool.
    pub recording: Option<&'a Recording>,
    pub profile: &'a Profile,
    pub stats: &'a [SiteStats],
}

impl Selector<'_> {
    /// Each site that gained and is not small, alone, and the small ones pooled by their innermost
    /// frames, since recursion can spread one leak very thin.
    pub fn sets(&self) -> Vec<Vec<SiteId>> {
        let mut alone = Vec::new();
        let mut small = Vec::new();
        for (site, stats) in self.profile.site_ids().zip(self.stats) {
            if stats.growth().bytes >= SMALL {
                alone.push(vec![site]);
            }
            // Those that shrank are members too, or a pool would be chosen to grow.
            if (1..SMALL).contains(&stats.most_bytes()) {
                small.push(site);
            }
        }
        let mut pools = self.pools(&small);
        pools.retain(|sites| self.growth(sites) >= SMALL);
        self.keep_the_largest(&mut alone);
        self.keep_the_largest(&mut pools);
        alone.extend(pools);
        alone
    }

    /// The same between snapshots. Small sites count too, since one action may leak very little.
    pub fn sets_between(&self, snapshots: &Snapshots) -> Vec<Vec<SiteId>> {
        let is_small = |site: &SiteId| {
            let is_notable = snapshots.are_logs || snapshots.new_blocks(*site) >= MANY_BLOCKS;
            (1..SMALL).contains(&snapshots.growth(*site).bytes) && is_notable
        };
        let mut small = Vec::from_iter(self.profile.site_ids().filter(is_small));
        small.sort_by_key(|site| Reverse(snapshots.growth(*site).bytes));
        small.truncate(MAX_SMALL);
        let mut sets = self.sets();
        for sites in &mut sets {
            sites.retain(|site| !small.contains(site));
        }
        // A log's stacks are looked up by their ids, so each stays by itself.
        sets.retain(|sites| sites.len() == 1 || sites.len() > 1 && !snapshots.are_logs);
        sets.extend(small.iter().map(|site| vec![*site]));
        sets
    }

    /// Groups sites by their innermost frame. That is often a wrapper's, so each group is narrowed
    /// to one caller for as long as that has most of its gain, and the rest is a second pool.
    pub fn pools(&self, sites: &[SiteId]) -> Vec<Vec<SiteId>> {
        let Some(recording) = self.recording else {
            return vec![sites.to_vec()];
        };
        let mut pools = Vec::new();
        for mut core in self.by_frame(recording, sites, 0) {
            let mut rest = Vec::new();
            for depth in 1..=MAX_WRAPPERS {
                let whole_gain = self.gain(&core);
                if whole_gain < SMALL {
                    break;
                }
                let mut callers = self.by_frame(recording, &core, depth);
                let has_most = |sites: &Vec<SiteId>| self.gain(sites) > whole_gain / 2;
                let Some(main_caller) = callers.iter().position(has_most) else {
                    break;
                };
                core = callers.remove(main_caller);
                rest.extend(callers.concat());
            }
            pools.extend([core, rest]);
        }
        pools
    }

    /// Groups sites by the frame that they have at a `depth`.
    fn by_frame(&self, recording: &Recording, sites: &[SiteId], depth: usize) -> Vec<Vec<SiteId>> {
        let mut groups = FxHashMap::<Option<FrameId>, Vec<SiteId>>::default();
        for site in sites {
            let frame = recording.frames_of(self.profile.stack(*site)).nth(depth);
            groups.entry(frame).or_default().push(*site);
        }
        groups.into_values().collect()
    }

    fn keep_the_largest(&self, sets: &mut Vec<Vec<SiteId>>) {
        sets.sort_by_cached_key(|sites| (Reverse(self.growth(sites)), sites[0]));
        let smaller = sets.split_off(sets.len().min(MAX_SERIES));
        let keeps_rising = |sites: &Vec<SiteId>| self.stats_of(sites).any(SiteStats::keeps_rising);
        sets.extend(smaller.into_iter().filter(keeps_rising));
    }

    fn stats_of(&self, sites: &[SiteId]) -> impl Iterator<Item = &SiteStats> {
        sites.iter().map(|site| &self.stats[site.index()])
    }

    fn growth(&self, sites: &[SiteId]) -> u64 {
        self.stats_of(sites)
            .map(SiteStats::growth)
            .sum::<Amount>()
            .bytes
    }

    fn gain(&self, sites: &[SiteId]) -> u64 {
        self.stats_of(sites)
            .map(SiteStats::gain)
            .sum::<Amount>()
            .bytes
    }
}
