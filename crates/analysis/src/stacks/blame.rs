//! Picks the frame that a person would open.
//!
//! The runtime is skipped by name. Allocation wrappers are skipped by evidence: a wrapper also
//! serves callers that do not leak, so the fault lies with the caller that does. A helper whose
//! callers all leak is blamed itself.

use super::namer::Namer;
use super::place::Place;
use super::trace::Trace;
use recording::{FrameId, Profile, SiteId, Stack, Totals};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::rc::Rc;

/// How many functions with one caller each may lie between the allocator and a wrapper.
const MAX_INNER_HELPERS: usize = 3;
/// How many other frames are resolved to find the other callers of an inlined function.
const MAX_INLINED_PEERS: usize = 64;
/// A function with this many callers says little about the blocks that it allocates.
const MANY_CALLERS: usize = 6;
/// A wrapper has at least this many healthy callers. One may be the exception.
const HEALTHY_CALLERS: usize = 2;
/// It takes this many if the leak is rare and calling it a wrapper would clear inner helpers too.
const HEALTHY_CALLERS_BEHIND_HELPERS: usize = 8;
/// A leak is rare if its callers free more than they leak.
const RARE_SHARE: f64 = 0.5;
/// Where this many leaks are expected, luck gives none only once in twenty times.
const LEAKS_BEYOND_LUCK: f64 = 3.0;

/// How many blocks a site allocated, and how many of them leak.
#[derive(Clone, Copy, Default)]
pub struct LeakCount {
    pub allocated: u64,
    pub leaked: u64,
}

impl LeakCount {
    /// The count of a site that is not known to leak.
    pub fn healthy(site: &Totals) -> Self {
        LeakCount {
            allocated: site.allocated.blocks,
            leaked: 0,
        }
    }
}

impl std::ops::AddAssign for LeakCount {
    fn add_assign(&mut self, other: LeakCount) {
        self.allocated = self.allocated.saturating_add(other.allocated);
        self.leaked = self.leaked.saturating_add(other.leaked);
    }
}

/// What a function's callers did with the blocks that it allocated for them.
#[derive(Clone, Copy, Default)]
struct Callers {
    healthy: usize,
    leaky: usize,
    of_healthy: LeakCount,
    of_leaky: LeakCount,
}

impl Callers {
    fn of(counts: impl Iterator<Item = LeakCount>) -> Self {
        let mut callers = Callers::default();
        for count in counts.filter(|count| count.allocated > 0) {
            if count.leaked == 0 {
                callers.healthy += 1;
                callers.of_healthy += count;
            } else {
                callers.leaky += 1;
                callers.of_leaky += count;
            }
        }
        callers
    }

    /// `behind_helpers` says that calling this function a wrapper would clear some inner ones too.
    fn show_a_wrapper(self, behind_helpers: bool) -> bool {
        let leaked_share = self.of_leaky.leaked as f64 / self.of_leaky.allocated.max(1) as f64;
        let are_most_healthy = self.healthy >= self.leaky;
        if leaked_share < RARE_SHARE {
            // A function that leaks on a rare path also has callers that were merely lucky.
            let expected_leaks = leaked_share * self.of_healthy.allocated as f64;
            let needed = if behind_helpers {
                HEALTHY_CALLERS_BEHIND_HELPERS
            } else {
                HEALTHY_CALLERS
            };
            return expected_leaks >= LEAKS_BEYOND_LUCK
                && are_most_healthy
                && self.healthy >= needed;
        }
        let is_a_third_healthy = 2 * self.healthy >= self.leaky;
        let are_enough_healthy = are_most_healthy || is_a_third_healthy && !behind_helpers;
        self.healthy >= HEALTHY_CALLERS && are_enough_healthy
    }

    fn are_many(self) -> bool {
        self.healthy + self.leaky >= MANY_CALLERS
    }

    /// Whether the function serves only the leaking stack, so that its callers say nothing of it.
    fn show_a_helper(self) -> bool {
        self.healthy == 0 && self.leaky <= 1
    }
}

/// A node of the bottom-up call tree: the sites whose stacks begin with the same frames.
struct CallTreeNode {
    /// Those sites by their next frame.
    branches: FxHashMap<FrameId, Branch>,
    /// The branches as callers.
    callers: Callers,
}

#[derive(Default)]
struct Branch {
    count: LeakCount,
    /// Each site, and its stack beyond this branch's frame.
    members: Vec<(SiteId, Stack)>,
}

/// Blames the sites of one profile.
pub struct Blamer<'a> {
    pub namer: &'a Namer<'a>,
    pub profile: &'a Profile,
    counts: Vec<LeakCount>,
    /// The nodes that were needed so far, by their common frames.
    tree: FxHashMap<Vec<FrameId>, Rc<CallTreeNode>>,
}

impl<'a> Blamer<'a> {
    /// `counts` has an entry for each site.
    pub fn new(namer: &'a Namer<'a>, profile: &'a Profile, counts: Vec<LeakCount>) -> Self {
        Blamer {
            namer,
            profile,
            counts,
            tree: FxHashMap::default(),
        }
    }

