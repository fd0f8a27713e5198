//! Fits a series on both clocks, and keeps the fit that explains it best.

use super::bootstrap::{self, TimedRise};
use super::curves::{self, Choice};
use super::fit::{DECISIVE, SLIGHT_FALL};
use super::retained::{self, Falls, Troughs};
use super::rises::{self, Rise};
use super::{Axis, Fit, PARAMETERS, Series, Shape};
use crate::finding::Interval;

/// A random walk often gains this many times its largest fall.
const USUAL_WALK: f64 = 2.0;
/// Each further multiple is about five times as rare, which is this much evidence.
const EVIDENCE_PER_FALL: f64 = 3.0;
/// Up to this many times what the late rate explains counts as part of a leak. More is warm-up.
const WITHOUT_WARM_UP: f64 = 1.5;
/// Growth takes at least this many seconds, so that its rate is finite.
const SHORTEST: f64 = 1e-3;

/// Fits a series, in which growth matters from `material` bytes on.
pub fn fit(series: &Series, axis: &Axis, material: f64) -> Fit {
    let fitter = Fitter::new(series, axis, material);
    let mut best = fitter.on_clock(&axis.seconds);
    let has_stopped = best.fit.has_stopped;
    // A timer's leak is a slope in wall time, however busy the program is.
    if !best.fit.is_slope_with(DECISIVE) {
        let in_work = fitter.on_clock(&axis.work);
        if is_better_in_work(&best.fit, &in_work) {
            best = in_work;
        }
    }
    let rate = match best.fit.shape {
        Shape::Constant | Shape::Saturating => Interval::default(),
        Shape::Slowing | Shape::Slope => bootstrap::interval(&best.late),
    };
    let mut share = best.fit.share;
    if !has_stopped {
        // A program that allocates only as it starts has done nearly all its work before it grows.
        share = share.max(share_since(best.fit.onset, &axis.seconds));
    }
    Fit {
        rate,
        material,
        has_stopped,
        share,
        ..best.fit
    }
}

/// The share of a clock that comes after a step.
fn share_since(step: usize, clock: &[f64]) -> f64 {
    let end = clock[clock.len() - 1];
    (end - clock[step]) / (end - clock[0])
}

/// A request's leak is a slope in work, however the load varies. Where neither clock is decisive,
/// the one that fits better speaks.
fn is_better_in_work(in_time: &Fit, in_work: &Attempt) -> bool {
    // A rush elsewhere stretches its few seconds on the clock of work, and any curve looks straight
    // there.
    let late_seconds: f64 = in_work.late.iter().map(|rise| rise.seconds).sum();
    let is_only_a_rush = 3.0 * late_seconds < in_work.fit.seconds;
    match (in_time.shape, in_work.fit.shape) {
        (Shape::Constant, _) => true,
        // An idle stretch in the middle makes any later pause look usual, so wall time needs a good
        // case.
        (_, Shape::Constant) => !in_time.is_slope_with(DECISIVE / 2.0),
        _ if is_only_a_rush => false,
        _ => in_work.fit.is_slope_with(DECISIVE) || in_work.fit.misfit < in_time.misfit,
    }
}

/// A fit, and the rises after its warm-up.
#[derive(Default)]
struct Attempt {
    fit: Fit,
    late: Vec<TimedRise>,
}

/// A series, and all that is the same for it on both clocks.
struct Fitter<'a> {
    live: &'a [f64],
    axis: &'a Axis,
    material: f64,
    /// The last step of the first third, and the largest fall after it.
    warm: usize,
    fall: f64,
    floor: Vec<f64>,
    troughs: Option<Troughs>,
    overdue: Option<Vec<f64>>,
}

impl<'a> Fitter<'a> {
    fn new(series: &'a Series, axis: &'a Axis, material: f64) -> Self {
        let live = &series.live;
        let warm = axis.first_third();
        // Where nothing was freed, the overdue blocks are the floor.
        let ages = series
            .ages
            .as_ref()
            .filter(|ages| ages.freed.iter().any(|bytes| *bytes > 0.0));
        Fitter {
            live,
            axis,
            material,
            warm,
            fall: Falls::of(&retained::without_copies(live)[warm..]).largest,
            floor: retained::floor(live),
            troughs: Troughs::of(live, warm),
            overdue: ages.and_then(|ages| retained::overdue(ages, axis)),
        }
    }

    /// Fits the floor, or the overdue blocks if they show a slope better.
    fn on_clock(&self, clock: &[f64]) -> Attempt {
        let of_floor = self.fit_floor(clock);
        self.fit_overdue(clock, &of_floor.fit).unwrap_or(of_floor)
    }

    fn fit_floor(&self, clock: &[f64]) -> Attempt {
        let mut attempt = match &self.troughs {
            Some(troughs) => {
                let wander = troughs.scatter(self.live, clock).min(self.fall);
                self.attempt(&self.floor[..=troughs.last()], wander, clock)
            }
            None => self.attempt(&self.floor, self.fall, clock),
        };
        attempt.fit.fall = self.fall;
        // The floor of a series that wanders always rises at its end, after the last dip.
        let within_a_walk = self.floor[self.axis.last()] - USUAL_WALK * self.fall;
        let top = self.floor.partition_point(|level| *level < within_a_walk);
        attempt.fit.top = attempt.fit.top.min(top);
        attempt
    }

