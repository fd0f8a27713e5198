//! Growth that only takes the place of blocks from before an attach or a fork.
//!
//! Those blocks are unknown, but their frees are seen. The frees are a budget of growth that is not
//! real, which goes to the sites whose blocks and bytes match it best.

use super::candidate::Status;
use super::refill::MIRRORED;
use super::sites::Growth;
use crate::finding::{Caveat, total};
use crate::model::PARAMETERS;
use crate::series::seconds;
use recording::{Amount, Counter, Resource, SiteId, Tick};

/// The size of an unknown block is the allocator's, which may be larger by this share.
const ROUNDING: f64 = 0.3;
/// Gains that exceed the budget by at most this factor are all within it.
const WITHIN_BUDGET: f64 = 1.01;
/// How many sites are matched with the budget one by one.
const MAX_FITTED: usize = 256;
/// The system's count of private memory cannot confirm less growth than this.
const VISIBLE: u64 = 1 << 20;

/// Clears the candidates that only replace what the process had before the attach or the fork.
pub fn allow_for(growth: &mut Growth) {
    // Between two close snapshots there is no warm-up to leave out.
    let is_close = growth.snapshots.is_some() && growth.clock.busy < PARAMETERS.least_seconds;
    let warm_up_thirds = if is_close { 0 } else { 1 };
    let gains = gains_after(growth, warm_up_thirds);
    let budget = budget(growth, growth.clock.thirds()[warm_up_thirds], total(&gains));
    growth.replacing = best_match(gains, budget).into_iter().collect();

    let private_growth = private_growth(growth);
    let gain = |site: SiteId| growth.stats[site.index()].gain();
    let real_sites = growth
        .profile
        .site_ids()
        .filter(|site| !growth.replacing.contains(site));
    let real_growth = real_sites.map(gain).sum::<Amount>().bytes;
    // Sampling does not see the frees of older blocks, so only the system's count can tell.
    let is_blind = growth.process.identity.attached && growth.is_sampled();
    for candidate in growth.candidates.iter_mut().filter(|one| !one.is_bounded()) {
        let gains = candidate.sites.iter().map(|(site, _)| gain(*site));
        let bytes = gains.sum::<Amount>().bytes;
        let is_visible = bytes >= VISIBLE;
        let is_denied = private_growth.is_some_and(|private| private < bytes / 4);
        let may_be_replacing = if is_blind {
            !is_visible || is_denied
        } else if growth.replacing.contains(&candidate.site) {
            candidate.status = Status::BOUNDED;
            // The process as a whole grew by this much more than the other sites explain.
            let unexplained = private_growth.map(|private| private.saturating_sub(real_growth));
            is_visible && unexplained.is_some_and(|more| more as f64 >= MIRRORED * bytes as f64)
        } else {
            is_visible && is_denied && budget.bytes >= bytes / 2
        };
        if may_be_replacing {
            candidate.status = Status::undecided(Caveat::Replacing);
        }
    }
}

/// What each site that may be replacing something gained after so many `thirds`.
fn gains_after(growth: &Growth, thirds: usize) -> Vec<(SiteId, Amount)> {
    // A thread that has ended is no longer in the system's count, and has replaced nothing.
    let may_replace = |site: &SiteId| growth.profile.is_heap() || !growth.is_lost(*site);
    let gain = |site: SiteId| {
        let stats = growth.stats_of(site);
        (site, stats.end() - stats.after_thirds(thirds))
    };
    growth
        .profile
        .site_ids()
        .filter(may_replace)
        .map(gain)
        .collect()
}

/// The profile's ticks up to the shutdown.
fn ticks<'a>(growth: &Growth<'a>) -> &'a [Tick] {
    &growth.profile.timeline.ticks()[..growth.clock.step_of.len()]
}

fn first_tick_after(growth: &Growth, step: usize) -> usize {
    growth.clock.step_of.partition_point(|own| *own <= step)
}

