//! Merges the candidates that have one cause.

use super::kinship::{Kinship, Subject};
use super::survey::{Candidate, Survey};
use crate::Trace;
use crate::holders::Holders;
use crate::lost::culprit;
use crate::model::Shape;
use crate::place::{Namer, Place};
use recording::{Amount, NodeId, SiteId};
use rustc_hash::FxHashMap;

/// How many of the largest causes a weak site is compared with.
const MAX_HOSTS: usize = 8;

pub struct Member<'a> {
    pub candidate: &'a Candidate,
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
    pub fn lead(&self) -> &Candidate {
        self.members[0].candidate
    }

    pub fn sites(&self) -> impl Iterator<Item = (SiteId, Amount)> + '_ {
        self.members
            .iter()
            .flat_map(|member| &member.candidate.sites)
            .chain(&self.followers)
            .copied()
    }

    pub fn amount(&self) -> Amount {
        self.sites().map(|(_, amount)| amount).sum()
    }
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
    let kinship = Kinship::new(namer, survey, holders);
    let subjects = members.into_iter().map(|member| {
        let site = member.candidate.site;
        Subject {
            member,
            path: kinship.path(site),
            global: holders.global(namer, site),
            owners: holders.owners(site),
        }
    });
    let (weak, strong): (Vec<_>, Vec<_>) = subjects.partition(Subject::is_weak);
    let mut groups: Vec<Vec<Subject>> = Vec::new();
    for subject in strong.into_iter().chain(weak) {
        // A weak candidate joins one cause, and never ties two together unless it holds them both.
        let ties = |other: &Subject| match subject.is_weak() {
            true => kinship.share_a_holder(other, &subject),
            false => kinship.share_a_cause(other, &subject),
        };
        let mut related: Vec<usize> = (0..groups.len())
            .filter(|index| groups[*index].iter().any(ties))
            .collect();
        if related.is_empty() && subject.is_weak() {
            let vouches = |group: &Vec<Subject>| {
                let mut vouchers = group
                    .iter()
                    .enumerate()
                    .filter(|(index, other)| *index == 0 || !other.is_weak());
                // A cache that is slowing down next to a smaller leak is not part of it.
                let bytes = group
                    .iter()
                    .map(|other| other.member.candidate.amount)
                    .sum::<Amount>()
                    .bytes;
                let candidate = subject.member.candidate;
                (candidate.fit.shape != Shape::Slowing
                    || candidate.amount.bytes <= bytes
                    || group[0].is_weak())
                    && vouchers.any(|(_, other)| kinship.share_a_cause(other, &subject))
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
                && groups[guest]
                    .iter()
                    .all(|subject| kinship.is_taken_in(subject, &groups[*host]))
        };
        if let Some(host) = (0..groups.len()).find(takes_in) {
            let guests = std::mem::take(&mut groups[guest]);
            groups[host].extend(guests);
        }
    }
    groups.retain(|group| !group.is_empty());
    for group in &mut groups {
        group.sort_by(|a, b| {
            kinship
                .weight(b.member.candidate)
                .total_cmp(&kinship.weight(a.member.candidate))
        });
    }
    let joined = follow(&kinship, &groups, followers);
    groups
        .iter_mut()
        .for_each(|group| blame_the_whole(namer, group));
    let causes = groups
        .into_iter()
        .zip(joined)
        .map(|(group, followers)| Cause {
            is_table: kinship.are_tables(&group),
            members: group.into_iter().map(|subject| subject.member).collect(),
            followers,
        });
    causes.collect()
}

/// Moves the blame out to the function that two thirds of a structure's stacks share. It says more
/// than the allocation of its largest part.
fn blame_the_whole(namer: &Namer, group: &mut [Subject]) {
    let (lead, parts) = (&group[0], || {
        group.iter().filter(|subject| !subject.is_weak())
    });
    let line = |subject: &Subject| subject.member.trace.blame().map(culprit);
    if 2 * parts().filter(|part| line(part) == line(lead)).count() > parts().count() {
        return;
    }
    let mut shared: Vec<usize> = parts()
        .map(|part| {
            lead.path
                .iter()
                .zip(&part.path)
                .take_while(|(a, b)| a == b)
                .count()
        })
        .collect();
    shared.sort_unstable();
    let Some(shared) = shared.get(shared.len().saturating_sub(1) / 3) else {
        return;
    };
    let places = |node: &NodeId| namer.at(namer.recording.nodes[node.index()].frame).len();
    let fork = lead
        .path
        .iter()
        .skip(*shared)
        .map(places)
        .sum::<usize>()
        .saturating_sub(1);
    let trace = &mut group[0].member.trace;
    let origin = trace.blame().map(|place| place.origin);
    let is_own = |place: &Place| Some(place.origin) == origin && place.function.is_some();
    let mut own = (fork..trace.places.len()).filter(|index| is_own(&trace.places[*index]));
    // A thread's first function is shared by everything.
    if let (Some(whole), Some(_)) = (own.next(), own.next()) {
        trace.blamed = trace.blamed.max(whole);
    }
}

/// The followers of each group. Their own frames are hardly looked at, since they may be thousands.
fn follow(
    kinship: &Kinship,
    groups: &[Vec<Subject>],
    followers: &[(SiteId, Amount)],
) -> Vec<Vec<(SiteId, Amount)>> {
    let recording = kinship.namer.recording;
    let group_of: FxHashMap<SiteId, usize> = groups
        .iter()
        .zip(0..)
        .flat_map(|(group, index)| group.iter().map(move |subject| (subject.site(), index)))
        .collect();
    let held: FxHashMap<SiteId, usize> = (groups.iter().zip(0..))
        .flat_map(|(group, index)| {
            group
                .iter()
                .flat_map(|subject| &subject.owners)
                .map(move |owner| (*owner, index))
        })
        .collect();
    let mut joined = vec![Vec::new(); groups.len()];
    for (site, amount) in followers {
        let by_holder = || {
            let owners = kinship.holders.owners(*site);
            owners
                .iter()
                .find_map(|owner| group_of.get(owner))
                .or(held.get(site))
                .copied()
        };
        let by_stack = || {
            let path = kinship.path(*site);
            groups.iter().take(MAX_HOSTS).position(|group| {
                let (lead, trace) = (&group[0], &group[0].member.trace);
                let inner = trace
                    .places
                    .iter()
                    .take(trace.blamed)
                    .filter(|place| !place.inlined)
                    .count()
                    + 1;
                let frames = |site| {
                    recording
                        .frames_of(kinship.survey.owner.stack(site))
                        .take(inner)
                };
                frames(*site).eq(frames(lead.site()))
                    || kinship
                        .fork(&lead.path, &path)
                        .is_some_and(|fork| kinship.explains_weak_growth(&fork))
            })
        };
        if let Some(group) = by_holder().or_else(by_stack) {
            joined[group].push((*site, *amount));
        }
    }
    joined
}
