//! Picks the frame that a person would open.
//!
//! The runtime is skipped by name. Allocation wrappers are skipped by evidence: a wrapper also
//! serves callers that do not leak, so the fault lies with the caller that does. A helper whose
//! callers all leak is blamed itself.

use crate::Trace;
use crate::place::{Namer, Place, VENDORED_SOURCES, plain};
use recording::{FrameId, Origin, Profile, SiteId, Stack};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::rc::Rc;

/// How many functions with one caller each may lie between the allocator and a wrapper.
const MAX_INNER_HELPERS: usize = 3;
/// How many other frames are resolved to find the other callers of an inlined function.
const MAX_INLINED_PEERS: usize = 64;
/// A function with this many callers says little about the blocks that it allocates.
const MANY_CALLERS: usize = 6;

/// How many blocks a site allocated, and how many of them leak.
#[derive(Clone, Copy, Default)]
pub struct Health {
    pub allocated: u64,
    pub leaked: u64,
}

impl std::ops::AddAssign for Health {
    fn add_assign(&mut self, other: Health) {
        self.allocated = self.allocated.saturating_add(other.allocated);
        self.leaked = self.leaked.saturating_add(other.leaked);
    }
}

/// What a function's callers did with the blocks that it allocated for them.
#[derive(Clone, Copy, Default)]
struct Callers {
    healthy: usize,
    leaky: usize,
    of_healthy: Health,
    of_leaky: Health,
}

impl Callers {
    fn of(healths: impl Iterator<Item = Health>) -> Self {
        let mut callers = Callers::default();
        for health in healths.filter(|health| health.allocated > 0) {
            let (count, sum) = match health.leaked {
                0 => (&mut callers.healthy, &mut callers.of_healthy),
                _ => (&mut callers.leaky, &mut callers.of_leaky),
            };
            *count += 1;
            *sum += health;
        }
        callers
    }

    /// `behind_helpers` says that calling this function a wrapper would clear some inner ones too.
    fn show_a_wrapper(self, behind_helpers: bool) -> bool {
        let share = self.of_leaky.leaked as f64 / self.of_leaky.allocated.max(1) as f64;
        if share < 0.5 {
            // A function that leaks on a rare path also has callers that were merely lucky.
            let expected = share * self.of_healthy.allocated as f64;
            expected >= 3.0 && self.healthy >= self.leaky.max(if behind_helpers { 8 } else { 2 })
        } else if behind_helpers {
            self.healthy >= self.leaky.max(2)
        } else {
            self.healthy >= 2 && self.healthy * 2 >= self.leaky
        }
    }
}

/// The sites whose stacks begin with the same frames, by their next frame.
struct Group {
    branches: FxHashMap<FrameId, Branch>,
    /// The branches as callers.
    callers: Callers,
}

#[derive(Default)]
struct Branch {
    health: Health,
    /// Each site, and its stack beyond this branch's frame.
    members: Vec<(SiteId, Stack)>,
}

pub struct Blamer<'a> {
    namer: &'a Namer<'a>,
    pub profile: &'a Profile,
    health: Vec<Health>,
    /// The groups that were needed so far, by their common frames.
    groups: FxHashMap<Vec<FrameId>, Rc<Group>>,
}

impl<'a> Blamer<'a> {
    /// `health` has an entry for each site.
    pub fn new(namer: &'a Namer<'a>, profile: &'a Profile, health: Vec<Health>) -> Self {
        Blamer {
            namer,
            profile,
            health,
            groups: FxHashMap::default(),
        }
    }

    fn group(&mut self, inner: &[FrameId]) -> Rc<Group> {
        if let Some(group) = self.groups.get(inner) {
            return group.clone();
        }
        let members = match inner.split_last() {
            Some((last, before)) => self
                .group(before)
                .branches
                .get(last)
                .map(|branch| branch.members.clone())
                .unwrap_or_default(),
            None => self
                .profile
                .site_ids()
                .map(|site| (site, self.profile.stack(site)))
                .collect(),
        };
        let mut branches: FxHashMap<FrameId, Branch> = FxHashMap::default();
        for (site, stack) in members {
            if let Stack::Node(node) = stack {
                let node = self.namer.recording.nodes[node.index()];
                let branch = branches.entry(node.frame).or_default();
                branch.health += self.health[site.index()];
                branch.members.push((site, node.callers));
            }
        }
        let callers = Callers::of(branches.values().map(|branch| branch.health));
        self.groups
            .entry(inner.to_vec())
            .or_insert(Rc::new(Group { branches, callers }))
            .clone()
    }

    /// The callers of the function at `places[index]`.
    fn callers(&mut self, places: &[Place], index: usize) -> Callers {
        let frames: Vec<FrameId> = places[..=index]
            .iter()
            .filter(|place| !place.inlined)
            .map(|place| place.frame)
            .collect();
        let group = self.group(&frames);
        let place = &places[index];
        if !place.inlined {
            return group.callers;
        }
        // Each caller of an inlined function has a copy at its own address, so compare names.
        let recording = self.namer.recording;
        let chain = &places[places[..index]
            .iter()
            .rposition(|inner| !inner.inlined)
            .map_or(0, |outer| outer + 1)..=index];
        let module = recording.frames[place.frame.index()].module;
        let mut peers: Vec<_> = group
            .branches
            .iter()
            .filter(|(frame, _)| recording.frames[frame.index()].module == module)
            .collect();
        peers.sort_by_key(|(frame, branch)| {
            (
                **frame != place.frame,
                Reverse(branch.health.allocated),
                **frame,
            )
        });
        let mut by_caller: FxHashMap<_, Health> = FxHashMap::default();
        for (frame, branch) in peers.into_iter().take(MAX_INLINED_PEERS) {
            let theirs = self.namer.at(*frame);
            if let Some(own) = theirs
                .iter()
                .position(|their| their.function == place.function)
                .filter(|own| *own == chain.len() - 1)
            {
                let caller = theirs
                    .get(own + 1)
                    .map(|caller| (caller.function.clone(), caller.line));
                *by_caller.entry(caller).or_default() += branch.health;
            }
        }
        Callers::of(by_caller.into_values())
    }

