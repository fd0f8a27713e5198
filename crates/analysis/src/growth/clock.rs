//! Cuts a process's ticks into the steps on which growth is judged, and leaves its shutdown out.
//!
//! Each step has a wall time and a share of the work. Allocations are the only measure of work that
//! a recording has.

use crate::model::{Axis, without_copies};
use recording::{End, Process, Profile, Tick};

/// A step ends when it has this share of the time, or of the work.
const STEP: f64 = 1.0 / 64.0;
/// A tick is at most this many times the usual work, so that a frantic start-up does not dwarf the rest.
const MAX_PACE: f64 = 3.0;
/// A tick without allocations is this much of the usual work, so that the clock never stands still.
const MIN_PACE: f64 = 1e-4;
/// A shutdown is within this last share of the work, or of the time,
const SHUTDOWN: f64 = 0.1;
/// and never begins in the first half of the time, however little the program allocates later.
const LONGEST_SHUTDOWN: f64 = 0.5;
/// A process outlives its shutdown by at most this share of the time, for its last scan above all.
const LINGERING: f64 = 0.25;

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

pub struct Clock {
    pub axis: Axis,
    /// The step of each tick up to the shutdown.
    pub step_of: Vec<usize>,
    /// The work in all steps, as seconds at the usual pace.
    pub busy: f64,
}

/// The usual allocations a second. A median by time would pick the idle rate, and one by
/// allocations the start-up's, so the weights lie halfway between.
fn usual_rate(rates: &[f64], lengths: &[f64]) -> f64 {
    let weighted = rates
        .iter()
        .zip(lengths)
        .map(|(rate, length)| (*rate, length * rate.sqrt()));
    let mut weighted: Vec<_> = weighted.collect();
    weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = weighted.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let median = weighted.iter().find(|(_, weight)| {
        rest -= weight;
        rest < 0.0
    });
    median.map_or(1.0, |(rate, _)| *rate)
}

/// The work that was done by the end of each of the `ticks`, as seconds at the usual pace.
fn work(ticks: &[Tick], start: u64) -> Vec<f64> {
    let starts = [start].into_iter().chain(ticks.iter().map(|tick| tick.end));
    let length = |(tick, start): (&Tick, u64)| seconds(tick.end.saturating_sub(start)).max(1e-6);
    let lengths: Vec<f64> = ticks.iter().zip(starts).map(length).collect();
    let allocations = |tick: &Tick| {
        tick.rows()
            .map(|row| row.allocated.blocks as f64)
            .sum::<f64>()
    };
    let rates: Vec<f64> = ticks
        .iter()
        .zip(&lengths)
        .map(|(tick, length)| allocations(tick) / length)
        .collect();
    let usual = usual_rate(&rates, &lengths);
    let mut done = 0.0;
    let add = |(rate, length): (&f64, f64)| {
        done += length * (rate / usual).clamp(MIN_PACE, MAX_PACE);
        done
    };
    rates.iter().zip(lengths).map(add).collect()
}

/// The bytes that `owner` held at the end of each of the `ticks`.
fn levels(owner: &Profile, ticks: &[Tick]) -> Vec<f64> {
    let mut own = owner.timeline.ticks().iter().peekable();
    let mut live = 0.0;
    let level = |tick: &Tick| {
        while let Some(next) = own.next_if(|next| next.end <= tick.end) {
            live += next
                .rows()
                .map(|row| row.allocated.bytes as f64 - row.freed.bytes as f64)
                .sum::<f64>();
        }
        live
    };
    ticks.iter().map(level).collect()
}

