//! Growth that only takes the place of other blocks.
//!
//! A cache that one stack loads and another refreshes is level as a whole. So is a pool whose old
//! members are closed as new ones open. After an attach or a fork the old members are unknown, but
//! their frees are seen. Those are a budget of growth that is not real, which goes to the sites whose
//! blocks and bytes match it best.

use super::cause::Cause;
use super::clock::seconds;
use super::survey::Survey;
use crate::Caveat;
use crate::holders::Holders;
use crate::model::{Outcome, PARAMETERS};
use crate::place::Namer;
use recording::{Amount, Counter, Resource, SiteId};
use std::cmp::Reverse;

/// The size of an unknown block is the allocator's, which may be larger by this share.
const ROUNDING: f64 = 0.3;
/// How many sites are matched with the budget one by one.
const MAX_FITTED: usize = 256;
/// The system's count of private memory cannot confirm less growth than this.
const VISIBLE: u64 = 1 << 20;
/// Two amounts mirror each other if the smaller is this share of the larger.
const MIRRORED: f64 = 0.75;
/// The mean blocks of one kind of entry differ by at most this share.
const SAME_SIZE: f64 = 0.1;

fn mirrors(a: f64, b: f64) -> bool {
    a.min(b) >= MIRRORED * a.max(b)
}

/// The sites that shrank in each of the last two thirds, those that gave up most first.
pub fn shrinking(survey: &Survey) -> Vec<SiteId> {
    let losses = |site: &SiteId| survey.outlines[site.index()].losses();
    let mut sites = Vec::from_iter(
        survey
            .owner
            .site_ids()
            .filter(|site| losses(site).iter().all(|loss| loss.bytes > 0)),
    );
    sites.sort_by_key(|site| Reverse(losses(site).into_iter().sum::<Amount>().bytes));
    sites
}

/// The bytes of each of two thirds, summed.
fn by_third(amounts: impl Iterator<Item = [Amount; 2]>) -> [f64; 2] {
    amounts.fold([0.0; 2], |sums, more| {
        [0, 1].map(|third| sums[third] + more[third].bytes as f64)
    })
}

/// Whether a cause only replaces the blocks of some `shrinking` sites, which are then used up.
pub fn is_a_refill(
    namer: &Namer,
    survey: &Survey,
    holders: &Holders,
    cause: &Cause,
    shrinking: &mut Vec<SiteId>,
) -> bool {
    let outline = |site: SiteId| &survey.outlines[site.index()];
    let lost = |sites: &[SiteId]| by_third(sites.iter().map(|site| outline(*site).losses()));
    let gained = by_third(cause.sites().map(|(site, _)| outline(site).gains()));
    let whole = |thirds: [f64; 2]| thirds[0] + thirds[1];
    let lead = cause.lead().site;
    let mut donors: Vec<_> = shrinking
        .iter()
        .copied()
        .filter(|site| holders.have_one_holder(*site, lead))
        .collect();
    let mut is_a_refill = whole(lost(&donors)) >= MIRRORED * whole(gained) && !donors.is_empty();

    // A scan may have missed the old blocks. Blocks of the same size that go just as fast are then evidence enough.
    if !is_a_refill {
        let block = |amount: Amount| amount.bytes as f64 / amount.blocks.max(1) as f64;
        let sizes: Vec<f64> = cause
            .sites()
            .take(MAX_FITTED)
            .map(|(site, _)| block(outline(site).gain()))
            .collect();
        let global = holders.global(namer, lead);
        let is_held_apart = |site| {
            global
                .as_ref()
                .zip(holders.global(namer, site))
                .is_some_and(|(a, b)| *a != b)
        };
        let loss = |site: SiteId| outline(site).losses().into_iter().sum::<Amount>();
        let looks_alike = |site: &SiteId| {
            sizes
                .iter()
                .any(|size| (size / block(loss(*site)) - 1.0).abs() <= SAME_SIZE)
                && !is_held_apart(*site)
        };
        let keep_pace = |sites: &[SiteId]| {
            lost(sites)
                .into_iter()
                .zip(gained)
                .all(|(a, b)| b > 0.0 && mirrors(a, b))
        };
        let small_enough = shrinking
            .iter()
            .filter(|site| MIRRORED * loss(**site).bytes as f64 <= whole(gained));
        let alike: Vec<SiteId> = small_enough
            .copied()
            .take(MAX_FITTED)
            .filter(looks_alike)
            .collect();
        // One site alone, or else the largest few.
        let sets = alike
            .chunks(1)
            .chain((2..=alike.len()).map(|count| &alike[..count]));
        donors = sets
            .into_iter()
            .find(|sites| keep_pace(sites))
            .unwrap_or_default()
            .to_vec();
        is_a_refill = !donors.is_empty();
    }
    if is_a_refill {
        shrinking.retain(|site| !donors.contains(site));
    }
    is_a_refill
}

/// How much of what was there before the attach went away after step `from`.
fn budget(survey: &Survey, from: usize, gained: Amount) -> Amount {
    let ticks = &survey.owner.timeline.ticks()[..survey.clock.step_of.len()];
    let (counter, unit) = match survey.owner.resource {
        None => {
            let first = survey.clock.step_of.partition_point(|step| *step <= from);
            return ticks[first..].iter().map(|tick| tick.unknown_frees).sum();
        }
        // Closing an unknown one leaves no trace, but the system's count then rises less than the known ones.
        Some(Resource::Handle) => (Counter::Handles, gained.blocks),
        Some(Resource::Thread) => (Counter::Threads, gained.blocks),
        Some(Resource::Mapping) => (Counter::VirtualBytes, gained.bytes),
    };
    let axis = &survey.clock.axis;
    let spans = survey.process.counters[counter as usize].spans();
    let at = |step: usize| {
        spans
            .iter()
            .rfind(|span| seconds(span.start) <= axis.seconds[step])
            .or(spans.first())
    };
    let Some((before, after)) = at(from).zip(at(axis.last())) else {
        return Amount::default();
    };
    let missing = 1.0 - after.last.saturating_sub(before.last) as f64 / unit.max(1) as f64;
    let part = |whole: u64| (whole as f64 * missing) as u64;
    Amount {
        bytes: part(gained.bytes),
        blocks: part(gained.blocks),
    }
}