    /// The stack of a leaking site, and its culprit.
    pub fn trace(&mut self, site: SiteId) -> Trace {
        self.beyond_wrappers(site, Callers::show_a_wrapper)
    }

    /// The function that says best what a site's blocks are: the first that has a name, and does not
    /// allocate for many callers.
    pub fn maker(&mut self, site: SiteId) -> Option<String> {
        let trace = self.beyond_wrappers(site, |callers, _| {
            callers.healthy + callers.leaky >= MANY_CALLERS
        });
        let is_named = |place: &&Place| place.function.is_some() && place.origin != Origin::Runtime;
        trace
            .places
            .iter()
            .skip(trace.blamed)
            .find(is_named)
            .or(trace.blame())
            .map(Place::label)
    }

    fn beyond_wrappers(
        &mut self,
        site: SiteId,
        is_wrapper: impl Fn(Callers, bool) -> bool,
    ) -> Trace {
        let mut trace = innermost(self.namer, self.profile.stack(site));
        let places = &trace.places;
        let candidates: Vec<usize> = (0..places.len())
            .filter(|index| places[*index].origin != Origin::Runtime)
            .collect();
        let mut helpers = 0;
        for pair in candidates.windows(2) {
            // The user's function that a framework calls is a task or a callback, and no wrapper.
            if places[pair[0]].origin == Origin::Program
                && places[pair[1]].origin != Origin::Program
            {
                break;
            }
            let callers = self.callers(places, pair[0]);
            if is_wrapper(callers, helpers > 0) {
                (trace.blamed, helpers) = (pair[1], 0);
            } else if callers.healthy == 0 && callers.leaky <= 1 && helpers < MAX_INNER_HELPERS {
                helpers += 1;
            } else {
                break;
            }
        }
        prefer_own_code(trace)
    }
}

/// Another tool's stack goes on inside the allocator, which a program may have linked in. Its
/// functions have reserved names, and end at the one that the program called.
fn mark_allocator(places: &mut [Place]) {
    fn name(place: &Place) -> &str {
        place.short.as_deref().unwrap_or_default()
    }
    let is_entry = |place: &Place| {
        [
            "malloc",
            "calloc",
            "realloc",
            "operator new",
            "operator new[]",
        ]
        .contains(&name(place))
    };
    let inner = places.iter().take_while(|place| {
        place.origin == Origin::Runtime || name(place).starts_with('_') || is_entry(place)
    });
    let inside = inner
        .enumerate()
        .filter(|(_, place)| is_entry(place))
        .last()
        .map_or(0, |(index, _)| index + 1);
    // Rust reaches the program's global allocator through these.
    let is_shim = |place: &Place| {
        let name = name(place).rsplit("::").next().unwrap_or_default();
        ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc"].contains(&name)
    };
    let inside = places
        .iter()
        .position(is_shim)
        .map_or(inside, |shim| inside.max(shim + 1));
    places[..inside]
        .iter_mut()
        .for_each(|place| place.origin = Origin::Runtime);
}

/// A project's copy of a library is not the user's code. The whole project may lie in a folder of such a
/// name, so only the frames count that lie in more of them than the others.
fn mark_vendored(places: &mut [Place]) {
    let depth = |place: &Place| {
        let path = plain(
            place
                .file
                .as_deref()
                .filter(|_| place.origin == Origin::Program)?,
        );
        Some(
            VENDORED_SOURCES
                .iter()
                .map(|folder| path.matches(folder).count())
                .sum::<usize>(),
        )
    };
    let least = places.iter().filter_map(depth).min();
    for place in places.iter_mut().filter(|place| depth(place) > least) {
        place.origin = Origin::System;
    }
}

fn innermost(namer: &Namer, stack: Stack) -> Trace {
    let mut places = namer.of(stack);
    mark_allocator(&mut places);
    mark_vendored(&mut places);
    let blamed = places
        .iter()
        .position(|place| place.origin != Origin::Runtime)
        .unwrap_or(0);
    Trace {
        places,
        blamed,
        end: namer.recording.end_of(stack),
    }
}

/// A block from a library is almost always the caller's to free. And a framework that calls the user's
/// code, such as an executor, is not at fault for what that code allocates.
fn prefer_own_code(mut trace: Trace) -> Trace {
    let is_own = |index: &usize| trace.places[*index].origin == Origin::Program;
    let caller = (trace.blamed..trace.places.len()).find(is_own);
    trace.blamed = caller
        .or((0..trace.blamed).rfind(is_own))
        .unwrap_or(trace.blamed);
    trace
}

/// The stack of blocks that are not known to leak, and the frame to open.
pub fn without_evidence(namer: &Namer, stack: Stack) -> Trace {
    prefer_own_code(innermost(namer, stack))
}
