//! What keeps blocks alive, from a scan's tree of holdings.

mod path;

pub use path::{Identity, Layout, Root, Step, cycle};

use crate::stacks::Namer;
use recording::{Amount, Holder, Holding, Profile, Scan, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A holding speaks for its site if it has one in this many of the blocks of the largest.
const NOTABLE: u64 = 5;
/// A block that points to this many others itself is a table.
const TABLE: u64 = 16;
/// How far up a path a shared holder is looked for.
const MAX_CLIMB: usize = 32;

/// What points to a site's blocks.
#[derive(PartialEq)]
enum DirectHolder<'a> {
    Blocks(SiteId),
    Root(&'a Holder),
}

/// One scan's holdings, by site.
pub struct Holders<'a> {
    holdings: &'a [Holding],
    /// The notable holdings of each site, largest first.
    by_site: FxHashMap<SiteId, Vec<usize>>,
}

impl<'a> Holders<'a> {
    /// Uses the scan that saw most of the bytes of the `sites`. A tidy program frees them before
    /// the last.
    pub fn new(profile: &'a Profile, sites: impl Iterator<Item = SiteId>) -> Self {
        let mut by_site: FxHashMap<SiteId, Vec<usize>> =
            sites.map(|site| (site, Vec::new())).collect();
        let bytes_seen = |scan: &&Scan| {
            let theirs = scan
                .holdings
                .iter()
                .filter(|holding| by_site.contains_key(&holding.object.site));
            theirs.map(|holding| holding.amount).sum::<Amount>().bytes
        };
        let scan = profile.scans().max_by_key(bytes_seen);
        let holdings = scan.map_or(&[][..], |scan| &scan.holdings);
        for (index, holding) in holdings.iter().enumerate() {
            if let Some(list) = by_site.get_mut(&holding.object.site) {
                list.push(index);
            }
        }
        for list in by_site.values_mut() {
            let blocks = |index: &usize| holdings[*index].amount.blocks;
            list.sort_by_key(|index| Reverse(blocks(index)));
            let most = list.first().map_or(0, blocks);
            list.retain(|index| blocks(index) >= most / NOTABLE);
        }
        Holders { holdings, by_site }
    }

    fn of(&self, site: SiteId) -> &[usize] {
        self.by_site.get(&site).map_or(&[], Vec::as_slice)
    }

    /// A holding and those above it, up to the one that a root points to.
    fn upwards(&self, index: usize) -> impl Iterator<Item = &'a Holding> + use<'a> {
        let holdings = self.holdings;
        std::iter::successors(holdings.get(index), move |holding| match holding.holder {
            Holder::Blocks(above) => holdings.get(above as usize),
            _ => None,
        })
    }

    /// The site's largest holding and those above it.
    fn main_path(&self, site: SiteId) -> impl Iterator<Item = &'a Holding> {
        self.of(site)
            .iter()
            .take(1)
            .flat_map(|index| self.upwards(*index))
    }

    /// The root from which most of the site's blocks are reached.
    fn root(&self, site: SiteId) -> Option<&'a Holder> {
        self.main_path(site).last().map(|holding| &holding.holder)
    }

    /// Whether the scan reached any of the site's blocks.
    pub fn saw(&self, site: SiteId) -> bool {
        !self.of(site).is_empty()
    }

    /// The sites whose blocks own this one's. A path that narrows to a few blocks on the way down
    /// is a pointer back to some shared object, and no ownership.
    pub fn owners(&self, site: SiteId) -> Vec<SiteId> {
        let mut owners = Vec::new();
        for index in self.of(site) {
            let mut narrowest = u64::MAX;
            for holding in self.upwards(*index).skip(1).take(MAX_CLIMB) {
                if holding.object.site != site && narrowest >= holding.amount.blocks / NOTABLE {
                    owners.push(holding.object.site);
                }
                narrowest = narrowest.min(holding.amount.blocks);
            }
        }
        owners
    }

    /// The table that points to most of the site's blocks, if one does.
    pub fn table(&self, site: SiteId) -> Option<&'a Holder> {
        let mut path = self.main_path(site);
        let holding = path.next()?;
        let tables = match holding.holder {
            Holder::Blocks(_) => path.next()?.amount.blocks,
            Holder::Global(_) | Holder::OlderBlockOf(_) => 1,
            _ => return None,
        };
        let entries = holding.amount.blocks.saturating_sub(holding.linked);
        (entries / TABLE >= tables).then_some(&holding.holder)
    }

    /// Whether the site's blocks are reached from a variable, or the kernel's. Other roots may be
    /// dead memory.
    pub fn is_from_a_variable(&self, site: SiteId) -> bool {
        matches!(
            self.root(site),
            Some(Holder::Global(_) | Holder::Stack(_) | Holder::ThreadLocal(_) | Holder::Kernel)
        )
    }

    /// The name of the global variable from which most of the site's blocks are reached.
    pub fn global(&self, namer: &Namer, site: SiteId) -> Option<String> {
        match *self.root(site)? {
            Holder::Global(frame) => namer.at(frame).last()?.function.clone(),
            _ => None,
        }
    }

    /// What points to most of the site's blocks.
    fn direct_holder(&self, site: SiteId) -> Option<DirectHolder<'a>> {
        let mut path = self.main_path(site);
        let holder = &path.next()?.holder;
        match holder {
            Holder::Blocks(_) => Some(DirectHolder::Blocks(path.next()?.object.site)),
            Holder::Global(_) | Holder::OlderBlockOf(_) => Some(DirectHolder::Root(holder)),
            // A stack or a mapping holds all sorts of things.
            _ => None,
        }
    }

    /// Whether one container holds the blocks of both sites, or they are linked with each other.
    pub fn have_one_holder(&self, a: SiteId, b: SiteId) -> bool {
        let Some((of_a, of_b)) = self.direct_holder(a).zip(self.direct_holder(b)) else {
            return false;
        };
        of_a == of_b || of_a == DirectHolder::Blocks(b) || of_b == DirectHolder::Blocks(a)
    }
}
