//! Fits a series on both clocks, and keeps the fit that explains it best.

use super::retained::{self, Falls};
use super::rises::{self, Rise};
use super::{Axis, PARAMETERS, Series, bootstrap, curves};
use crate::Interval;

/// On the scale of the Bayesian information criterion, this much evidence counts as very strong.
const DECISIVE: f64 = 10.0;
/// A random walk often gains this many times its largest fall.
const USUAL_WALK: f64 = 2.0;
/// Each further multiple is about five times as rare, which is this much evidence.
const EVIDENCE_PER_FALL: f64 = 3.0;
/// A fall below this share of the growth is a few blocks in flight.
const SLIGHT_FALL: f64 = 1.0 / 16.0;
/// Up to this many times what the late rate explains counts as part of a leak. More is warm-up.
const WITHOUT_WARM_UP: f64 = 1.5;

/// How a series ends, from harmless to telling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// It stays level or wanders, whatever it did before.
    #[default]
    Constant,
    /// It is near its limit.
    Saturating,
    /// It rises ever more slowly, and its limit is not in sight.
    Slowing,
    /// It rises as fast as before.
    Slope,
}

/// What a series shows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fit {
    pub shape: Shape,
    /// How much better that shape fits than one with the other answer.
    pub evidence: f64,
    /// The bytes that piled up, without warm-up and healthy blocks.
    pub bytes: f64,
    /// The bytes from which growth matters in this series.
    pub material: f64,
    /// The rate after the warm-up, and how far off it may be.
    pub per_second: f64,
    pub rate: Interval,
    /// How many separate times it rose.
    pub rises: usize,
    /// Whether those are the enlargements of one container.
    pub is_geometric: bool,
    /// The step at which the growth began, and the one by which nearly all of it was there.
    pub onset: usize,
    pub top: usize,
    /// How long it grew, in seconds and as a share of the run.
    pub seconds: f64,
    pub share: f64,
    /// Its largest fall after the first third.
    pub fall: f64,
    /// Whether the next rise is overdue in wall time. A slope then persists only in work.
    pub has_stopped: bool,
    /// The relative variance of its rises around the best curve.
    pub misfit: f64,
}

impl Fit {
    /// Whether it rose often enough, for long enough, to be told from a start-up or a step.
    pub fn has_lasted(&self) -> bool {
        // Enlargements that come when they are due say more than rises at any time.
        let rises = self.rises + usize::from(self.is_geometric);
        rises >= PARAMETERS.least_rises && self.seconds >= PARAMETERS.least_seconds
    }

    /// Whether it is a slope, and more than halfway to having lasted.
    pub fn is_promising(&self) -> bool {
        self.shape == Shape::Slope
            && 2 * self.rises > PARAMETERS.least_rises
            && 2.0 * self.seconds > PARAMETERS.least_seconds
    }

    /// The bytes that stand out even from growth that stands out.
    pub fn ample(&self) -> f64 {
        self.material * PARAMETERS.stands_out * PARAMETERS.stands_out
    }

    pub(super) fn wanders(&self) -> bool {
        self.fall > SLIGHT_FALL * self.bytes
    }

    /// Whether no luck could have given it another shape.
    pub(super) fn is_decisive(&self) -> bool {
        self.evidence >= DECISIVE
    }

    fn is_slope_with(&self, evidence: f64) -> bool {
        self.shape == Shape::Slope && self.evidence >= evidence
    }
}

/// A fit, and the bytes and seconds of each rise after its warm-up.
#[derive(Default)]
struct Attempt {
    fit: Fit,
    late: Vec<(f64, f64)>,
}

/// Fits bytes that never fall. They may `wander` by so much, and may end before the clock does.
fn attempt(bytes: &[f64], wander: f64, clock: &[f64], axis: &Axis, material: f64) -> Attempt {
    let Some(rises) = rises::cut(bytes, clock) else {
        return Attempt::default();
    };
    let last = bytes.len() - 1;
    let onset = rises.list[0].steps.0;
    let latest = rises.list[rises.list.len() - 1].steps.1;
    // A container is filling between its enlargements.
    let end = if rises.is_geometric && !rises.has_stopped {
        last
    } else {
        latest
    };
    let mut fit = Fit {
        bytes: bytes[last] - bytes[0],
        rises: rises.list.len(),
        is_geometric: rises.is_geometric,
        onset,
        top: rises.top,
        seconds: axis.seconds[end] - axis.seconds[onset],
        share: (clock[axis.last()] - clock[onset]) / (clock[axis.last()] - clock[0]),
        has_stopped: rises.has_stopped,
        ..Fit::default()
    };
    if rises.has_stopped || rises.late_bytes < (USUAL_WALK * wander).max(material / 2.0) {
        return Attempt {
            fit,
            late: Vec::new(),
        };
    }
    let curves::Choice { best, evidence } = curves::choose(&rises.list);
    fit.misfit = best.misfit;
    fit.evidence = evidence;
    fit.shape = if best.persistence >= PARAMETERS.persisting {
        Shape::Slope
    } else if best.persistence >= PARAMETERS.levelled || evidence < PARAMETERS.least_evidence {
        Shape::Slowing
    } else {
        Shape::Saturating
    };
    if wander > 0.0 {
        fit.evidence = evidence.min(EVIDENCE_PER_FALL * (rises.late_bytes / wander - USUAL_WALK));
    }

    let late = &rises.list[best.change..];
    if !rises.is_geometric {
        // One or two large steps among many tiny ones are one or two steps.
        let sum: f64 = late.iter().map(|rise| rise.bytes).sum();
        let squares: f64 = late.iter().map(|rise| rise.bytes * rise.bytes).sum();
        fit.rises = (sum * sum / squares).round() as usize + best.change.min(1);
    }
    let from = late[0].steps.0;
    let gain = bytes[end] - bytes[from];
    fit.per_second = gain / (axis.seconds[end] - axis.seconds[from]).max(1e-3);
    let explained = gain * (clock[end] - clock[onset]) / (clock[end] - clock[from]);
    if fit.shape == Shape::Slope && fit.bytes > WITHOUT_WARM_UP * explained {
        fit.bytes = explained;
    }
    let timed = |rise: &Rise| {
        (
            rise.bytes,
            axis.seconds[rise.steps.1] - axis.seconds[rise.steps.0],
        )
    };
    Attempt {
        fit,
        late: late.iter().map(timed).collect(),
    }
}

