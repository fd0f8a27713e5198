//! Merges the candidates that have one cause.

use super::candidate::Candidate;
use super::correlation::{Correlator, Member, shared_frames};
use crate::model::Shape;
use crate::stacks::{Place, Trace};
use recording::{Amount, SiteId};
use rustc_hash::FxHashMap;

/// How many of the largest causes a weak site is compared with.
const MAX_HOSTS: usize = 8;

/// The sites that grow for one reason.
pub struct Cause<'a> {
    /// The first one is the most representative.
    pub members: Vec<Member<'a>>,
    /// The sites that prove nothing alone, and grow along with the members.
    followers: Vec<(SiteId, Amount)>,
    /// Whether its only proof is a buffer, which may be the table of blocks that have levelled off.
    pub is_table: bool,
}

impl Cause<'_> {
    pub fn lead(&self) -> &Candidate {
        self.members[0].candidate
    }

    pub fn trace(&self) -> &Trace {
        &self.members[0].trace
    }

    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.members.iter().map(|member| member.candidate)
    }

    pub fn sites(&self) -> impl Iterator<Item = (SiteId, Amount)> + '_ {
        let of_members = self.candidates().flat_map(|candidate| &candidate.sites);
        of_members.chain(&self.followers).copied()
    }

    pub fn amount(&self) -> Amount {
        self.sites().map(|(_, amount)| amount).sum()
    }
}

type Group<'a> = Vec<Member<'a>>;

/// Groups the `members`, which come with the proven ones first, and adds each of the `followers`
/// to the cause that explains it, if one does.
pub fn merge<'a>(
    correlator: &Correlator,
    mut members: Vec<Member<'a>>,
    followers: &[(SiteId, Amount)],
) -> Vec<Cause<'a>> {
    // The strong ones make the groups that the weak ones join.
    members.sort_by_key(Member::is_weak);
    let mut groups = Vec::new();
    for member in members {
        add_to_groups(correlator, member, &mut groups);
    }
    take_in_guests(correlator, &mut groups);
    for group in &mut groups {
        group.sort_by(|a, b| correlator.weight(b).total_cmp(&correlator.weight(a)));
    }
    let followers = followers_of_each(correlator, &groups, followers);
    let mut causes = Vec::new();
    for (mut members, followers) in groups.into_iter().zip(followers) {
        blame_the_whole(correlator, &mut members);
        causes.push(Cause {
            is_table: correlator.are_tables(&members),
            members,
            followers,
        });
    }
    causes
}

/// Makes one group of a member and all the groups that it is related to.
fn add_to_groups<'a>(correlator: &Correlator, member: Member<'a>, groups: &mut Vec<Group<'a>>) {
    // A weak candidate joins one cause, and never ties two together unless it holds them both.
    let is_tied = |other: &Member| {
        if member.is_weak() {
            correlator.share_a_holder(other, &member)
        } else {
            correlator.share_a_cause(other, &member)
        }
    };
    let mut related =
        Vec::from_iter((0..groups.len()).filter(|index| groups[*index].iter().any(is_tied)));
    if related.is_empty() && member.is_weak() {
        related.extend(
            groups
                .iter()
                .position(|group| vouches_for(correlator, group, &member)),
        );
    }
    let Some((first, others)) = related.split_first() else {
        groups.push(vec![member]);
        return;
    };
    // From the back, so that each removal leaves the other indices as they are.
    for other in others.iter().rev() {
        let other = groups.remove(*other);
        groups[*first].extend(other);
    }
    groups[*first].push(member);
}

/// Whether a group's first member, or a strong one, has the same cause as a `weak` one.
fn vouches_for(correlator: &Correlator, group: &[Member], weak: &Member) -> bool {
    let amount: Amount = group.iter().map(|member| member.candidate.amount).sum();
    // A cache that is slowing down next to a smaller leak is not part of it.
    let is_a_larger_cache =
        weak.candidate.fit.shape == Shape::Slowing && weak.candidate.amount.bytes > amount.bytes;
    if is_a_larger_cache && !group[0].is_weak() {
        return false;
    }
    let strong = group[1..].iter().filter(|member| !member.is_weak());
    let mut vouchers = [&group[0]].into_iter().chain(strong);
    vouchers.any(|voucher| correlator.share_a_cause(voucher, weak))
}

