//! What a trend proves, among all the others and in this process.

use super::survey::{Pile, Survey};
use super::trend::{Shape, Trend};
use recording::{Amount, End};

/// A finding has risen at this many separate moments, over this many seconds, and for this share
/// of the work.
const GENERATIONS: u32 = 5;
const SECONDS: f64 = 2.0;
const WORK: f64 = 0.15;
/// The evidence that a pile needs alone, and for each factor of e in the number of its rivals.
const EVIDENCE: f64 = 4.0;
const EVIDENCE_PER_RIVALS: f64 = 3.5;
/// A finding has this many bytes, or the smaller number and ample evidence.
pub const BYTES: u64 = 64 << 10;
const FEW_BYTES: u64 = 16 << 10;
const AMPLE: f64 = 16.0;

/// A program that keeps this many blocks or bytes a second is building something, flat out.
const BUILDING_BLOCKS: f64 = 50_000.0;
const BUILDING_BYTES: f64 = 32e6;
/// A program with this many new stacks in its last third goes through phases, and serves no load.
const NEW_SITES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Healthy,
    Doubtful(Doubt),
    Proven,
}

/// Why growth is not a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It has not gone on for long enough.
    Brief,
    /// It is a trifle so far.
    Small,
    /// It may be a cache that nears its bound.
    Slowing,
    /// It has stopped, but so has all other allocation.
    Idle,
    /// It may be the table of something that levelled off.
    Table,
    /// Building it may be what the program is for.
    Batch,
    /// It may only replace blocks from before the attach.
    Turnover,
    /// It came all at once.
    Once,
}

impl Doubt {
    /// Whether growth with this doubt is a suspect.
    pub fn is_worth_a_word(self, amount: Amount, trend: &Trend) -> bool {
        let is_large = is_large(amount.bytes, trend);
        match self {
            Doubt::Once | Doubt::Idle | Doubt::Turnover => is_large,
            Doubt::Slowing => amount.bytes >= 4 * BYTES && trend.generations >= GENERATIONS,
            Doubt::Small => is_large || is_ample(trend),
            _ => is_large && trend.generations >= 3 && trend.seconds >= SECONDS / 2.0,
        }
    }
}

fn is_ample(trend: &Trend) -> bool {
    trend.rises.min(trend.evidence) >= AMPLE
}

fn is_large(bytes: u64, trend: &Trend) -> bool {
    bytes >= if is_ample(trend) { FEW_BYTES } else { BYTES }
}

/// Whether a trend is more than halfway to a finding.
pub fn is_promising(trend: &Trend) -> bool {
    trend.generations >= 3 && trend.seconds >= 0.6 * SECONDS && trend.evidence >= 0.7 * EVIDENCE
}

/// What a trend proves by itself.
///
/// The chance that a healthy site looks steady by luck falls exponentially with the evidence. So
/// a bar that rises with the logarithm of the number of `rivals`, the sites that had the same
/// chance and failed, keeps the chance of any false finding about level, as Bonferroni's rule does.
pub fn of(trend: &Trend, rivals: usize) -> Standing {
    let generations = GENERATIONS - u32::from(trend.shape == Shape::Doubling);
    let bar = EVIDENCE + EVIDENCE_PER_RIVALS * (rivals as f64).ln_1p();
    Standing::Doubtful(match trend.shape {
        Shape::Fluctuating | Shape::Levelled => return Standing::Healthy,
        Shape::Slowing => Doubt::Slowing,
        _ if trend.generations < generations || trend.seconds < SECONDS || trend.evidence < bar => {
            Doubt::Brief
        }
        _ if !is_large(trend.bytes as u64, trend) => Doubt::Small,
        _ => return Standing::Proven,
    })
}

/// Whether a healthy pile was as likely as this one to look steady by luck. A smooth one was not,
/// nor a single step, and a much smaller one would not have been reported.
fn is_rival((theirs, is_buffer): &(Trend, bool), of: &Pile) -> bool {
    let ours = &of.trend;
    let could_wander = theirs.fall > 0.0 && ours.fall > ours.recent / 64.0;
    theirs.recent.max(theirs.fall) >= ours.recent / 3.0
        && *is_buffer == of.is_buffer()
        && (could_wander
            || theirs.fall < theirs.recent / 4.0
                && (0.5 * ours.rises..1.5 * ours.rises).contains(&theirs.rises))
}

pub fn assign(survey: &mut Survey) {
    let is_batch = !survey.piles.is_empty() && is_batch_job(survey);
    let healthy = survey.piles.iter().filter(|pile| pile.trend.shape < Shape::Doubling);
    let healthy: Vec<_> = healthy.map(|pile| (pile.trend, pile.is_buffer())).collect();
    for index in 0..survey.piles.len() {
        let pile = &survey.piles[index];
        let rivals = match of(&pile.trend, 0) {
            Standing::Proven => healthy.iter().filter(|other| is_rival(other, pile)).count(),
            _ => 0,
        };
        survey.piles[index].standing = match of(&pile.trend, rivals) {
            Standing::Proven | Standing::Doubtful(Doubt::Brief | Doubt::Small) if is_batch => {
                Standing::Doubtful(Doubt::Batch)
            }
            Standing::Proven => in_context(survey, &pile.trend),
            standing => standing,
        };
    }
}

/// What a trend that is proof by itself proves in this process.
pub fn in_context(survey: &Survey, trend: &Trend) -> Standing {
    let clock = &survey.clock;
    let began = clock.steps[trend.onset];
    let waited = clock.end - clock.steps[clock.last()].time;
    let has_stopped = waited > (2.0 * trend.longest_wait).max(trend.seconds / 2.0);
    Standing::Doubtful(match () {
        _ if 1.0 - began.work < WORK => Doubt::Brief,
        // Where the growth is all the allocation there is, its end looks like idleness.
        _ if has_stopped && kept_share(survey) >= 0.6 => Doubt::Idle,
        _ => return Standing::Proven,
    })
}

/// The share of the process's recent allocations that it kept.
fn kept_share(survey: &Survey) -> f64 {
    let (kept, all) = survey.outlines.iter().fold((0.0, 0.0), |(kept, all), outline| {
        (kept + outline.gain().blocks as f64, all + outline.recent_allocations as f64)
    });
    kept / all.max(1.0)
}

/// Whether the program ended by itself, and did not behave like a server, which does the same
/// things again and again and frees nearly all that they need.
fn is_batch_job(survey: &Survey) -> bool {
    if !matches!(survey.process.end, Some(End::Exited(_))) {
        return false;
    }
    let clock = &survey.clock;
    let seconds = (clock.steps[clock.last()].time - clock.steps[clock.step_at(1.0 / 3.0)].time).max(1e-3);
    let gain: Amount = survey.outlines.iter().map(|outline| outline.gain()).sum();
    // Mappings and stacks are large however little is in them.
    let is_heap = survey.process.resource.is_none();
    let is_flat_out = gain.blocks as f64 / seconds >= BUILDING_BLOCKS
        || is_heap && gain.bytes as f64 / seconds >= BUILDING_BYTES;
    let after = &survey.process.timeline.ticks()[clock.step_of.len()..];
    let frees_it =
        || after.iter().flat_map(|tick| tick.rows()).map(|row| row.freed).sum::<Amount>().bytes >= gain.bytes;
    let active = survey.outlines.iter().filter(|outline| outline.recent_allocations > 0);
    let new = active.clone().filter(|outline| !outline.is_known).count();
    let kept = kept_share(survey);
    kept >= 0.25 && is_flat_out || kept >= 0.6 && frees_it() || new >= NEW_SITES.max(active.count() / 5)
}