/// Fits the floor, and the overdue blocks if they show a slope better.
fn on_clock(
    series: &Series,
    overdue: Option<&[f64]>,
    clock: &[f64],
    axis: &Axis,
    material: f64,
) -> Attempt {
    let last = axis.last();
    let warm = axis.first_third();
    let fall = Falls::of(&retained::without_copies(&series.live)[warm..]).largest;
    let floor = retained::floor(&series.live);
    let mut best = match retained::troughs(&series.live, clock, warm) {
        Some(troughs) => attempt(
            &floor[..=troughs.last],
            troughs.scatter.min(fall),
            clock,
            axis,
            material,
        ),
        None => attempt(&floor, fall, clock, axis, material),
    };
    best.fit.fall = fall;
    // The floor of a series that wanders always rises at its end, after the last dip.
    best.fit.top = best
        .fit
        .top
        .min(floor.partition_point(|level| *level < floor[last] - USUAL_WALK * fall));
    let Some(overdue) = overdue else { return best };

    // Young blocks are not overdue yet, so the overdue ones cannot show a plateau that began lately.
    let is_plateau = best.fit.has_stopped && fall <= SLIGHT_FALL * (floor[last] - floor[warm]);
    let mut aged = attempt(overdue, 0.0, clock, axis, material);
    let is_better = aged.fit.is_slope_with(PARAMETERS.least_evidence)
        && !best.fit.is_slope_with(aged.fit.evidence);
    // A leak outlives the falls. After a rush of work, a sawtooth's last tooth would seem overdue too.
    let is_last_tooth = 2.0 * fall >= aged.fit.bytes
        && 2.0 * Falls::of(&series.live[aged.fit.onset + 1..]).largest < fall;
    if is_plateau || is_last_tooth || !is_better {
        return best;
    }
    let young = aged.fit.per_second * (axis.seconds[last] - axis.seconds[overdue.len() - 1]);
    let gained = series.live[last] - series.live[0];
    aged.fit.bytes = gained.min(aged.fit.bytes + young).max(aged.fit.bytes);
    aged
}

/// A request's leak is a slope in work, however the load varies. Where neither clock is decisive,
/// the one that fits better speaks.
fn is_better_in_work(in_time: &Fit, in_work: &Attempt) -> bool {
    // A rush elsewhere stretches its few seconds on the clock of work, and any curve looks straight there.
    let late_seconds: f64 = in_work.late.iter().map(|(_, seconds)| seconds).sum();
    let is_only_a_rush = 3.0 * late_seconds < in_work.fit.seconds;
    match (in_time.shape, in_work.fit.shape) {
        (Shape::Constant, _) => true,
        // An idle stretch in the middle makes any later pause look usual, so wall time needs a good case.
        (_, Shape::Constant) => !in_time.is_slope_with(DECISIVE / 2.0),
        _ if is_only_a_rush => false,
        _ => in_work.fit.is_slope_with(DECISIVE) || in_work.fit.misfit < in_time.misfit,
    }
}

/// Fits a series, in which growth matters from `material` bytes on.
pub fn fit(series: &Series, axis: &Axis, material: f64) -> Fit {
    // Where nothing was freed, the overdue blocks are the floor.
    let ages = series
        .ages
        .as_ref()
        .filter(|ages| ages.freed.iter().any(|bytes| *bytes > 0.0));
    let overdue = ages.and_then(|ages| retained::overdue(ages, axis));
    let mut best = on_clock(series, overdue.as_deref(), &axis.seconds, axis, material);
    let has_stopped = best.fit.has_stopped;
    // A timer's leak is a slope in wall time, however busy the program is.
    if !best.fit.is_slope_with(DECISIVE) {
        let in_work = on_clock(series, overdue.as_deref(), &axis.work, axis, material);
        if is_better_in_work(&best.fit, &in_work) {
            best = in_work;
        }
    }
    let rate = match best.fit.shape {
        Shape::Constant | Shape::Saturating => Interval::default(),
        Shape::Slowing | Shape::Slope => bootstrap::interval(&best.late),
    };
    // A program that allocates only as it starts has done nearly all its work before any growth.
    let since_onset = axis.seconds[axis.last()] - axis.seconds[best.fit.onset];
    let in_time = since_onset / (axis.seconds[axis.last()] - axis.seconds[0]);
    let share = if has_stopped {
        best.fit.share
    } else {
        best.fit.share.max(in_time)
    };
    Fit {
        rate,
        material,
        has_stopped,
        share,
        ..best.fit
    }
}
