//! Whether two candidates have one cause.
//!
//! A scan gives the best evidence: one candidate's blocks own the other's, or one table points to
//! both. Without it there are the stacks, and the counts. What one operation leaks is allocated
//! under one function, and in fixed proportions. But every stack passes through a program's main
//! loop, so a function under which nearly everything is allocated explains nothing.

use super::candidate::Candidate;
use super::sites::Growth;
use crate::holders::Holders;
use crate::model::Shape;
use crate::stacks::{Namer, Place, Trace};
use recording::{NodeId, Origin, SiteId};
use std::rc::Rc;

/// A call with this share of the process's allocations under it is its main loop.
const MAIN_LOOP: f64 = 0.9;
/// A call explains all growth under it if this share of the blocks allocated there is kept, and
/// weak growth from the smaller share on, or if it has at most that share of all allocations.
const MOSTLY_KEPT: f64 = 1.0 / 3.0;
const PARTLY_KEPT: f64 = 0.1;
/// A function under this many calls of the program's own is one operation, and no dispatcher.
const DEEP: usize = 3;
/// A cause with this many candidates is a structure, which may take in blocks from elsewhere.
const STRUCTURE: usize = 3;
/// It takes in one block for each of its own if their counts are within these factors.
const FEWEST_PER_INSTANCE: f64 = 0.97;
const MOST_PER_INSTANCE: f64 = 1.2;
/// The most bytes that a table spends on each block that it points to.
pub const TABLE_ENTRY: f64 = 64.0;
/// A table that is enlarged by no fixed factor shows its own plateau from this many rises on.
const TELLING_RISES: usize = 8;
/// Blocks filled a table if they grew for this share of the work up to its last enlargement.
const UNTIL_THE_ENLARGEMENT: f64 = 0.8;
/// Counts keep step if each has this many blocks, one is at most so many times the other, and that
/// factor is this close to a whole number.
const FEWEST_IN_STEP: f64 = 3.0;
const LARGEST_MULTIPLE: f64 = 8.5;
const OFF_A_MULTIPLE: f64 = 0.05;
/// A candidate that is unproven, or whose stack keeps none of its blocks, has this much weight.
const SLIGHT_WEIGHT: f64 = 0.25;

/// A candidate with its blame, and with what is compared again and again.
pub struct Member<'a> {
    pub candidate: &'a Candidate,
    pub trace: Trace,
    /// Its stack, outermost first.
    pub path: Vec<NodeId>,
    /// The global variable from which its blocks are reached.
    global: Option<String>,
    /// The sites whose blocks own its blocks.
    pub owners: Vec<SiteId>,
}

impl Member<'_> {
    pub fn site(&self) -> SiteId {
        self.candidate.site
    }

    /// Whether it can neither vouch for others, nor be expected to keep step with them.
    pub fn is_weak(&self) -> bool {
        self.candidate.is_buffer() || !self.candidate.is_leak()
    }

    fn is_held_apart_from(&self, other: &Member) -> bool {
        self.global.is_some() && other.global.is_some() && self.global != other.global
    }

    /// Whether it is a buffer that is small enough to be the table of the other's blocks.
    fn may_be_table_of(&self, other: &Member) -> bool {
        let largest = TABLE_ENTRY * other.candidate.live_blocks as f64;
        self.candidate.is_buffer() && self.candidate.amount.bytes as f64 <= largest
    }
}

/// The function in which two stacks part.
pub struct Fork {
    /// The share of the process's allocations that are under it.
    share: f64,
    /// The share of those that were kept.
    kept: f64,
    /// How many calls of the program's own lead to it, up to [`DEEP`]. None lead to a thread's
    /// first function.
    depth: usize,
    /// Where each stack goes on.
    branches: [NodeId; 2],
}

impl Fork {
    /// Whether it is neither a thread's first function nor the main loop.
    fn is_narrow(&self) -> bool {
        self.depth > 0 && self.share < MAIN_LOOP
    }
}

/// The blocks that were allocated lately under a node, and those of them that were kept. There is
/// one for each node of the recording, so it is small.
#[derive(Clone, Copy, Default)]
struct Inclusive {
    allocated: f32,
    kept: f32,
}

impl std::ops::AddAssign for Inclusive {
    fn add_assign(&mut self, other: Inclusive) {
        self.allocated += other.allocated;
        self.kept += other.kept;
    }
}

/// Compares the candidates of one profile.
pub struct Correlator<'a> {
    pub namer: &'a Namer<'a>,
    pub growth: &'a Growth<'a>,
    pub holders: &'a Holders<'a>,
    under_node: Vec<Inclusive>,
    /// All the blocks that were allocated lately.
    allocations: f64,
}

