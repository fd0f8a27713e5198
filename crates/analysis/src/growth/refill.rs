//! Growth that only takes the place of another site's blocks.
//!
//! A cache that one stack loads and another refreshes is level as a whole. So is a pool whose old
//! members are closed as new ones open.

use super::cause::Cause;
use super::sites::Growth;
use crate::holders::Holders;
use crate::stacks::Namer;
use recording::{Amount, SiteId};
use std::cmp::Reverse;

/// Two amounts mirror each other if the smaller is this share of the larger.
pub const MIRRORED: f64 = 0.75;
/// The mean blocks of one kind of entry differ by at most this share.
const SAME_SIZE: f64 = 0.1;
/// How many growing sites are compared with how many shrinking ones.
const MAX_COMPARED: usize = 256;

fn mirrors(a: f64, b: f64) -> bool {
    a.min(b) >= MIRRORED * a.max(b)
}

/// The bytes of each of the last two thirds.
#[derive(Clone, Copy, Default)]
struct ByThird {
    middle: f64,
    last: f64,
}

impl ByThird {
    fn sum(amounts: impl Iterator<Item = [Amount; 2]>) -> Self {
        let mut sum = ByThird::default();
        for [middle, last] in amounts {
            sum.middle += middle.bytes as f64;
            sum.last += last.bytes as f64;
        }
        sum
    }

    fn whole(self) -> f64 {
        self.middle + self.last
    }

    fn keeps_pace_with(self, gained: ByThird) -> bool {
        let is_rising = gained.middle > 0.0 && gained.last > 0.0;
        is_rising && mirrors(self.middle, gained.middle) && mirrors(self.last, gained.last)
    }
}

/// The sites that shrank in each of the last two thirds, and have explained no growth yet.
pub struct Shrinking<'a> {
    growth: &'a Growth<'a>,
    /// Those that gave up most come first.
    pub sites: Vec<SiteId>,
}

impl<'a> Shrinking<'a> {
    pub fn of(growth: &'a Growth<'a>) -> Self {
        let shrinks = |site: &SiteId| {
            let [middle, last] = growth.stats_of(*site).declines();
            middle.bytes > 0 && last.bytes > 0
        };
        let mut sites = Vec::from_iter(growth.profile.site_ids().filter(shrinks));
        sites.sort_by_key(|site| Reverse(growth.stats_of(*site).decline().bytes));
        Shrinking { growth, sites }
    }

    /// Whether a cause only replaces the blocks of some of these sites, which are then used up.
    pub fn take_for(&mut self, cause: &Cause, namer: &Namer, holders: &Holders) -> bool {
        let gains = cause
            .sites()
            .map(|(site, _)| self.growth.stats_of(site).gains());
        let gained = ByThird::sum(gains);
        let donors = self
            .with_the_same_holder(cause, gained, holders)
            .or_else(|| self.with_the_same_size(cause, gained, namer, holders));
        let Some(donors) = donors else {
            return false;
        };
        self.sites.retain(|site| !donors.contains(site));
        true
    }

    fn declines(&self, sites: &[SiteId]) -> ByThird {
        ByThird::sum(
            sites
                .iter()
                .map(|site| self.growth.stats_of(*site).declines()),
        )
    }

    /// The sites in the same container as the cause, if they gave up about as much as it gained.
    fn with_the_same_holder(
        &self,
        cause: &Cause,
        gained: ByThird,
        holders: &Holders,
    ) -> Option<Vec<SiteId>> {
        let mut donors = self.sites.clone();
        donors.retain(|site| holders.have_one_holder(*site, cause.lead().site));
        let is_enough = self.declines(&donors).whole() >= MIRRORED * gained.whole();
        (is_enough && !donors.is_empty()).then_some(donors)
    }

    /// A scan may have missed the old blocks. Blocks of the same size that go just as fast are then
    /// evidence enough.
    fn with_the_same_size(
        &self,
        cause: &Cause,
        gained: ByThird,
        namer: &Namer,
        holders: &Holders,
    ) -> Option<Vec<SiteId>> {
        let stats = |site: SiteId| self.growth.stats_of(site);
        let growing = cause.sites().take(MAX_COMPARED);
        let sizes = Vec::from_iter(growing.map(|(site, _)| stats(site).gain().exact_mean_size()));
        let global = holders.global(namer, cause.lead().site);
        let is_small_enough =
            |site: &SiteId| MIRRORED * stats(*site).decline().bytes as f64 <= gained.whole();
        let has_the_size = |site: &SiteId| {
            let own = stats(*site).decline().exact_mean_size();
            sizes
                .iter()
                .any(|size| (size / own - 1.0).abs() <= SAME_SIZE)
        };
        let is_held_apart = |site: &SiteId| {
            let globals = global.as_ref().zip(holders.global(namer, *site));
            globals.is_some_and(|(ours, theirs)| *ours != theirs)
        };
        let small_enough = self.sites.iter().copied().filter(is_small_enough);
        let mut alike = Vec::from_iter(small_enough.take(MAX_COMPARED));
        alike.retain(|site| has_the_size(site) && !is_held_apart(site));
        // One site alone, or else the largest few.
        let largest_few = (2..=alike.len()).map(|count| &alike[..count]);
        let mut sets = alike.chunks(1).chain(largest_few);
        let donors = sets.find(|sites| self.declines(sites).keeps_pace_with(gained))?;
        Some(donors.to_vec())
    }
}
