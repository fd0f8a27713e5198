//! Growth between snapshots.
//!
//! The timeline between them is judged first, as a whole run's is. But whoever takes snapshots has
//! chosen the moments, and may have done one thing between them on purpose. So where the timeline
//! proves nothing either way, growth well above the other sites' noise is enough.

use super::clock::seconds;
use super::standing::{BYTES, Doubt, Standing};
use super::survey::{Pile, Survey};
use super::trend::Shape;
use super::{series, turnover};
use recording::{Amount, Process, Recording, SiteId, Totals};
use std::cmp::Reverse;

/// Growth is above the noise if it is this many times as large.
const ABOVE_NOISE: f64 = 4.0;
/// Less than [`BYTES`] must be this many blocks.
const BLOCKS: u64 = 10;
/// This many seconds of work show whether growth goes on.
const TELLING: f64 = 2.5;
/// An interval is idle with this fraction of the busiest one's allocations.
const IDLE: u64 = 20;
/// The most sites that are judged although they are small.
const MAX_SMALL: usize = 64;

/// What each site had done by one snapshot.
struct State {
    sites: Vec<Totals>,
    allocations: u64,
}

impl State {
    fn live(&self, site: SiteId) -> Amount {
        self.sites.get(site.index()).map_or(Amount::default(), |totals| totals.live())
    }
}

impl<'a> Survey<'a> {
    /// Judges two or more states of one process. The `recording` is the last one's.
    pub fn of_snapshots(recording: &Recording, processes: &[&'a Process]) -> Self {
        let (first, process) = (processes[0], processes[processes.len() - 1]);
        let states: Vec<_> = (processes.iter().map(|process| process.totals()))
            .map(|sites| State { allocations: sites.iter().copied().sum::<Totals>().allocated.blocks, sites })
            .collect();
        let (before, after) = (&states[0], &states[states.len() - 1]);
        let growth = |site: SiteId| after.live(site) - before.live(site);

        let skipped = process.timeline.ticks().partition_point(|tick| tick.end <= first.timeline.duration());
        let mut survey = Survey::new(process, skipped, |outlines| {
            let is_small = |site: &SiteId| outlines[site.index()].growth().bytes < series::SMALL;
            let mut small: Vec<_> =
                process.site_ids().filter(|site| is_small(site) && growth(*site).blocks >= BLOCKS).collect();
            small.sort_by_key(|site| Reverse(growth(*site).bytes));
            small.truncate(MAX_SMALL);
            let mut sets = series::candidates(Some(recording), process, outlines);
            sets.iter_mut().for_each(|sites| sites.retain(|site| !small.contains(site)));
            sets.into_iter()
                .filter(|sites| !sites.is_empty())
                .chain(small.iter().map(|site| vec![*site]))
                .collect()
        });
        survey.snapshots = states.len();

        // Healthy sites shrink as often as they grow. The largest fall may be one cache's flush.
        let mut falls: Vec<u64> =
            process.site_ids().map(|site| (before.live(site) - after.live(site)).bytes).collect();
        falls.sort_unstable_by_key(|fall| Reverse(*fall));
        let noise = falls.get(1).map_or(0.0, |fall| *fall as f64);
        let length = seconds(process.timeline.duration().saturating_sub(first.timeline.duration()));
        let mut piles = std::mem::take(&mut survey.piles);
        for pile in &mut piles {
            if let [_] | [] = pile.sites[..] {
                pile.sites = vec![(pile.site, Amount::default())];
            }
            pile.sites.iter_mut().for_each(|(site, amount)| *amount = growth(*site));
            pile.amount = pile.sites.iter().map(|(_, amount)| *amount).sum();
            pile.standing = standing(&survey, pile, &states, noise);
            pile.trend.bytes_per_second = if length > 0.0 { pile.amount.bytes as f64 / length } else { 0.0 };
        }
        survey.piles = piles;
        let third = usize::from(survey.clock.busy >= TELLING);
        turnover::allow_for(&mut survey, third);
        survey
    }
}

fn standing(survey: &Survey, pile: &Pile, states: &[State], noise: f64) -> Standing {
    let (trend, clock, amount) = (&pile.trend, &survey.clock, pile.amount);
    if amount.bytes == 0 || pile.standing == Standing::Proven {
        return if amount.bytes == 0 { Standing::Healthy } else { Standing::Proven };
    }
    // The growth and the allocations of each interval.
    let intervals: Vec<(f64, u64)> = (states.windows(2))
        .map(|pair| {
            let live = |state: &State| {
                pile.sites.iter().map(|(site, _)| state.live(*site).bytes as f64).sum::<f64>()
            };
            (live(&pair[1]) - live(&pair[0]), pair[1].allocations.saturating_sub(pair[0].allocations))
        })
        .collect();
    let allocations = intervals.iter().fold(0u64, |sum, (_, count)| sum.saturating_add(*count));
    let is_telling = clock.busy >= TELLING;
    // Among few allocations, a few kept blocks stand out. In a busy server they are always there.
    let stands_out =
        amount.blocks >= BLOCKS && (!is_telling && amount.bytes >= 4096 || amount.blocks >= allocations / 20);
    if (amount.bytes as f64) < ABOVE_NOISE * noise.max(trend.fall) || amount.bytes < BYTES && !stands_out {
        return pile.standing;
    }
    if let [.., (earlier, earlier_work), (latest, work)] = intervals[..] {
        let busiest = intervals.iter().map(|(_, work)| *work).max().unwrap_or(0);
        let keeps_up = latest >= 0.7 * earlier || latest * earlier_work as f64 >= 0.7 * earlier * work as f64;
        match (earlier > 0.0, latest > 0.0 && keeps_up) {
            (true, true)
                if trend.shape != Shape::Levelled || trend.generations <= 2 * intervals.len() as u32 =>
            {
                return Standing::Proven;
            }
            (_, false) if work <= busiest / IDLE => return Standing::Doubtful(Doubt::Idle),
            (true, false) if latest >= 0.4 * earlier => return Standing::Doubtful(Doubt::Slowing),
            (_, false) => return Standing::Healthy,
            _ => {}
        }
    }
    let plateau = 1.0 - clock.steps[trend.settled].work;
    let was_there = states[0].live(pile.site).blocks > 0;
    match trend.shape {
        Shape::Levelled | Shape::Slowing if is_telling && trend.generations >= 3 => pile.standing,
        // Nearly all of it came within the timeline's first step, as when a cache refills after an attach.
        Shape::Levelled | Shape::Fluctuating
            if trend.bytes * ABOVE_NOISE < amount.bytes as f64 && clock.busy >= TELLING / 2.0 =>
        {
            Standing::Doubtful(Doubt::Once)
        }
        Shape::Levelled if plateau >= 0.5 && plateau * clock.busy >= TELLING / 2.0 => {
            Standing::Doubtful(Doubt::Once)
        }
        _ if pile.is_buffer() && !was_there && trend.generations < 3 => Standing::Doubtful(Doubt::Once),

        _ => Standing::Proven,
    }
}