    /// The fit of the overdue blocks, if it is a better slope than the one `of_floor`.
    fn fit_overdue(&self, clock: &[f64], of_floor: &Fit) -> Option<Attempt> {
        let overdue = self.overdue.as_ref()?;
        let last = self.axis.last();
        // Young blocks are not overdue yet, so the overdue ones cannot show a recent plateau.
        let late_gain = self.floor[last] - self.floor[self.warm];
        let is_plateau = of_floor.has_stopped && self.fall <= SLIGHT_FALL * late_gain;
        if is_plateau {
            return None;
        }
        let mut attempt = self.attempt(overdue, 0.0, clock);
        let fit = &mut attempt.fit;
        let is_better =
            fit.is_slope_with(PARAMETERS.least_evidence) && !of_floor.is_slope_with(fit.evidence);
        // A leak outlives the falls. After a rush of work, a sawtooth's last tooth would seem
        // overdue too.
        let is_last_tooth = 2.0 * self.fall >= fit.bytes
            && 2.0 * Falls::of(&self.live[fit.onset + 1..]).largest < self.fall;
        if is_last_tooth || !is_better {
            return None;
        }
        // The young blocks leak at the same rate.
        let seconds = &self.axis.seconds;
        let young = fit.per_second * (seconds[last] - seconds[overdue.len() - 1]);
        let gained = self.live[last] - self.live[0];
        fit.bytes = gained.min(fit.bytes + young).max(fit.bytes);
        Some(attempt)
    }

    /// Fits bytes that never fall. They may `wander` by so much, and may end before the clock does.
    fn attempt(&self, bytes: &[f64], wander: f64, clock: &[f64]) -> Attempt {
        let Some(rises) = rises::cut(bytes, clock) else {
            return Attempt::default();
        };
        let seconds = &self.axis.seconds;
        let last = bytes.len() - 1;
        let onset = rises.list[0].first_step;
        // A container is filling between its enlargements.
        let is_filling = rises.is_geometric && !rises.has_stopped;
        let end = if is_filling {
            last
        } else {
            rises.list[rises.list.len() - 1].last_step
        };
        let mut fit = Fit {
            bytes: bytes[last] - bytes[0],
            rises: rises.list.len(),
            is_geometric: rises.is_geometric,
            onset,
            top: rises.top,
            seconds: seconds[end] - seconds[onset],
            share: share_since(onset, clock),
            has_stopped: rises.has_stopped,
            ..Fit::default()
        };
        let is_slight = rises.late_bytes < (USUAL_WALK * wander).max(self.material / 2.0);
        if rises.has_stopped || is_slight {
            return Attempt {
                fit,
                late: Vec::new(),
            };
        }

        let choice = curves::choose(&rises.list);
        fit.shape = shape_of(&choice);
        fit.misfit = choice.best.misfit;
        fit.evidence = choice.evidence;
        if wander > 0.0 {
            let against_a_walk = EVIDENCE_PER_FALL * (rises.late_bytes / wander - USUAL_WALK);
            fit.evidence = fit.evidence.min(against_a_walk);
        }

        let late = &rises.list[choice.best.change..];
        if !rises.is_geometric {
            let has_warm_up = choice.best.change > 0;
            fit.rises = effective_count(late, self.axis) + usize::from(has_warm_up);
        }
        let from = late[0].first_step;
        let gain = bytes[end] - bytes[from];
        fit.per_second = gain / (seconds[end] - seconds[from]).max(SHORTEST);
        let explained = gain * (clock[end] - clock[onset]) / (clock[end] - clock[from]);
        if fit.shape == Shape::Slope && fit.bytes > WITHOUT_WARM_UP * explained {
            fit.bytes = explained;
        }
        let timed = |rise: &Rise| TimedRise {
            bytes: rise.bytes,
            seconds: seconds[rise.last_step] - seconds[rise.first_step],
        };
        Attempt {
            fit,
            late: late.iter().map(timed).collect(),
        }
    }
}

fn shape_of(choice: &Choice) -> Shape {
    let persistence = choice.best.persistence;
    let is_unsure = choice.evidence < PARAMETERS.least_evidence;
    if persistence >= PARAMETERS.persisting {
        Shape::Slope
    } else if persistence >= PARAMETERS.levelled || is_unsure {
        Shape::Slowing
    } else {
        Shape::Saturating
    }
}

/// Kish's effective sample size: one or two large rises among many tiny ones are one or two rises.
fn effective_count(rises: &[Rise], axis: &Axis) -> usize {
    let longest = axis.longest_usual_step();
    let size = |rise: &Rise| {
        // A rise that is large only because nobody looked for a long time, as during a scan, is no
        // jump. It counts with what a usual step would have shown of it.
        let unwatched = axis.length_of(rise.last_step);
        if unwatched > longest {
            return rise.bytes * (longest / unwatched);
        }
        rise.bytes
    };
    let sum: f64 = rises.iter().map(size).sum();
    let squares: f64 = rises.iter().map(size).map(|size| size * size).sum();
    (sum * sum / squares).round() as usize
}
