//! After a late attach or a fork, a full cache looks as if it were filling: its new entries are seen, and the
//! ones that they evict are not. But those are freed, so the frees of unknown blocks are a budget
//! of growth that is not real. It goes to the sites whose blocks and bytes fit it best.

use super::series;
use super::standing::{Doubt, Standing};
use super::survey::Survey;
use recording::{Amount, SiteId};

/// The size of an unknown block is the allocator's, which may be larger by this share.
const ROUNDING: f64 = 0.3;
/// How many sites are fitted to the budget one by one.
const MAX_FITTED: usize = 256;
/// The system's count of private memory cannot confirm less growth than this.
const VISIBLE: u64 = 1 << 20;

/// Clears the piles that only replace older blocks, judging from the end of this third on.
pub fn allow_for(survey: &mut Survey, third: usize) {
    if !(survey.process.identity.attached || survey.process.role.is_fork) {
        return;
    }
    let from = series::thirds(&survey.clock)[third];
    let ticks = &survey.process.timeline.ticks()[..survey.clock.step_of.len()];
    let first = survey.clock.step_of.partition_point(|step| *step <= from);
    let budget: Amount = ticks[first..].iter().map(|tick| tick.unknown_frees).sum();
    let gain = |site: SiteId| survey.outlines[site.index()].end() - survey.outlines[site.index()].live[third];
    let gains: Vec<_> = survey.process.site_ids().map(|site| (site, gain(site))).collect();
    survey.replacing = fit(gains, budget).into_iter().collect();

    // Tracking itself takes memory at first, so the system's count starts after the first third.
    let warm = survey.clock.step_of.partition_point(|step| *step <= series::thirds(&survey.clock)[1]);
    let gain = |site: SiteId| survey.outlines[site.index()].gain();
    let mut private = ticks[warm.saturating_sub(1)..].iter().filter_map(|tick| tick.private_bytes);
    let grew = private.next().zip(private.next_back()).map(|(before, after)| after.saturating_sub(before));
    let sum = |sites: &mut dyn Iterator<Item = SiteId>| sites.map(gain).sum::<Amount>().bytes;
    let real = sum(&mut survey.process.site_ids().filter(|site| !survey.replacing.contains(site)));
    for pile in survey.piles.iter_mut().filter(|pile| pile.standing != Standing::Healthy) {
        let bytes = gain(pile.site).bytes;
        if survey.process.identity.attached && !survey.process.intervals.is_empty() {
            // Sampling does not see the frees of older blocks, so only the system's count can tell.
            let is_real = bytes >= VISIBLE && grew.is_none_or(|grew| grew >= bytes / 4);
            pile.standing = if is_real { pile.standing } else { Standing::Doubtful(Doubt::Turnover) };
        } else if survey.replacing.contains(&pile.site) {
            // The process as a whole grew by this much more than the other sites explain.
            let is_missing =
                bytes >= VISIBLE && grew.is_some_and(|grew| grew.saturating_sub(real) >= bytes / 4 * 3);
            pile.standing = if is_missing { Standing::Doubtful(Doubt::Turnover) } else { Standing::Healthy };
        } else if bytes >= VISIBLE && budget.bytes >= bytes / 2 && grew.is_some_and(|grew| grew < bytes / 4) {
            pile.standing = Standing::Doubtful(Doubt::Turnover);
        }
    }
}

/// The sites whose gains add up most nearly to the budget.
fn fit(mut gains: Vec<(SiteId, Amount)>, budget: Amount) -> Vec<SiteId> {
    gains.retain(|(_, gain)| gain.bytes > 0);
    if budget.blocks == 0 {
        return Vec::new();
    }
    let shares = |amount: Amount| {
        let blocks = amount.blocks as f64 / budget.blocks as f64;
        (blocks, if budget.bytes == 0 { blocks } else { amount.bytes as f64 / budget.bytes as f64 })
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
    let (mut sum, mut chosen) = (small.iter().map(|(_, gain)| *gain).sum::<Amount>(), Vec::new());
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
