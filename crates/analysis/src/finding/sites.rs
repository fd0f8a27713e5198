//! Amounts by site.

use recording::{Amount, Loss, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The sum of what some sites hold.
pub fn total(sites: &[(SiteId, Amount)]) -> Amount {
    sites.iter().map(|(_, amount)| *amount).sum()
}

/// Sites in the order that a finding has them.
pub fn largest_first(sites: impl IntoIterator<Item = (SiteId, Amount)>) -> Vec<(SiteId, Amount)> {
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|(_, amount)| Reverse(amount.bytes));
    sites
}

/// What is lost of each site's blocks, directly or not.
pub fn lost_by_site<'a>(losses: impl IntoIterator<Item = &'a Loss>) -> FxHashMap<SiteId, Amount> {
    let mut lost: FxHashMap<SiteId, Amount> = FxHashMap::default();
    for (site, amount) in losses.into_iter().flat_map(Loss::parts) {
        *lost.entry(site).or_default() += amount;
    }
    lost
}