    /// The stack of a leaking site, and its culprit.
    pub fn trace(&mut self, site: SiteId) -> Trace {
        self.beyond_wrappers(site, Callers::show_a_wrapper)
    }

    /// The function that says best what a site's blocks are: the first that has a name, and does
    /// not allocate for many callers.
    pub fn maker(&mut self, site: SiteId) -> Option<String> {
        let trace = self.beyond_wrappers(site, |callers, _| callers.are_many());
        let is_named = |place: &&Place| place.function.is_some() && !place.is_runtime();
        let named = trace.places.iter().skip(trace.blamed).find(is_named);
        named.or(trace.blame()).map(Place::label)
    }

    /// Moves the blame outwards past each function that `is_wrapper`.
    fn beyond_wrappers(
        &mut self,
        site: SiteId,
        is_wrapper: impl Fn(Callers, bool) -> bool,
    ) -> Trace {
        let mut trace = Trace::blaming_the_innermost(self.namer, self.profile.stack(site));
        let places = &trace.places;
        let blamable =
            Vec::from_iter((0..places.len()).filter(|index| !places[*index].is_runtime()));
        let mut helpers = 0;
        for (&function, &caller) in blamable.iter().zip(blamable.iter().skip(1)) {
            // The user's function that a framework calls is a task or a callback, and no wrapper.
            if places[function].is_own() && !places[caller].is_own() {
                break;
            }
            let callers = self.callers(&places[..=function]);
            if is_wrapper(callers, helpers > 0) {
                trace.blamed = caller;
                helpers = 0;
            } else if callers.show_a_helper() && helpers < MAX_INNER_HELPERS {
                helpers += 1;
            } else {
                break;
            }
        }
        trace.preferring_own_code()
    }

    /// The callers of the outermost of these `places`, which begin at the allocator.
    fn callers(&mut self, places: &[Place]) -> Callers {
        let whole_frames = places.iter().filter(|place| !place.inlined);
        let node = self.node(&Vec::from_iter(whole_frames.map(|place| place.frame)));
        match places {
            [inner @ .., function] if function.inlined => {
                let depth = inner.iter().rev().take_while(|place| place.inlined).count();
                self.callers_of_inlined(&node, function, depth)
            }
            _ => node.callers,
        }
    }

    /// Each caller of an inlined function has a copy at its own address, so this compares names.
    /// `depth` more functions are inlined into this one.
    fn callers_of_inlined(&self, node: &CallTreeNode, function: &Place, depth: usize) -> Callers {
        let module_of = |frame: FrameId| self.namer.recording.frames[frame.index()].module;
        let mut peers = Vec::from_iter(&node.branches);
        peers.retain(|(frame, _)| module_of(**frame) == module_of(function.frame));
        // Its own frame comes first, and then the busiest.
        peers.sort_by_key(|(frame, branch)| {
            (
                **frame != function.frame,
                Reverse(branch.count.allocated),
                **frame,
            )
        });
        let mut by_caller: FxHashMap<_, LeakCount> = FxHashMap::default();
        for (frame, branch) in peers.into_iter().take(MAX_INLINED_PEERS) {
            let places = self.namer.at(*frame);
            let copy = places
                .iter()
                .position(|place| place.function == function.function);
            if copy == Some(depth) {
                let caller = places.get(depth + 1);
                let key = caller.map(|caller| (caller.function.clone(), caller.line));
                *by_caller.entry(key).or_default() += branch.count;
            }
        }
        Callers::of(by_caller.into_values())
    }

    /// The node of the sites whose stacks begin with the `inner` frames.
    fn node(&mut self, inner: &[FrameId]) -> Rc<CallTreeNode> {
        if let Some(node) = self.tree.get(inner) {
            return node.clone();
        }
        let mut branches: FxHashMap<FrameId, Branch> = FxHashMap::default();
        for (site, stack) in self.members(inner) {
            if let Stack::Node(id) = stack {
                let next = self.namer.recording.nodes[id.index()];
                let branch = branches.entry(next.frame).or_default();
                branch.count += self.counts[site.index()];
                branch.members.push((site, next.callers));
            }
        }
        let callers = Callers::of(branches.values().map(|branch| branch.count));
        let node = Rc::new(CallTreeNode { branches, callers });
        self.tree.insert(inner.to_vec(), node.clone());
        node
    }

    /// The sites whose stacks begin with the `inner` frames, each with the rest of its stack.
    fn members(&mut self, inner: &[FrameId]) -> Vec<(SiteId, Stack)> {
        let Some((last, before)) = inner.split_last() else {
            let sites = self.profile.site_ids();
            return sites.map(|site| (site, self.profile.stack(site))).collect();
        };
        match self.node(before).branches.get(last) {
            Some(branch) => branch.members.clone(),
            None => Vec::new(),
        }
    }
}