/// Moves each group whose blocks a larger structure keeps into that one.
fn take_in_guests(correlator: &Correlator, groups: &mut Vec<Group>) {
    for index in (0..groups.len()).rev() {
        let guests = &groups[index];
        let takes_them_in = |host: &Group| {
            host.len() > guests.len()
                && guests
                    .iter()
                    .all(|guest| correlator.is_taken_in(guest, host))
        };
        if let Some(host) = groups.iter().position(takes_them_in) {
            let guests = std::mem::take(&mut groups[index]);
            groups[host].extend(guests);
        }
    }
    groups.retain(|group| !group.is_empty());
}

/// Moves the blame out to the function that two thirds of a structure's stacks share. It says more
/// than the allocation of its largest part.
fn blame_the_whole(correlator: &Correlator, group: &mut [Member]) {
    let lead = &group[0];
    let parts = Vec::from_iter(group.iter().filter(|member| !member.is_weak()));
    let culprit = |member: &Member| member.trace.blame().map(Place::culprit);
    let on_the_leads_line = parts.iter().filter(|part| culprit(part) == culprit(lead));
    if parts.is_empty() || 2 * on_the_leads_line.count() > parts.len() {
        return;
    }
    let mut shared = Vec::from_iter(
        parts
            .iter()
            .map(|part| shared_frames(&lead.path, &part.path)),
    );
    shared.sort_unstable();
    let shared_by_two_thirds = shared[(shared.len() - 1) / 3];
    let unshared = lead.path[shared_by_two_thirds..].iter();
    let unshared_places: usize = unshared.map(|node| correlator.places(*node).len()).sum();
    // The outermost of those is a call in the shared function.
    let fork = unshared_places.saturating_sub(1);

    let trace = &mut group[0].trace;
    let origin = trace.blame().map(|place| place.origin);
    let is_blamable = |place: &Place| Some(place.origin) == origin && place.function.is_some();
    let mut blamable =
        (fork..trace.places.len()).filter(|index| is_blamable(&trace.places[*index]));
    let whole = blamable.next();
    // A thread's first function is shared by everything.
    let has_a_caller = blamable.next().is_some();
    if let Some(whole) = whole
        && has_a_caller
    {
        trace.blamed = trace.blamed.max(whole);
    }
}

/// The followers of each group. Their own frames are hardly looked at, since they may be thousands.
fn followers_of_each(
    correlator: &Correlator,
    groups: &[Group],
    followers: &[(SiteId, Amount)],
) -> Vec<Vec<(SiteId, Amount)>> {
    let mut group_of: FxHashMap<SiteId, usize> = FxHashMap::default();
    let mut group_owned_by: FxHashMap<SiteId, usize> = FxHashMap::default();
    for (index, group) in groups.iter().enumerate() {
        for member in group {
            group_of.insert(member.site(), index);
            group_owned_by.extend(member.owners.iter().map(|owner| (*owner, index)));
        }
    }
    let mut joined = vec![Vec::new(); groups.len()];
    for &(site, amount) in followers {
        let owners = correlator.holders.owners(site);
        let owning_group = owners.iter().find_map(|owner| group_of.get(owner));
        let by_holder = owning_group.or(group_owned_by.get(&site)).copied();
        if let Some(group) = by_holder.or_else(|| group_by_stack(correlator, groups, site)) {
            joined[group].push((site, amount));
        }
    }
    joined
}

/// The first group that has the same frames as `site` up to its blame, or allocates close to it.
fn group_by_stack(correlator: &Correlator, groups: &[Group], site: SiteId) -> Option<usize> {
    let path = correlator.path(site);
    groups.iter().take(MAX_HOSTS).position(|group| {
        let lead = &group[0];
        let below_the_blame = lead.trace.places.iter().take(lead.trace.blamed);
        let frames = below_the_blame.filter(|place| !place.inlined).count() + 1;
        let inner_frames = |site| {
            let stack = correlator.growth.profile.stack(site);
            correlator.namer.recording.frames_of(stack).take(frames)
        };
        if inner_frames(site).eq(inner_frames(lead.site())) {
            return true;
        }
        let fork = correlator.fork(&lead.path, &path);
        fork.is_some_and(|fork| correlator.explains_weak_growth(&fork))
    })
}
