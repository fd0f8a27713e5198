//! Merges the piles that have one cause.
//!
//! A scan gives the best evidence: one pile's blocks own the other's, or one table points to both.
//! Without it there are the stacks, and the counts. What one operation leaks is allocated under one
//! function, and in fixed proportions. But every stack passes through a program's main loop, so a
//! function under which nearly everything is allocated explains nothing.

use super::standing::Standing;
use super::survey::{Pile, Survey};
use super::trend::Shape;
use crate::Trace;
use crate::holders::Holders;
use crate::lost::culprit;
use crate::place::Namer;
use recording::{Amount, NodeId, Origin, SiteId, Stack};
use rustc_hash::FxHashMap;

/// A call with this share of the process's allocations under it is its main loop.
const MAIN_LOOP: f64 = 0.9;
/// A call explains all growth under it if this share of the blocks allocated there is kept, and
/// weak growth from the smaller share on, or if it has at most that share of all allocations.
const MOSTLY_KEPT: f64 = 1.0 / 3.0;
const PARTLY_KEPT: f64 = 0.1;
/// A cause with this many piles is a structure, which may take in blocks from elsewhere.
const STRUCTURE: usize = 3;
/// The most bytes that a table spends on each block that it points to.
const TABLE_ENTRY: f64 = 64.0;
/// How many of the largest causes a weak site is compared with.
const MAX_HOSTS: usize = 8;

pub struct Member<'a> {
    pub pile: &'a Pile,
    pub trace: Trace,
}

pub struct Cause<'a> {
    /// The first one is the most representative.
    pub members: Vec<Member<'a>>,
    followers: Vec<(SiteId, Amount)>,
    /// Whether its only proof is a buffer, which may be the table of blocks that have levelled off.
    pub is_table: bool,
}

impl Cause<'_> {
    pub fn sites(&self) -> impl Iterator<Item = (SiteId, Amount)> + '_ {
        self.members.iter().flat_map(|member| &member.pile.sites).chain(&self.followers).copied()
    }

    pub fn amount(&self) -> Amount {
        self.sites().map(|(_, amount)| amount).sum()
    }
}

/// The function in which two stacks part.
struct Fork {
    /// The share of the process's allocations that are under it.
    share: f64,
    /// The share of those that were kept.
    kept: f64,
    /// How many calls of the program's own lead to it. None lead to a thread's first function.
    depth: usize,
    /// Where each stack goes on.
    branches: [NodeId; 2],
}

struct Evidence<'a> {
    namer: &'a Namer<'a>,
    survey: &'a Survey<'a>,
    holders: &'a Holders<'a>,
    /// The blocks that were allocated lately under each node, and those of them that were kept.
    under: Vec<(f32, f32)>,
    allocations: f64,
}

/// A member with what is compared again and again.
struct Subject<'a> {
    member: Member<'a>,
    /// Its stack, outermost first.
    path: Vec<NodeId>,
    global: Option<String>,
    owners: Vec<SiteId>,
}

impl Subject<'_> {
    fn site(&self) -> SiteId {
        self.member.pile.site
    }

    /// Whether it can neither vouch for others, nor be expected to keep step with them.
    fn is_weak(&self) -> bool {
        self.member.pile.is_buffer() || self.member.pile.standing != Standing::Proven
    }
}

impl<'a> Evidence<'a> {
    fn new(namer: &'a Namer<'a>, survey: &'a Survey<'a>, holders: &'a Holders<'a>) -> Self {
        let nodes = &namer.recording.nodes;
        let (mut under, mut allocations) = (vec![(0f32, 0f32); nodes.len()], 0.0);
        let add = |under: &mut [(f32, f32)], stack: Stack, (all, kept): (f32, f32)| {
            if let Stack::Node(node) = stack {
                under[node.index()].0 += all;
                under[node.index()].1 += kept;
            }
        };
        for (site, outline) in survey.process.sites.iter().zip(&survey.outlines) {
            add(&mut under, site.stack, (outline.recent_allocations as f32, outline.gain().blocks as f32));
            allocations += outline.recent_allocations as f64;
        }
        for (index, node) in nodes.iter().enumerate().rev() {
            let sums = under[index];
            add(&mut under, node.callers, sums);
        }
        Evidence { namer, survey, holders, under, allocations }
    }

