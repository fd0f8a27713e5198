//! Cuts a process's ticks into the steps on which growth is judged, and leaves its shutdown out.
//!
//! Each step has a wall time and a share of the work.

use super::shutdown;
use crate::model::Axis;
use recording::{End, Process, Profile, Tick};

/// A step ends when it has this share of the time, or of the work.
const STEP: f64 = 1.0 / 64.0;

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// The work of a process in the judged stretch of its run.
pub struct Work {
    /// The time of the snapshot after which the stretch begins, unless it is the whole run.
    pub start: Option<u64>,
    /// The index of the heap's first tick in the stretch, and when that began.
    pub first_tick: usize,
    pub began: u64,
    /// The work that was done by the end of each of those ticks, as seconds at the usual pace.
    pub done: Vec<f64>,
}

/// The steps of one profile.
pub struct Clock {
    pub axis: Axis,
    /// The step of each of the profile's ticks up to the shutdown.
    pub step_of: Vec<usize>,
    /// The work in all steps, as seconds at the usual pace.
    pub busy: f64,
    /// Whether the ticks tell how old blocks get.
    pub shows_ages: bool,
}

impl Clock {
    /// The clock for one of the profiles of `process`.
    pub(super) fn new(process: &Process, profile: &Profile, work: &Work) -> Self {
        let mut ticks = &process.heap.timeline.ticks()[work.first_tick..];
        if matches!(process.end, Some(End::Exited(_) | End::Signaled { .. })) {
            ticks = &ticks[..shutdown::ticks_before(profile, ticks, &work.done)];
        }
        let busy = work.done[..ticks.len()].last().copied().unwrap_or(0.0);
        let began = work.began;
        let ended = ticks.last().map_or(began, |tick| tick.end);

        let mut axis = Axis {
            seconds: vec![seconds(began)],
            work: vec![0.0],
        };
        let mut step_ends = vec![began];
        for (tick, done) in ticks.iter().zip(&work.done) {
            let has_the_time =
                seconds(tick.end) - axis.seconds[axis.last()] >= STEP * seconds(ended - began);
            let has_the_work = done / busy - axis.work[axis.last()] >= STEP;
            if has_the_time || has_the_work || tick.end == ended {
                axis.seconds.push(seconds(tick.end));
                axis.work.push(done / busy);
                step_ends.push(tick.end);
            }
        }
        let step = |tick: &Tick| {
            // The first step stands for all that came before the stretch, and for nothing else.
            if work.start.is_some_and(|start| tick.end <= start) {
                return 0;
            }
            let step = step_ends.partition_point(|end| *end < tick.end);
            step.max(1).min(axis.last())
        };
        let own_ticks = profile.timeline.ticks().iter();
        let step_of = own_ticks
            .take_while(|tick| tick.end <= ended)
            .map(step)
            .collect();
        Clock {
            axis,
            step_of,
            busy,
            shows_ages: true,
        }
    }

    /// The clock for lists of live blocks. Whoever took them did the same work between each two.
    pub fn of_lists(process: &Process) -> Self {
        let ticks = process.heap.timeline.ticks();
        let mut times: Vec<f64> = ticks.iter().map(|tick| seconds(tick.end)).collect();
        if times.is_empty() {
            times.push(0.0);
        }
        Clock {
            axis: Axis::even(times),
            step_of: (0..ticks.len()).collect(),
            busy: 0.0,
            // A list does not say which of its blocks were freed and allocated anew.
            shows_ages: false,
        }
    }

    /// The profile's ticks up to the shutdown, each with its step.
    pub fn ticks<'a>(&self, profile: &'a Profile) -> impl Iterator<Item = (&'a Tick, usize)> {
        profile
            .timeline
            .ticks()
            .iter()
            .zip(self.step_of.iter().copied())
    }

    /// When the last step ended, in seconds.
    pub fn end(&self) -> f64 {
        self.axis.seconds[self.axis.last()]
    }

    /// The last step of the start, and of each third.
    pub fn thirds(&self) -> [usize; 4] {
        let last = self.axis.last();
        let step_at = |share: f64| {
            (0..=last)
                .rfind(|step| self.progress(*step) <= share)
                .unwrap_or(0)
        };
        [0, step_at(1.0 / 3.0), step_at(2.0 / 3.0), last]
    }

    /// The share of the stretch that is over after a step. Time and work count alike.
    fn progress(&self, step: usize) -> f64 {
        let Axis { seconds, work } = &self.axis;
        let length = self.end() - seconds[0];
        // A long idle stretch has no say, or it would be two of the thirds.
        let is_mostly_busy = length > 0.0 && 2.0 * self.busy >= length;
        if !is_mostly_busy {
            return work[step];
        }
        (work[step] + (seconds[step] - seconds[0]) / length) / 2.0
    }
}
