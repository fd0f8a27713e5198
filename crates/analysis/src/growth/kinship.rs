//! Whether two candidates have one cause.
//!
//! A scan gives the best evidence: one candidate's blocks own the other's, or one table points to both.
//! Without it there are the stacks, and the counts. What one operation leaks is allocated under one
//! function, and in fixed proportions. But every stack passes through a program's main loop, so a
//! function under which nearly everything is allocated explains nothing.

use super::cause::Member;
use super::survey::{Candidate, Survey};
use crate::holders::Holders;
use crate::lost::culprit;
use crate::model::{Outcome, Shape};
use crate::place::Namer;
use recording::{NodeId, Origin, SiteId, Stack};

/// A call with this share of the process's allocations under it is its main loop.
const MAIN_LOOP: f64 = 0.9;
/// A call explains all growth under it if this share of the blocks allocated there is kept, and
/// weak growth from the smaller share on, or if it has at most that share of all allocations.
const MOSTLY_KEPT: f64 = 1.0 / 3.0;
const PARTLY_KEPT: f64 = 0.1;
/// A cause with this many candidates is a structure, which may take in blocks from elsewhere.
const STRUCTURE: usize = 3;
/// The most bytes that a table spends on each block that it points to.
pub const TABLE_ENTRY: f64 = 64.0;

/// The function in which two stacks part.
pub struct Fork {
    /// The share of the process's allocations that are under it.
    share: f64,
    /// The share of those that were kept.
    kept: f64,
    /// How many calls of the program's own lead to it. None lead to a thread's first function.
    depth: usize,
    /// Where each stack goes on.
    branches: [NodeId; 2],
}

pub struct Kinship<'a> {
    pub namer: &'a Namer<'a>,
    pub survey: &'a Survey<'a>,
    pub holders: &'a Holders<'a>,
    /// The blocks that were allocated lately under each node, and those of them that were kept.
    under: Vec<(f32, f32)>,
    allocations: f64,
}

/// A member with what is compared again and again.
pub struct Subject<'a> {
    pub member: Member<'a>,
    /// Its stack, outermost first.
    pub path: Vec<NodeId>,
    pub global: Option<String>,
    pub owners: Vec<SiteId>,
}

impl Subject<'_> {
    pub fn site(&self) -> SiteId {
        self.member.candidate.site
    }

    /// Whether it can neither vouch for others, nor be expected to keep step with them.
    pub fn is_weak(&self) -> bool {
        self.member.candidate.is_buffer() || self.member.candidate.outcome != Outcome::Leak
    }
}

impl<'a> Kinship<'a> {
    pub fn new(namer: &'a Namer<'a>, survey: &'a Survey<'a>, holders: &'a Holders<'a>) -> Self {
        let nodes = &namer.recording.nodes;
        let (mut under, mut allocations) = (vec![(0f32, 0f32); nodes.len()], 0.0);
        let add = |under: &mut [(f32, f32)], stack: Stack, (all, kept): (f32, f32)| {
            if let Stack::Node(node) = stack {
                under[node.index()].0 += all;
                under[node.index()].1 += kept;
            }
        };
        for (site, outline) in survey.owner.sites.iter().zip(&survey.outlines) {
            add(
                &mut under,
                site.stack,
                (
                    outline.recent_allocations as f32,
                    outline.gain().blocks as f32,
                ),
            );
            allocations += outline.recent_allocations as f64;
        }
        for (index, node) in nodes.iter().enumerate().rev() {
            let sums = under[index];
            add(&mut under, node.callers, sums);
        }
        Kinship {
            namer,
            survey,
            holders,
            under,
            allocations,
        }
    }

    pub fn path(&self, site: SiteId) -> Vec<NodeId> {
        let node = |stack| {
            if let Stack::Node(node) = stack {
                Some(node)
            } else {
                None
            }
        };
        let callers = |inner: &NodeId| node(self.namer.recording.nodes[inner.index()].callers);
        let mut path: Vec<_> =
            std::iter::successors(node(self.survey.owner.stack(site)), callers).collect();
        path.reverse();
        path
    }

    fn function(&self, node: NodeId) -> (Option<String>, Origin) {
        let places = self
            .namer
            .at(self.namer.recording.nodes[node.index()].frame);
        places.last().map_or((None, Origin::Runtime), |place| {
            (place.function.clone(), place.origin)
        })
    }

    /// The frames of `known` must have been named already.
    pub fn fork(&self, known: &[NodeId], other: &[NodeId]) -> Option<Fork> {
        let shared = known.iter().zip(other).take_while(|(a, b)| a == b).count();
        let branches = [*known.get(shared)?, *other.get(shared)?];
        let (all, kept) = self.under[known[..shared].last()?.index()];
        let is_own = |node: &&NodeId| {
            let places = self
                .namer
                .at(self.namer.recording.nodes[node.index()].frame);
            places.iter().any(|place| place.origin != Origin::Runtime)
        };
        Some(Fork {
            share: f64::from(all) / self.allocations.max(1.0),
            kept: f64::from(kept / all.max(1.0)),
            depth: known[..shared]
                .iter()
                .rev()
                .filter(is_own)
                .take(STRUCTURE)
                .count(),
            branches,
        })
    }

    /// Whether both stacks go on in one function. A call through a pointer may reach several.
    fn is_one_function(&self, fork: &Fork) -> bool {
        self.function(fork.branches[0]) == self.function(fork.branches[1])
    }

    pub fn explains_weak_growth(&self, fork: &Fork) -> bool {
        fork.depth > 0
            && fork.share < MAIN_LOOP
            && (fork.kept >= PARTLY_KEPT || fork.share <= PARTLY_KEPT)
            && self.is_one_function(fork)
    }