    fn path(&self, site: SiteId) -> Vec<NodeId> {
        let node = |stack| if let Stack::Node(node) = stack { Some(node) } else { None };
        let callers = |inner: &NodeId| node(self.namer.recording.nodes[inner.index()].callers);
        let mut path: Vec<_> =
            std::iter::successors(node(self.survey.process.stack(site)), callers).collect();
        path.reverse();
        path
    }

    fn function(&self, node: NodeId) -> (Option<String>, Origin) {
        let places = self.namer.at(self.namer.recording.nodes[node.index()].frame);
        places.last().map_or((None, Origin::Runtime), |place| (place.function.clone(), place.origin))
    }

    /// The frames of `known` must have been named already.
    fn fork(&self, known: &[NodeId], other: &[NodeId]) -> Option<Fork> {
        let shared = known.iter().zip(other).take_while(|(a, b)| a == b).count();
        let branches = [*known.get(shared)?, *other.get(shared)?];
        let (all, kept) = self.under[known[..shared].last()?.index()];
        let is_own = |node: &&NodeId| {
            let places = self.namer.at(self.namer.recording.nodes[node.index()].frame);
            places.iter().any(|place| place.origin != Origin::Runtime)
        };
        Some(Fork {
            share: f64::from(all) / self.allocations.max(1.0),
            kept: f64::from(kept / all.max(1.0)),
            depth: known[..shared].iter().rev().filter(is_own).take(STRUCTURE).count(),
            branches,
        })
    }

    /// Whether both stacks go on in one function. A call through a pointer may reach several.
    fn is_one_function(&self, fork: &Fork) -> bool {
        self.function(fork.branches[0]) == self.function(fork.branches[1])
    }

    fn explains_weak_growth(&self, fork: &Fork) -> bool {
        fork.depth > 0
            && fork.share < MAIN_LOOP
            && (fork.kept >= PARTLY_KEPT || fork.share <= PARTLY_KEPT)
            && self.is_one_function(fork)
    }

    fn share_a_holder(&self, a: &Subject, b: &Subject) -> bool {
        let table = self.holders.table(a.site());
        a.owners.contains(&b.site())
            || b.owners.contains(&a.site())
            || table.is_some() && table == self.holders.table(b.site())
    }