/// By how much the process's private bytes grew after the first third. Tracking itself takes memory at first.
fn private_growth(survey: &Survey) -> Option<u64> {
    let ticks = &survey.owner.timeline.ticks()[..survey.clock.step_of.len()];
    let warm = survey.clock.thirds()[1];
    let first = survey.clock.step_of.partition_point(|step| *step <= warm);
    let mut private = ticks[first.saturating_sub(1)..]
        .iter()
        .filter_map(|tick| tick.private_bytes);
    private
        .next()
        .zip(private.next_back())
        .map(|(before, after)| after.saturating_sub(before))
}

/// Clears the candidates that only replace what the process had before the attach or the fork.
pub fn allow_for_older_blocks(survey: &mut Survey) {
    if !survey.process.has_older_blocks() {
        return;
    }
    // Between two close snapshots there is no warm-up to leave out.
    let is_close = survey.moments.is_some() && survey.clock.busy < PARAMETERS.least_seconds;
    let third = usize::from(!is_close);
    let outline = |site: SiteId| &survey.outlines[site.index()];
    // A thread that has ended is no longer in the system's count, and has replaced nothing.
    let sites = survey
        .owner
        .site_ids()
        .filter(|site| survey.owner.resource.is_none() || !survey.is_lost(*site));
    let gains: Vec<_> = sites
        .map(|site| (site, outline(site).end() - outline(site).live[third]))
        .collect();
    let gained = gains.iter().map(|(_, gain)| *gain).sum();
    let budget = budget(survey, survey.clock.thirds()[third], gained);
    let replacing = best_match(gains, budget).into_iter().collect();
    survey.replacing = replacing;

    let grew = private_growth(survey);
    let gain = |site: SiteId| survey.outlines[site.index()].gain();
    let real = survey
        .owner
        .site_ids()
        .filter(|site| !survey.replacing.contains(site))
        .map(gain);
    let real = real.sum::<Amount>().bytes;
    // Sampling does not see the frees of older blocks, so only the system's count can tell.
    let is_blind = survey.process.identity.attached && survey.is_sampled();
    for candidate in survey
        .candidates
        .iter_mut()
        .filter(|one| one.outcome != Outcome::Bounded)
    {
        let bytes = candidate
            .sites
            .iter()
            .map(|(site, _)| gain(*site))
            .sum::<Amount>()
            .bytes;
        let is_visible = bytes >= VISIBLE;
        let is_denied = grew.is_some_and(|grew| grew < bytes / 4);
        let is_doubtful = if is_blind {
            !is_visible || is_denied
        } else if survey.replacing.contains(&candidate.site) {
            candidate.outcome = Outcome::Bounded;
            // The process as a whole grew by this much more than the other sites explain.
            is_visible
                && grew
                    .is_some_and(|grew| grew.saturating_sub(real) as f64 >= MIRRORED * bytes as f64)
        } else {
            is_visible && is_denied && budget.bytes >= bytes / 2
        };
        if is_doubtful {
            candidate.outcome = Outcome::Undecided(Caveat::Replacing);
        }
    }
}

/// The sites whose gains add up most nearly to the budget.
fn best_match(mut gains: Vec<(SiteId, Amount)>, budget: Amount) -> Vec<SiteId> {
    gains.retain(|(_, gain)| gain.bytes > 0);
    if budget.blocks == 0 {
        return Vec::new();
    }
    let shares = |amount: Amount| {
        let blocks = amount.blocks as f64 / budget.blocks as f64;
        (
            blocks,
            if budget.bytes == 0 {
                blocks
            } else {
                amount.bytes as f64 / budget.bytes as f64
            },
        )
    };
    let (blocks, bytes) = shares(gains.iter().map(|(_, gain)| *gain).sum());
    if blocks <= 1.01 && bytes <= 1.01 && budget.bytes > 0 {
        return gains.into_iter().map(|(site, _)| site).collect();
    }
    let misfit = |sum: Amount| {
        let (blocks, bytes) = shares(sum);
        (blocks - 1.0).abs() + (bytes - 1.0).max(1.0 - ROUNDING - bytes).max(0.0)
    };
    let size = |gain: &Amount| shares(*gain).0 + shares(*gain).1;
    gains.sort_by(|a, b| size(&b.1).total_cmp(&size(&a.1)));
    // The smallest gains are blocks in flight, which took the place of others in flight.
    let small = gains.split_off(gains.len().min(MAX_FITTED));
    let (mut sum, mut chosen) = (
        small.iter().map(|(_, gain)| *gain).sum::<Amount>(),
        Vec::new(),
    );
    while let Some(best) = (0..gains.len())
        .min_by(|a, b| misfit(sum + gains[*a].1).total_cmp(&misfit(sum + gains[*b].1)))
        .filter(|best| misfit(sum + gains[*best].1) < misfit(sum))
    {
        let (site, gain) = gains.remove(best);
        sum += gain;
        chosen.push(site);
    }
    chosen
}