    pub fn share_a_holder(&self, a: &Subject, b: &Subject) -> bool {
        let table = self.holders.table(a.site());
        a.owners.contains(&b.site())
            || b.owners.contains(&a.site())
            || table.is_some() && table == self.holders.table(b.site())
    }

    pub fn share_a_cause(&self, a: &Subject, b: &Subject) -> bool {
        let (blame_a, blame_b) = (a.member.trace.blame(), b.member.trace.blame());
        let same_line = blame_a
            .zip(blame_b)
            .is_some_and(|(a, b)| a.line == b.line && culprit(a) == culprit(b));
        // Stacks that never leave the runtime have nothing in common but the allocator.
        let is_named = blame_a.is_some_and(|place| place.origin != Origin::Runtime);
        if self.survey.process.source.is_census() {
            // A list of live blocks does not show what was allocated together.
            return same_line && is_named;
        }
        if same_line || self.share_a_holder(a, b) {
            return true;
        }
        let Some(fork) = self
            .fork(&a.path, &b.path)
            .filter(|_| !are_held_apart(a, b))
        else {
            return false;
        };
        let is_blamed = || {
            let function = self.function(fork.branches[0]).0;
            function.is_some()
                && [blame_a, blame_b]
                    .iter()
                    .flatten()
                    .any(|place| place.function == function)
        };
        let is_table = |table: &Subject, of: &Subject| {
            table.member.candidate.is_buffer()
                && table.member.candidate.amount.bytes as f64
                    <= TABLE_ENTRY * of.member.candidate.live_blocks as f64
        };
        let in_step = keep_step(self.survey.latest(a.site()), self.survey.latest(b.site()));
        let is_narrow = fork.depth > 0 && fork.share < MAIN_LOOP;
        let related = is_narrow && (in_step || fork.kept >= MOSTLY_KEPT)
            || in_step && (fork.depth >= STRUCTURE || fork.depth > 0 && is_blamed())
            || (is_table(a, b) || is_table(b, a)) && is_blamed();
        related && self.is_one_function(&fork)
            || (a.is_weak() || b.is_weak()) && self.explains_weak_growth(&fork)
    }

    /// Whether the blocks are made for general use and mostly freed, and one is kept for each
    /// instance of a structure, as a request's text is by what was built from it.
    pub fn is_taken_in(&self, guest: &Subject, host: &[Subject]) -> bool {
        let outline = &self.survey.outlines[guest.site().index()];
        let mut counts = host
            .iter()
            .filter(|subject| !subject.is_weak())
            .map(|subject| self.survey.latest(subject.site()));
        outline.gain().blocks <= outline.recent_allocations / 2
            && !are_held_apart(guest, &host[0])
            && counts
                .by_ref()
                .filter(|count| {
                    (0.97 * count..1.2 * count).contains(&self.survey.latest(guest.site()))
                })
                .count()
                >= STRUCTURE
    }

    pub fn are_tables(&self, group: &[Subject]) -> bool {
        let is_proven = |subject: &&Subject| subject.member.candidate.outcome == Outcome::Leak;
        match group.iter().any(|subject| is_proven(&subject)) {
            true => group
                .iter()
                .filter(is_proven)
                .all(|subject| self.serves_a_plateau(subject)),
            false => self.serves_a_plateau(&group[0]),
        }
    }

    /// Whether this is a buffer whose last enlargement came while blocks that are allocated nearby
    /// still grew. A table is enlarged so rarely that its own steps cannot show their plateau.
    fn serves_a_plateau(&self, subject: &Subject) -> bool {
        let table = subject.member.candidate;
        let work = &self.survey.clock.axis.work;
        let is_nearby = |site: SiteId| {
            self.fork(&subject.path, &self.path(site))
                .is_some_and(|fork| {
                    let function = || self.function(fork.branches[0]).0;
                    fork.depth > 0 && fork.share < MAIN_LOOP
                        || subject
                            .member
                            .trace
                            .blame()
                            .is_some_and(|place| place.function == function())
                        || fork.depth >= STRUCTURE
                })
        };
        table.is_buffer()
            && (table.fit.is_geometric || table.fit.rises < 8)
            && !self.survey.process.source.is_census()
            && self.survey.candidates.iter().any(|other| {
                other.fit.shape != Shape::Slope
                    && other.fit.fall < other.fit.bytes / 2.0
                    && other.live_blocks as f64 * TABLE_ENTRY >= table.fit.bytes
                    && work[other.fit.top] >= 0.8 * work[table.fit.top]
                    && is_nearby(other.site)
            })
    }

    /// How well a candidate stands for its cause: by its size, but less so if it is a table, or if its
    /// stack mostly serves healthy blocks.
    pub fn weight(&self, candidate: &Candidate) -> f64 {
        let outline = &self.survey.outlines[candidate.site.index()];
        let kept = outline.gain().blocks as f64 / outline.recent_allocations.max(1) as f64;
        let own = candidate
            .sites
            .iter()
            .find(|(site, _)| *site == candidate.site)
            .map_or(0, |(_, amount)| amount.bytes);
        own as f64
            * (0.25 + kept)
            * if candidate.outcome == Outcome::Leak {
                1.0
            } else {
                0.25
            }
    }
}

/// Whether one count of blocks is a small whole multiple of the other.
pub fn keep_step(a: f64, b: f64) -> bool {
    let ratio = a.max(b) / a.min(b).max(1.0);
    a.min(b) >= 3.0 && ratio < 8.5 && (ratio - ratio.round()).abs() <= 0.05
}

fn are_held_apart(a: &Subject, b: &Subject) -> bool {
    a.global
        .as_ref()
        .zip(b.global.as_ref())
        .is_some_and(|(a, b)| a != b)
}