/// How many of the `ticks` come before the shutdown, which begins at the last peak of `owner`.
fn before_shutdown(process: &Process, owner: &Profile, ticks: &[Tick], work: &[f64]) -> usize {
    let ([first, .., last], Some(all)) = (ticks, work.last()) else {
        return ticks.len();
    };
    if !matches!(process.end, Some(End::Exited(_) | End::Signaled { .. })) {
        return ticks.len();
    }
    let in_last = |share: f64| {
        let start = last.end - ((last.end - first.end) as f64 * share) as u64;
        ticks.partition_point(|tick| tick.end < start)
    };
    let last_work = work.partition_point(|done| *done < (1.0 - SHUTDOWN) * all);
    let earliest = last_work
        .min(in_last(SHUTDOWN))
        .max(in_last(LONGEST_SHUTDOWN));
    let levels = without_copies(&levels(owner, ticks));
    // The last tick may be long, and still be where everything is freed.
    let peak_from = |earliest: usize| {
        let candidates = earliest.min(ticks.len() - 2)..ticks.len();
        candidates
            .max_by(|a, b| levels[*a].total_cmp(&levels[*b]))
            .unwrap_or(0)
    };
    let peak = peak_from(earliest);
    let end = levels[ticks.len() - 1];
    let nearly_done = end + SHUTDOWN * (levels[peak] - end);
    let done = (peak..ticks.len())
        .find(|tick| levels[*tick] <= nearly_done)
        .unwrap_or(peak);
    // A fall after which the program goes on for long is a flush or a collection.
    1 + if done >= in_last(LINGERING) {
        peak
    } else {
        peak_from(in_last(SHUTDOWN))
    }
}

impl Clock {
    /// The clock for `owner`, which is `process` or one of its resources, after the time `start`.
    pub fn new(process: &Process, owner: &Profile, start: Option<u64>) -> Self {
        let is_earlier = |tick: &Tick| Some(tick.end) <= start;
        let ticks = process.heap.timeline.ticks();
        let (earlier, ticks) = ticks.split_at(ticks.partition_point(is_earlier));
        let began = earlier.last().map_or(0, |tick| tick.end);
        let mut work = work(ticks, began);
        work.truncate(before_shutdown(process, owner, ticks, &work));
        let busy = work.last().copied().unwrap_or(0.0);
        let ticks = &ticks[..work.len()];
        let ended = ticks.last().map_or(began, |tick| tick.end);

        let mut axis = Axis {
            seconds: vec![seconds(began)],
            work: vec![0.0],
        };
        let mut ends = vec![began];
        for (tick, done) in ticks.iter().zip(&work) {
            let has_the_time =
                seconds(tick.end) - axis.seconds[axis.last()] >= STEP * seconds(ended - began);
            let has_the_work = done / busy - axis.work[axis.last()] >= STEP;
            if has_the_time || has_the_work || tick.end == ended {
                axis.seconds.push(seconds(tick.end));
                axis.work.push(done / busy);
                ends.push(tick.end);
            }
        }
        let step = |tick: &Tick| match is_earlier(tick) {
            true => 0,
            false => ends
                .partition_point(|end| *end < tick.end)
                .max(1)
                .min(axis.last()),
        };
        let step_of = owner
            .timeline
            .ticks()
            .iter()
            .take_while(|tick| tick.end <= ended)
            .map(step)
            .collect();
        Clock {
            axis,
            step_of,
            busy,
        }
    }

    /// The clock for lists of live blocks. Whoever took them did the same work between each two.
    pub fn of_lists(process: &Process) -> Self {
        let mut times: Vec<f64> = process
            .heap
            .timeline
            .ticks()
            .iter()
            .map(|tick| seconds(tick.end))
            .collect();
        let step_of = (0..times.len()).collect();
        times.resize(times.len().max(1), 0.0);
        Clock {
            axis: Axis::even(times),
            step_of,
            busy: 0.0,
        }
    }

    /// The last step of the start, and of each third. Time and work count alike.
    pub fn thirds(&self) -> [usize; 4] {
        let Axis { seconds, work } = &self.axis;
        let last = self.axis.last();
        let progress = |step: usize| match seconds[last] - seconds[0] {
            // A long idle stretch has no say, or it would be two of the thirds.
            length if length > 0.0 && 2.0 * self.busy >= length => {
                (work[step] + (seconds[step] - seconds[0]) / length) / 2.0
            }
            _ => work[step],
        };
        let step_at = |share: f64| {
            (0..=last)
                .rfind(|step| progress(*step) <= share)
                .unwrap_or(0)
        };
        [0, step_at(1.0 / 3.0), step_at(2.0 / 3.0), last]
    }
}
