//! What keeps blocks alive, from a scan's tree of holdings, and how to say it.

use crate::blame::Blamer;
use crate::names;
use crate::place::Namer;
use crate::units::{count, number, size};
use recording::{FrameId, Holder, Holding, Object, Process, Scan, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A longer path keeps this many steps at each end.
const PATH_END: usize = 4;
/// A holding speaks for its site if it has this fraction of the site's blocks.
const NOTABLE: u64 = 5;
/// A block that points to this many others itself is a table.
const TABLE: u64 = 16;
/// How far up a path a shared holder is looked for.
const MAX_CLIMB: usize = 32;

/// What comes before the name of a mapped file that holds blocks.
pub const MAPPING_OF: &str = "the mapping of ";

/// One scan's holdings, by site.
pub struct Holders<'a> {
    holdings: &'a [Holding],
    /// The notable holdings of each site, largest first.
    by_site: FxHashMap<SiteId, Vec<usize>>,
}

impl<'a> Holders<'a> {
    /// Uses the scan that saw most of the `sites`' bytes. A tidy program frees them before the last.
    pub fn new(process: &'a Process, sites: impl Iterator<Item = SiteId>) -> Self {
        let mut by_site: FxHashMap<SiteId, Vec<usize>> = sites.map(|site| (site, Vec::new())).collect();
        let seen = |scan: &&Scan| {
            let theirs = scan.holdings.iter().filter(|holding| by_site.contains_key(&holding.object.site));
            theirs.map(|holding| holding.amount).sum::<recording::Amount>().bytes
        };
        let scan = process.earlier_scan.iter().chain(&process.scan).max_by_key(seen);
        let holdings = scan.map_or(&[][..], |scan| &scan.holdings);
        for (index, holding) in holdings.iter().enumerate() {
            by_site.entry(holding.object.site).and_modify(|list| list.push(index));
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
        let mut path = self.upwards(*self.of(site).first()?);
        let holding = path.next()?;
        let tables = match holding.holder {
            Holder::Blocks(_) => path.next()?.amount.blocks,
            Holder::Global(_) | Holder::OlderBlockOf(_) => 1,
            _ => return None,
        };
        (holding.amount.blocks.saturating_sub(holding.linked) / TABLE >= tables).then_some(&holding.holder)
    }

    /// Whether the site's blocks are reached from a variable, or the kernel's. Other roots may be dead memory.
    pub fn is_from_a_variable(&self, site: SiteId) -> bool {
        let root = self.of(site).first().and_then(|index| self.upwards(*index).last());
        root.is_some_and(|root| {
            matches!(
                root.holder,
                Holder::Global(_) | Holder::Stack(_) | Holder::ThreadLocal(_) | Holder::Kernel
            )
        })
    }

    /// The name of the global variable from which most of the site's blocks are reached.
    pub fn global(&self, namer: &Namer, site: SiteId) -> Option<String> {
        match self.upwards(*self.of(site).first()?).last()?.holder {
            Holder::Global(frame) => namer.at(frame).last()?.function.clone(),
            _ => None,
        }
    }

    /// A holding, with those below it whose sites have the same `source`. An unrolled loop makes
    /// several sites of one line, and a list then runs through each in turn.
    fn merged<S: PartialEq>(&self, top: &Holding, source: impl Fn(SiteId) -> S) -> Holding {
        let (mut whole, wanted, mut members) = (top.clone(), source(top.object.site), Vec::new());
        for (holding, index) in self.holdings.iter().zip(0..) {
            let is_below = matches!(holding.holder, Holder::Blocks(above) if members.contains(&above));
            if std::ptr::eq(holding, top) {
                members.push(index);
            } else if is_below && members.len() < MAX_CLIMB && source(holding.object.site) == wanted {
                members.push(index);
                whole.amount += holding.amount;
                whole.linked = whole.linked.saturating_add(holding.amount.blocks);
                whole.depth = whole.depth.saturating_add(top.depth);
            }
        }
        whole
    }

    /// The steps from a root to most of the site's blocks.
    pub fn path(&self, namer: &Namer, blamer: &mut Blamer, site: SiteId) -> Vec<String> {
        let Some(index) = self.of(site).first() else { return Vec::new() };
        let source = |site: SiteId| -> Vec<_> {
            let places = namer.of(blamer.process.stack(site));
            places.iter().map(|place| (place.label(), place.line.ok_or(place.offset))).collect()
        };
        let mut path: Vec<_> = self.upwards(*index).collect();
        path.reverse();
        let runs = path.chunk_by(|a, b| source(a.object.site) == source(b.object.site));
        let path: Vec<_> = runs.map(|run| self.merged(run[0], source)).collect();
        let own = source(site);
        let is_own: Vec<_> = path.iter().map(|holding| source(holding.object.site) == own).collect();
        let Some(first) = path.first() else { return Vec::new() };
        let steps = shortened(&path.iter().zip(is_own).collect::<Vec<_>>(), |(holding, is_own)| {
            // The finding's own stack already says where its blocks come from.
            let is_own = *is_own && holding.object.class.is_none();
            step(holding, if is_own { String::new() } else { identify(namer, blamer, holding.object) })
        });
        [root(namer, &first.holder)].into_iter().chain(steps).collect()
    }
}

/// The blocks of a loop of pointers, and the first one again.
pub fn cycle(namer: &Namer, blamer: &mut Blamer, objects: &[Object]) -> Vec<String> {
    let closed: Vec<_> = objects.iter().chain(objects.first()).collect();
    shortened(&closed, |object| match object.class {
        Some(class) => class_name(namer, class),
        None => format!("block{}", identify(namer, blamer, **object)),
    })
}

/// Describes both ends of a long path, and counts the rest.
fn shortened<T>(steps: &[T], describe: impl FnMut(&T) -> String) -> Vec<String> {
    let Some(skipped) = steps.len().checked_sub(2 * PATH_END).filter(|skipped| *skipped > 1) else {
        return steps.iter().map(describe).collect();
    };
    let ends = steps[..PATH_END].iter().chain(&steps[PATH_END + skipped..]);
    let mut described: Vec<_> = ends.map(describe).collect();
    described.insert(PATH_END, format!("{} more steps", number(skipped as u64)));
    described
}

fn root(namer: &Namer, holder: &Holder) -> String {
    match holder {
        Holder::Global(frame) => namer.at(*frame).last().map(|place| place.label()).unwrap_or_default(),
        Holder::Stack(thread) => format!("the stack of thread {thread}"),
        Holder::ThreadLocal(thread) => format!("a thread-local variable of {thread}"),
        Holder::Mapping(name, bytes) if name.is_empty() => format!("a mapping of {}", size(*bytes)),
        Holder::Mapping(name, _) => format!("{MAPPING_OF}{name}"),
        Holder::OlderBlockOf(frame) => format!("{} → an older block", root(namer, &Holder::Global(*frame))),
        Holder::OlderBlock => "a block from before tracking began".into(),
        Holder::Kernel => "the kernel".into(),
        Holder::Runtime | Holder::Blocks(_) => "the runtime".into(),
    }
}

fn step(holding: &Holding, identity: String) -> String {
    let blocks = holding.amount.blocks;
    // A balanced tree is about as deep as the logarithm of its size, and lists are far deeper.
    let is_deep = holding.depth > 4 * u64::from(blocks.max(1).ilog2()) || holding.depth >= blocks / 2;
    let chains = blocks.saturating_sub(holding.linked);
    match (blocks > 2 && chains <= blocks / 3, if is_deep { "list" } else { "tree" }) {
        (true, shape) if chains <= 2 => format!("{shape} of {}{identity}", number(blocks)),
        (true, _) => format!("{}{identity} in {}", count(blocks, "block"), count(chains, "chain")),
        (false, _) => format!("{}{identity}", count(blocks, "block")),
    }
}

/// What follows a number of blocks: their class, or else the function that allocated them.
fn identify(namer: &Namer, blamer: &mut Blamer, object: Object) -> String {
    if let Some(class) = object.class {
        return format!(" ({})", class_name(namer, class));
    }
    blamer.maker(object.site).map(|function| format!(" from {function}")).unwrap_or_default()
}

fn class_name(namer: &Namer, vtable: FrameId) -> String {
    let places = namer.at(vtable);
    let Some(place) = places.last() else { return String::new() };
    let name = place.function.as_deref().unwrap_or_default();
    let class =
        name.strip_prefix("vtable for ").or_else(|| name.strip_prefix("{vtable(")?.strip_suffix(")}"));
    match class {
        // `make_shared` puts the object in its control block, whose class has it as first argument.
        Some(class) => names::shorten(names::shared_object(class).unwrap_or(class)),
        None => place.label(),
    }
}