    fn share_a_cause(&self, a: &Subject, b: &Subject) -> bool {
        let (blame_a, blame_b) = (a.member.trace.blame(), b.member.trace.blame());
        let same_line =
            blame_a.zip(blame_b).is_some_and(|(a, b)| a.line == b.line && culprit(a) == culprit(b));
        if same_line || self.share_a_holder(a, b) {
            return true;
        }
        let Some(fork) = self.fork(&a.path, &b.path).filter(|_| !are_held_apart(a, b)) else { return false };
        let is_blamed = || {
            let function = self.function(fork.branches[0]).0;
            function.is_some() && [blame_a, blame_b].iter().flatten().any(|place| place.function == function)
        };
        let is_table = |table: &Subject, of: &Subject| {
            table.member.pile.is_buffer()
                && table.member.pile.amount.bytes as f64 <= TABLE_ENTRY * of.member.pile.series.blocks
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
    fn is_taken_in(&self, guest: &Subject, host: &[Subject]) -> bool {
        let outline = &self.survey.outlines[guest.site().index()];
        let mut counts = host
            .iter()
            .filter(|subject| !subject.is_weak())
            .map(|subject| self.survey.latest(subject.site()));
        outline.gain().blocks <= outline.recent_allocations / 2
            && !are_held_apart(guest, &host[0])
            && counts
                .by_ref()
                .filter(|count| (0.97 * count..1.2 * count).contains(&self.survey.latest(guest.site())))
                .count()
                >= STRUCTURE
    }

    fn are_tables(&self, group: &[Subject]) -> bool {
        let mut proven =
            group.iter().filter(|subject| subject.member.pile.standing == Standing::Proven).peekable();
        proven.peek().is_some() && proven.all(|subject| self.serves_a_plateau(subject))
    }

    /// Whether this is a buffer whose last enlargement came while blocks that are allocated nearby
    /// still grew. A table is enlarged so rarely that its own steps cannot show their plateau.
    fn serves_a_plateau(&self, subject: &Subject) -> bool {
        let (table, steps) = (subject.member.pile, &self.survey.clock.steps);
        let is_nearby = |site: SiteId| {
            self.fork(&subject.path, &self.path(site)).is_some_and(|fork| {
                let function = || self.function(fork.branches[0]).0;
                fork.depth > 0 && fork.share < MAIN_LOOP
                    || subject.member.trace.blame().is_some_and(|place| place.function == function())
                    || fork.depth >= STRUCTURE
            })
        };
        table.is_buffer()
            && table.trend.rises < 8.0
            && self.survey.piles.iter().any(|other| {
                matches!(other.trend.shape, Shape::Levelled | Shape::Slowing)
                    && other.series.blocks * TABLE_ENTRY >= table.trend.bytes
                    && steps[other.trend.top].work >= 0.8 * steps[table.trend.top].work
                    && is_nearby(other.site)
            })
    }

    /// How well a pile stands for its cause: by its size, but less so if it is a table, or if its
    /// stack mostly serves healthy blocks.
    fn weight(&self, pile: &Pile) -> f64 {
        let outline = &self.survey.outlines[pile.site.index()];
        let kept = outline.gain().blocks as f64 / outline.recent_allocations.max(1) as f64;
        let own =
            pile.sites.iter().find(|(site, _)| *site == pile.site).map_or(0, |(_, amount)| amount.bytes);
        own as f64 * (0.25 + kept) * if pile.standing == Standing::Proven { 1.0 } else { 0.25 }
    }
}

/// Whether one count of blocks is a small whole multiple of the other.
pub fn keep_step(a: f64, b: f64) -> bool {
    let ratio = a.max(b) / a.min(b).max(1.0);
    a.min(b) >= 3.0 && ratio < 8.5 && (ratio - ratio.round()).abs() <= 0.05
}

fn are_held_apart(a: &Subject, b: &Subject) -> bool {
    a.global.as_ref().zip(b.global.as_ref()).is_some_and(|(a, b)| a != b)
}

/// Groups the `members`, which come with the proven ones first, and adds each of the `followers`
/// to the cause that explains it, if one does.
pub fn merge<'a>(
    namer: &Namer,
    survey: &Survey,
    holders: &Holders,
    members: Vec<Member<'a>>,
    followers: &[(SiteId, Amount)],
) -> Vec<Cause<'a>> {
    let evidence = Evidence::new(namer, survey, holders);
    let subjects = members.into_iter().map(|member| {
        let site = member.pile.site;
        Subject {
            member,
            path: evidence.path(site),
            global: holders.global(namer, site),
            owners: holders.owners(site),
        }
    });
    let (weak, strong): (Vec<_>, Vec<_>) = subjects.partition(Subject::is_weak);
    let mut groups: Vec<Vec<Subject>> = Vec::new();
    for subject in strong.into_iter().chain(weak) {
        // A weak pile joins one cause, and never ties two together unless it holds them both.
        let ties = |other: &Subject| match subject.is_weak() {
            true => evidence.share_a_holder(other, &subject),
            false => evidence.share_a_cause(other, &subject),
        };
        let mut related: Vec<usize> =
            (0..groups.len()).filter(|index| groups[*index].iter().any(ties)).collect();
        if related.is_empty() && subject.is_weak() {
            let vouches = |group: &Vec<Subject>| {
                let mut vouchers =
                    group.iter().enumerate().filter(|(index, other)| *index == 0 || !other.is_weak());
                vouchers.any(|(_, other)| evidence.share_a_cause(other, &subject))
            };
            related.extend(groups.iter().position(vouches));
        }
        let Some((first, others)) = related.split_first() else {
            groups.push(vec![subject]);
            continue;
        };
        for other in others.iter().rev() {
            let other = groups.remove(*other);
            groups[*first].extend(other);
        }
        groups[*first].push(subject);
    }
    for guest in (0..groups.len()).rev() {
        let takes_in = |host: &usize| {
            groups[*host].len() > groups[guest].len()
                && groups[guest].iter().all(|subject| evidence.is_taken_in(subject, &groups[*host]))
        };
        if let Some(host) = (0..groups.len()).find(takes_in) {
            let guests = std::mem::take(&mut groups[guest]);
            groups[host].extend(guests);
        }
    }
    groups.retain(|group| !group.is_empty());
    for group in &mut groups {
        group.sort_by(|a, b| evidence.weight(b.member.pile).total_cmp(&evidence.weight(a.member.pile)));
    }
    let joined = follow(&evidence, &groups, followers);
    groups.iter_mut().for_each(|group| blame_the_whole(namer, group));
    let causes = groups.into_iter().zip(joined).map(|(group, followers)| Cause {
        is_table: evidence.are_tables(&group),
        members: group.into_iter().map(|subject| subject.member).collect(),
        followers,
    });
    causes.collect()
}