/// How much of what was there before the attach went away after step `from`.
fn budget(growth: &Growth, from: usize, gained: Amount) -> Amount {
    let Some(resource) = growth.profile.resource else {
        let later = &ticks(growth)[first_tick_after(growth, from)..];
        return later.iter().map(|tick| tick.unknown_frees).sum();
    };
    // Closing an unknown one leaves no trace, but the system's count then rises by less than the
    // known ones.
    let counter = match resource {
        Resource::Handle => Counter::Handles,
        Resource::Thread => Counter::Threads,
        Resource::Mapping => Counter::VirtualBytes,
    };
    let Some(counted) = rise_of(growth, counter, from) else {
        return Amount::default();
    };
    let known = if counter.is_size() {
        gained.bytes
    } else {
        gained.blocks
    };
    let missing_share = 1.0 - counted as f64 / known.max(1) as f64;
    Amount {
        bytes: (gained.bytes as f64 * missing_share) as u64,
        blocks: (gained.blocks as f64 * missing_share) as u64,
    }
}

/// By how much a counter rose after step `from`, if it has samples.
fn rise_of(growth: &Growth, counter: Counter, from: usize) -> Option<u64> {
    let spans = growth.process.counters[counter as usize].spans();
    let value_at = |time: f64| {
        let latest = spans.iter().rfind(|span| seconds(span.start) <= time);
        latest.or(spans.first()).map(|span| span.last)
    };
    let before = value_at(growth.clock.axis.seconds[from])?;
    let after = value_at(growth.clock.end())?;
    Some(after.saturating_sub(before))
}

/// By how much the process's private bytes grew after the first third. Tracking itself takes memory
/// at first.
fn private_growth(growth: &Growth) -> Option<u64> {
    let first_third = growth.clock.thirds()[1];
    let its_last_tick = first_tick_after(growth, first_third).saturating_sub(1);
    let later = &ticks(growth)[its_last_tick..];
    let mut private = later.iter().filter_map(|tick| tick.private_bytes);
    let before = private.next()?;
    let after = private.next_back()?;
    Some(after.saturating_sub(before))
}

/// An amount as shares of a budget.
struct Shares {
    blocks: f64,
    bytes: f64,
}

impl Shares {
    fn of(amount: Amount, budget: Amount) -> Self {
        let blocks = amount.blocks as f64 / budget.blocks as f64;
        // Some sources do not know the size of an unknown block.
        let bytes = if budget.bytes == 0 {
            blocks
        } else {
            amount.bytes as f64 / budget.bytes as f64
        };
        Shares { blocks, bytes }
    }

    fn size(&self) -> f64 {
        self.blocks + self.bytes
    }

    /// How far it is from being the whole budget.
    fn misfit(&self) -> f64 {
        let too_many_bytes = self.bytes - 1.0;
        let too_few_bytes = 1.0 - ROUNDING - self.bytes;
        (self.blocks - 1.0).abs() + too_many_bytes.max(too_few_bytes).max(0.0)
    }
}

/// The sites whose gains add up most nearly to the budget.
fn best_match(mut gains: Vec<(SiteId, Amount)>, budget: Amount) -> Vec<SiteId> {
    if budget.blocks == 0 {
        return Vec::new();
    }
    gains.retain(|(_, gain)| gain.bytes > 0);
    let shares = |amount: Amount| Shares::of(amount, budget);
    let all = shares(total(&gains));
    if all.blocks <= WITHIN_BUDGET && all.bytes <= WITHIN_BUDGET && budget.bytes > 0 {
        return gains.into_iter().map(|(site, _)| site).collect();
    }
    gains.sort_by(|(_, a), (_, b)| shares(*b).size().total_cmp(&shares(*a).size()));
    // The smallest gains are blocks in flight, which took the place of others in flight.
    let mut sum = total(&gains.split_off(gains.len().min(MAX_FITTED)));
    let mut chosen = Vec::new();
    // Greedily takes the gain that helps most, until none does.
    loop {
        let misfits = gains.iter().map(|(_, gain)| shares(sum + *gain).misfit());
        let best = misfits.enumerate().min_by(|(_, a), (_, b)| a.total_cmp(b));
        let Some((best, _)) = best.filter(|(_, misfit)| *misfit < shares(sum).misfit()) else {
            return chosen;
        };
        let (site, gain) = gains.remove(best);
        sum += gain;
        chosen.push(site);
    }
}