impl<'a> Correlator<'a> {
    pub fn new(namer: &'a Namer<'a>, growth: &'a Growth<'a>, holders: &'a Holders<'a>) -> Self {
        let nodes = &namer.recording.nodes;
        let mut under_node = vec![Inclusive::default(); nodes.len()];
        let mut allocations = 0.0;
        for (site, stats) in growth.profile.sites.iter().zip(growth.stats.iter()) {
            allocations += stats.recent_allocations as f64;
            if let Some(node) = site.stack.node() {
                under_node[node.index()] += Inclusive {
                    allocated: stats.recent_allocations as f32,
                    kept: stats.gain().blocks as f32,
                };
            }
        }
        // A caller has a smaller id, so each node is complete before it is added to its caller.
        for (index, node) in nodes.iter().enumerate().rev() {
            if let Some(caller) = node.callers.node() {
                let callee = under_node[index];
                under_node[caller.index()] += callee;
            }
        }
        Correlator {
            namer,
            growth,
            holders,
            under_node,
            allocations,
        }
    }

    pub fn member<'c>(&self, candidate: &'c Candidate, trace: Trace) -> Member<'c> {
        Member {
            candidate,
            trace,
            path: self.path(candidate.site),
            global: self.holders.global(self.namer, candidate.site),
            owners: self.holders.owners(candidate.site),
        }
    }

    /// The stack of a site, outermost first.
    pub fn path(&self, site: SiteId) -> Vec<NodeId> {
        let stack = self.growth.profile.stack(site);
        let mut path = Vec::from_iter(self.namer.recording.nodes_of(stack));
        path.reverse();
        path
    }

    /// The places of a node's frame, innermost first.
    pub fn places(&self, node: NodeId) -> Rc<[Place]> {
        self.namer
            .at(self.namer.recording.nodes[node.index()].frame)
    }

    /// The function that has a node's frame, and whose code it is.
    fn function(&self, node: NodeId) -> (Option<String>, Origin) {
        let places = self.places(node);
        let outermost = &places[places.len() - 1];
        (outermost.function.clone(), outermost.origin)
    }

    /// The name of the function in which two stacks part.
    fn name_of(&self, fork: &Fork) -> Option<String> {
        self.function(fork.branches[0]).0
    }

    /// The frames of `known` must have been named already.
    pub fn fork(&self, known: &[NodeId], other: &[NodeId]) -> Option<Fork> {
        let shared = &known[..shared_frames(known, other)];
        let branches = [*known.get(shared.len())?, *other.get(shared.len())?];
        let under = self.under_node[shared.last()?.index()];
        let is_own = |node: &&NodeId| !self.places(**node).iter().all(Place::is_runtime);
        Some(Fork {
            share: f64::from(under.allocated) / self.allocations.max(1.0),
            kept: f64::from(under.kept / under.allocated.max(1.0)),
            depth: shared.iter().rev().filter(is_own).take(DEEP).count(),
            branches,
        })
    }

    /// Whether both stacks go on in one function. A call through a pointer may reach several.
    fn is_one_function(&self, fork: &Fork) -> bool {
        self.function(fork.branches[0]) == self.function(fork.branches[1])
    }

    pub fn explains_weak_growth(&self, fork: &Fork) -> bool {
        let is_telling = fork.kept >= PARTLY_KEPT || fork.share <= PARTLY_KEPT;
        fork.is_narrow() && is_telling && self.is_one_function(fork)
    }

    pub fn share_a_holder(&self, a: &Member, b: &Member) -> bool {
        let owns_the_other = a.owners.contains(&b.site()) || b.owners.contains(&a.site());
        let table = self.holders.table(a.site());
        owns_the_other || table.is_some() && table == self.holders.table(b.site())
    }

    pub fn share_a_cause(&self, a: &Member, b: &Member) -> bool {
        let blames = a.trace.blame().zip(b.trace.blame());
        let is_same_line = blames.is_some_and(|(a, b)| a.is_same_line(b));
        // A list of live blocks does not show what was allocated together.
        if self.growth.is_from_logs() {
            // Stacks that never leave the runtime have nothing in common but the allocator.
            return is_same_line && blames.is_some_and(|(a, _)| !a.is_runtime());
        }
        if is_same_line || self.share_a_holder(a, b) {
            return true;
        }
        let Some(fork) = self.fork(&a.path, &b.path) else {
            return false;
        };
        if a.is_held_apart_from(b) {
            return false;
        }
        if self.are_one_operation(a, b, &fork) && self.is_one_function(&fork) {
            return true;
        }
        (a.is_weak() || b.is_weak()) && self.explains_weak_growth(&fork)
    }

    /// Whether the counts show that each call of the function at the `fork` leaks both.
    fn are_one_operation(&self, a: &Member, b: &Member, fork: &Fork) -> bool {
        let in_step = keep_step(
            self.growth.late_blocks(a.site()),
            self.growth.late_blocks(b.site()),
        );
        if fork.is_narrow() && (in_step || fork.kept >= MOSTLY_KEPT) {
            return true;
        }
        if in_step && fork.depth >= DEEP {
            return true;
        }
        // Weaker signs count if one of the two is blamed on that very function.
        let is_a_table = a.may_be_table_of(b) || b.may_be_table_of(a);
        let has_a_weak_sign = in_step && fork.depth > 0 || is_a_table;
        if !has_a_weak_sign {
            return false;
        }
        let function = self.name_of(fork);
        let mut blames = [a, b].into_iter().filter_map(|member| member.trace.blame());
        function.is_some() && blames.any(|place| place.function == function)
    }

    /// Whether the blocks are made for general use and mostly freed, and one is kept for each
    /// instance of a structure, as a request's text is by what was built from it.
    pub fn is_taken_in(&self, guest: &Member, host: &[Member]) -> bool {
        let stats = self.growth.stats_of(guest.site());
        let is_mostly_freed = stats.gain().blocks <= stats.recent_allocations / 2;
        if !is_mostly_freed || guest.is_held_apart_from(&host[0]) {
            return false;
        }
        let kept = self.growth.late_blocks(guest.site());
        let has_one_for_each = |part: &&Member| {
            let instances = self.growth.late_blocks(part.site());
            (FEWEST_PER_INSTANCE * instances..MOST_PER_INSTANCE * instances).contains(&kept)
        };
        let parts = host.iter().filter(|member| !member.is_weak());
        parts.filter(has_one_for_each).count() >= STRUCTURE
    }

    /// Whether all that speaks for a group are the tables of blocks that have levelled off.
    pub fn are_tables(&self, group: &[Member]) -> bool {
        let mut proven = group
            .iter()
            .filter(|member| member.candidate.is_leak())
            .peekable();
        if proven.peek().is_none() {
            return self.serves_a_plateau(&group[0]);
        }
        proven.all(|member| self.serves_a_plateau(member))
    }

    /// Whether this is a buffer whose last enlargement came while blocks that are allocated nearby
    /// still grew. A table is enlarged so rarely that its own steps cannot show their plateau.
    fn serves_a_plateau(&self, member: &Member) -> bool {
        let table = member.candidate;
        let rises_rarely = table.fit.is_geometric || table.fit.rises < TELLING_RISES;
        if !table.is_buffer() || !rises_rarely || self.growth.is_from_logs() {
            return false;
        }
        let work = &self.growth.clock.axis.work;
        self.growth.candidates.iter().any(|entries| {
            let fit = &entries.fit;
            let is_plateau = fit.shape != Shape::Slope && fit.fall < fit.bytes / 2.0;
            let fill_the_table = entries.live_blocks as f64 * TABLE_ENTRY >= table.fit.bytes;
            let grew_as_long = work[fit.top] >= UNTIL_THE_ENLARGEMENT * work[table.fit.top];
            is_plateau && fill_the_table && grew_as_long && self.is_nearby(member, entries.site)
        })
    }

    /// Whether a site allocates within the same operation as a member.
    fn is_nearby(&self, member: &Member, site: SiteId) -> bool {
        let Some(fork) = self.fork(&member.path, &self.path(site)) else {
            return false;
        };
        let is_at_the_fork = |blame: &Place| blame.function == self.name_of(&fork);
        fork.is_narrow() || member.trace.blame().is_some_and(is_at_the_fork) || fork.depth >= DEEP
    }

    /// How well a member stands for its cause: by its size, but less so if it is unproven, or if
    /// its stack mostly serves healthy blocks, as a table's does.
    pub fn weight(&self, member: &Member) -> f64 {
        let candidate = member.candidate;
        let stats = self.growth.stats_of(candidate.site);
        let kept_share = stats.gain().blocks as f64 / stats.recent_allocations.max(1) as f64;
        let own = candidate
            .sites
            .iter()
            .find(|(site, _)| *site == candidate.site);
        let bytes = own.map_or(0, |(_, amount)| amount.bytes);
        let certainty = if candidate.is_leak() {
            1.0
        } else {
            SLIGHT_WEIGHT
        };
        bytes as f64 * (SLIGHT_WEIGHT + kept_share) * certainty
    }
}

/// How many frames two stacks share, from the outermost on.
pub fn shared_frames(a: &[NodeId], b: &[NodeId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Whether one count of blocks is a small whole multiple of the other.
pub fn keep_step(a: f64, b: f64) -> bool {
    let fewer = a.min(b);
    let multiple = a.max(b) / fewer.max(1.0);
    let is_whole = (multiple - multiple.round()).abs() <= OFF_A_MULTIPLE;
    fewer >= FEWEST_IN_STEP && multiple < LARGEST_MULTIPLE && is_whole
}