/// Moves the blame out to the function that most of a structure's stacks share, which says more
/// than the allocation of its largest part.
fn blame_the_whole(namer: &Namer, group: &mut [Subject]) {
    let (lead, parts) = (&group[0], || group.iter().filter(|subject| !subject.is_weak()));
    let line = |subject: &Subject| subject.member.trace.blame().map(culprit);
    if 2 * parts().filter(|part| line(part) == line(lead)).count() > parts().count() {
        return;
    }
    let mut shared: Vec<usize> =
        parts().map(|part| lead.path.iter().zip(&part.path).take_while(|(a, b)| a == b).count()).collect();
    shared.sort_unstable();
    let Some(shared) = shared.get(shared.len().saturating_sub(1) / 2) else { return };
    let places = |node: &NodeId| namer.at(namer.recording.nodes[node.index()].frame).len();
    let fork = lead.path.iter().skip(*shared).map(places).sum::<usize>().saturating_sub(1);
    let trace = &mut group[0].member.trace;
    let origin = trace.blame().map(|place| place.origin);
    let mut own = (fork..trace.places.len()).filter(|index| Some(trace.places[*index].origin) == origin);
    // A thread's first function is shared by everything.
    if let (Some(whole), Some(_)) = (own.next(), own.next()) {
        trace.blamed = trace.blamed.max(whole);
    }
}

/// The followers of each group. Their own frames are hardly looked at, since they may be thousands.
fn follow(
    evidence: &Evidence,
    groups: &[Vec<Subject>],
    followers: &[(SiteId, Amount)],
) -> Vec<Vec<(SiteId, Amount)>> {
    let recording = evidence.namer.recording;
    let group_of: FxHashMap<SiteId, usize> = groups
        .iter()
        .zip(0..)
        .flat_map(|(group, index)| group.iter().map(move |subject| (subject.site(), index)))
        .collect();
    let held: FxHashMap<SiteId, usize> = (groups.iter().zip(0..))
        .flat_map(|(group, index)| {
            group.iter().flat_map(|subject| &subject.owners).map(move |owner| (*owner, index))
        })
        .collect();
    let mut joined = vec![Vec::new(); groups.len()];
    for (site, amount) in followers {
        let by_holder = || {
            let owners = evidence.holders.owners(*site);
            owners.iter().find_map(|owner| group_of.get(owner)).or(held.get(site)).copied()
        };
        let by_stack = || {
            let path = evidence.path(*site);
            groups.iter().take(MAX_HOSTS).position(|group| {
                let (lead, trace) = (&group[0], &group[0].member.trace);
                let inner = trace.places.iter().take(trace.blamed).filter(|place| !place.inlined).count() + 1;
                let frames = |site| recording.frames_of(evidence.survey.process.stack(site)).take(inner);
                frames(*site).eq(frames(lead.site()))
                    || evidence
                        .fork(&lead.path, &path)
                        .is_some_and(|fork| evidence.explains_weak_growth(&fork))
            })
        };
        if let Some(group) = by_holder().or_else(by_stack) {
            joined[group].push((*site, *amount));
        }
    }
    joined
}
