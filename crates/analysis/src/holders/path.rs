//! The path from a root to a finding's blocks, as data.

use super::{Holders, MAX_CLIMB};
use crate::stacks::{Blamer, Namer, Place, names};
use recording::{FrameId, Holder, Holding, Object, SiteId};

/// A longer path keeps this many steps at each end.
const PATH_END: usize = 4;

/// One step of a path, or of a loop.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Where the path begins.
    Root(Root),
    /// Blocks that the step before points to.
    Blocks {
        /// How many.
        count: u64,
        /// How they point to each other.
        layout: Layout,
        /// What they are, unless the finding's own stack says so.
        identity: Option<Identity>,
    },
    /// One block of a loop.
    Link(Option<Identity>),
    /// So many steps are left out.
    Skipped(usize),
}

/// What is no block, and points to one.
#[derive(Clone, Debug, PartialEq)]
pub enum Root {
    /// The global variable with this name.
    Global(String),
    /// A block from before tracking began, and the global variable that points to it.
    OlderBlock(Option<String>),
    /// The stack or the registers of the thread with this name.
    Stack(String),
    /// The thread-local storage of the thread with this name.
    ThreadLocal(String),
    /// The mapping of the file with this name.
    MappedFile(String),
    /// A mapping of this size, with no file.
    Mapping(u64),
    /// The kernel.
    Kernel,
    /// The allocator, the loader or the C library.
    Runtime,
}

/// How the blocks of one step point to each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Hardly or not at all.
    Apart,
    /// As a list.
    List,
    /// As a tree.
    Tree,
    /// In so many lists or trees.
    Chains(u64),
}

/// What is known of some blocks.
#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    /// Their class.
    Class(String),
    /// The function that allocated them.
    Maker(String),
}

/// One place of a stack, whichever copy of its line the compiler ran.
#[derive(PartialEq)]
enum Line {
    Numbered(String, u32),
    Address(String, u64),
}

/// The lines of a site's stack. An unrolled loop makes several sites of the same lines.
fn lines(blamer: &Blamer, site: SiteId) -> Vec<Line> {
    let line = |place: &Place| match place.line {
        Some(number) => Line::Numbered(place.label(), number),
        None => Line::Address(place.label(), place.offset),
    };
    let places = blamer.namer.of(blamer.profile.stack(site));
    places.iter().map(line).collect()
}

impl Holders<'_> {
    /// A holding, with those below it whose sites have the same lines. A list that an unrolled loop
    /// built runs through each of its sites in turn.
    fn merged(&self, blamer: &Blamer, top: &Holding) -> Holding {
        let wanted = lines(blamer, top.object.site);
        let mut whole = top.clone();
        let mut members = Vec::new();
        for (holding, index) in self.holdings.iter().zip(0..) {
            let is_below =
                matches!(holding.holder, Holder::Blocks(above) if members.contains(&above));
            if std::ptr::eq(holding, top) {
                members.push(index);
            } else if is_below
                && members.len() < MAX_CLIMB
                && lines(blamer, holding.object.site) == wanted
            {
                members.push(index);
                whole.amount += holding.amount;
                whole.linked = whole.linked.saturating_add(holding.amount.blocks);
                whole.depth = whole.depth.saturating_add(top.depth);
            }
        }
        whole
    }

    /// The steps from a root to most of the site's blocks.
    pub fn path(&self, blamer: &mut Blamer, site: SiteId) -> Vec<Step> {
        let mut holdings = Vec::from_iter(self.main_path(site));
        holdings.reverse();
        let Some(first) = holdings.first() else {
            return Vec::new();
        };
        let root = Step::Root(root(blamer.namer, &first.holder));
        let runs =
            holdings.chunk_by(|a, b| lines(blamer, a.object.site) == lines(blamer, b.object.site));
        let merged = Vec::from_iter(runs.map(|run| self.merged(blamer, run[0])));
        let own_lines = lines(blamer, site);
        let steps = shortened(&merged, |holding| {
            // The finding's own stack already says where its blocks come from.
            let is_own = lines(blamer, holding.object.site) == own_lines;
            if is_own && holding.object.class.is_none() {
                return blocks(holding, None);
            }
            blocks(holding, identify(blamer, holding.object))
        });
        [root].into_iter().chain(steps).collect()
    }
}

/// The blocks of a loop of pointers, and the first one again.
pub fn cycle(blamer: &mut Blamer, objects: &[Object]) -> Vec<Step> {
    let closed: Vec<_> = objects.iter().chain(objects.first()).collect();
    shortened(&closed, |object| Step::Link(identify(blamer, **object)))
}

/// Describes both ends of a long path, and counts the rest.
fn shortened<T>(steps: &[T], describe: impl FnMut(&T) -> Step) -> Vec<Step> {
    let skipped = steps.len().saturating_sub(2 * PATH_END);
    // Saying that one step is left out takes as much room as the step.
    if skipped <= 1 {
        return steps.iter().map(describe).collect();
    }
    let ends = steps[..PATH_END].iter().chain(&steps[PATH_END + skipped..]);
    let mut described: Vec<_> = ends.map(describe).collect();
    described.insert(PATH_END, Step::Skipped(skipped));
    described
}

fn root(namer: &Namer, holder: &Holder) -> Root {
    let variable = |frame: &FrameId| namer.at(*frame).last().map(|place| place.label());
    match holder {
        Holder::Global(frame) => Root::Global(variable(frame).unwrap_or_default()),
        Holder::Stack(thread) => Root::Stack(thread.clone()),
        Holder::ThreadLocal(thread) => Root::ThreadLocal(thread.clone()),
        Holder::Mapping(name, bytes) if name.is_empty() => Root::Mapping(*bytes),
        Holder::Mapping(name, _) => Root::MappedFile(name.clone()),
        Holder::OlderBlockOf(frame) => Root::OlderBlock(variable(frame)),
        Holder::OlderBlock => Root::OlderBlock(None),
        Holder::Kernel => Root::Kernel,
        Holder::Runtime | Holder::Blocks(_) => Root::Runtime,
    }
}

fn blocks(holding: &Holding, identity: Option<Identity>) -> Step {
    let count = holding.amount.blocks;
    // A balanced tree is about as deep as the logarithm of its size, and lists are far deeper.
    let is_deep = holding.depth > 4 * u64::from(count.max(1).ilog2()) || holding.depth >= count / 2;
    let chains = count.saturating_sub(holding.linked);
    let are_few_linked = chains > count / 3;
    let layout = if count <= 2 || are_few_linked {
        Layout::Apart
    } else if chains > 2 {
        Layout::Chains(chains)
    } else if is_deep {
        Layout::List
    } else {
        Layout::Tree
    };
    Step::Blocks {
        count,
        layout,
        identity,
    }
}

/// The class of some blocks, or else the function that allocated them.
fn identify(blamer: &mut Blamer, object: Object) -> Option<Identity> {
    match object.class {
        Some(class) => Some(Identity::Class(class_name(blamer.namer, class))),
        None => blamer.maker(object.site).map(Identity::Maker),
    }
}

fn class_name(namer: &Namer, vtable: FrameId) -> String {
    let places = namer.at(vtable);
    let Some(place) = places.last() else {
        return String::new();
    };
    let name = place.function.as_deref().unwrap_or_default();
    let class = name
        .strip_prefix("vtable for ")
        .or_else(|| name.strip_prefix("{vtable(")?.strip_suffix(")}"));
    match class {
        // `make_shared` puts the object in its control block, whose first argument is its class.
        Some(class) => names::shorten(names::shared_object(class).unwrap_or(class)),
        None => place.label(),
    }
}
