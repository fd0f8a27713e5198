//! Takes the healthy blocks out of a series, in two ways. Each leaves bytes that never fall.

use super::{Ages, Axis};

/// Blocks are overdue at an age if those that were freed later are at most this share of those that
/// are still live.
const LATE_FREES: f64 = 0.05;
/// Blocks that were born in this first share of the work may be start-up's.
const START_UP: f64 = 0.2;
/// A series that fell this many times returns to a level. A sawtooth does, and a random walk not.
const TEETH: usize = 5;
/// A sawtooth's troughs are looked for in this many windows. Each then has a tooth, or nearly.
const WINDOWS: usize = 6;
/// A container may have this share of other bytes beside it, and its copy is still recognised.
const SAME_BYTES: f64 = 0.1;

/// The level below which the bytes never fall again. It shows a backlog and a reallocated buffer,
/// where no block gets old.
pub fn floor(live: &[f64]) -> Vec<f64> {
    let mut floor = live.to_vec();
    for step in (1..floor.len()).rev() {
        floor[step - 1] = floor[step - 1].min(floor[step]);
    }
    floor
}

/// The bytes without the moments at which a container is being copied into its larger self, and
/// both are live.
pub fn without_copies(live: &[f64]) -> Vec<f64> {
    let mut settled = live.to_vec();
    for step in 1..live.len().saturating_sub(1) {
        let old = live[step - 1];
        let both = live[step];
        let new = live[step + 1];
        if new > old && (both - new - old).abs() <= SAME_BYTES * old {
            settled[step] = new;
        }
    }
    settled
}

/// The survivors, summed by birth, up to the last step whose healthy blocks have all been freed.
/// It shows a leak under any amount of churn.
pub fn overdue(ages: &Ages, axis: &Axis) -> Option<Vec<f64>> {
    let mut sums = ages.survivors.clone();
    for step in 1..sums.len() {
        sums[step] = sums[step - 1] + sums[step].max(0.0);
    }
    let warm = sums[axis.step_at(START_UP)];
    let is_overdue = |step: &usize| {
        let freed_later: f64 = ages.freed[axis.age(*step, axis.last()) + 1..].iter().sum();
        let survived = sums[*step] - warm;
        survived > 0.0 && freed_later <= LATE_FREES * survived
    };
    // Blocks that live for more than a third of the run leave too little to judge.
    let end = (axis.step_at(2.0 / 3.0)..=axis.last())
        .rev()
        .find(is_overdue)?;
    sums.truncate(end + 1);
    Some(sums)
}

/// How a series goes down.
#[derive(Clone, Copy, Debug)]
pub struct Falls {
    /// The most that it is below an earlier peak.
    pub largest: f64,
    /// How many are at least half as large.
    pub count: usize,
}

impl Falls {
    pub fn of(values: &[f64]) -> Self {
        let mut peak = f64::NEG_INFINITY;
        let mut largest = 0f64;
        for value in values {
            peak = peak.max(*value);
            largest = largest.max(peak - value);
        }
        // The highest point of a rise, or the lowest of a fall.
        let mut turn = f64::NEG_INFINITY;
        let mut is_rising = true;
        let mut count = 0;
        for &value in values {
            if (value > turn) == is_rising {
                turn = value;
            } else if (value - turn).abs() > largest / 2.0 {
                count += usize::from(is_rising);
                turn = value;
                is_rising = !is_rising;
            }
        }
        Falls { largest, count }
    }
}

/// The steps at which a sawtooth is lowest. There is at least one.
pub struct Troughs(Vec<usize>);

impl Troughs {
    /// The troughs after step `from`, if the series is a sawtooth there.
    pub fn of(live: &[f64], from: usize) -> Option<Self> {
        if Falls::of(&live[from..]).count < TEETH {
            return None;
        }
        let bound = |window: usize| from + window * (live.len() - from) / WINDOWS;
        let lowest = |window| {
            (bound(window)..bound(window + 1)).min_by(|a, b| live[*a].total_cmp(&live[*b]))
        };
        Some(Troughs((0..WINDOWS).filter_map(lowest).collect()))
    }

    /// The step of the last one. The floor after it is only the last tooth.
    pub fn last(&self) -> usize {
        self.0[self.0.len() - 1]
    }

    /// How far they stray from a straight line on this clock.
    pub fn scatter(&self, live: &[f64], clock: &[f64]) -> f64 {
        let first = self.0[0];
        let last = self.last();
        let slope =
            (live[last] - live[first]) / (clock[last] - clock[first]).max(f64::MIN_POSITIVE);
        let offset = |step: &usize| live[*step] - slope * (clock[*step] - clock[first]);
        let offsets = self.0.iter().map(offset);
        offsets.clone().fold(f64::MIN, f64::max) - offsets.fold(f64::MAX, f64::min)
    }
}
