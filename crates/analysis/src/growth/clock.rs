//! The axis on which growth is judged: work done, in a few dozen steps.
//!
//! An idle hour is then no plateau. Allocations are the only measure of work that a recording has,
//! so two limits keep them honest: a frantic start-up counts for a few times its length at most,
//! and a process that allocates briskly is never idle, however much faster it once was.

use recording::{Amount, End, Process};

/// The most steps that a clock has, besides the one for all that came before.
const STEPS: f64 = 64.0;
/// A tick counts for at most this many times its length.
const MAX_PACE: f64 = 3.0;
/// With this many allocations a second, a tick counts for at least half its length.
const BRISK: f64 = 5000.0;
/// A shutdown is at most this share of the work.
const SHUTDOWN: f64 = 0.1;

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// One or more ticks with a fair share of the work.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The share of all work that was done by its end.
    pub work: f64,
    /// When its work ended, in seconds.
    pub time: f64,
}

pub struct Clock {
    /// The first one stands for all that happened before the judged stretch.
    pub steps: Vec<Step>,
    /// The step of each tick up to the shutdown.
    pub step_of: Vec<usize>,
    /// When the last of those ticks ended, in seconds.
    pub end: f64,
    /// The work in the stretch, as seconds at the usual pace.
    pub busy: f64,
}

struct Activity {
    length: f64,
    allocations: f64,
    /// The process's live bytes at the end.
    live: f64,
}

impl Activity {
    fn rate(&self) -> f64 {
        self.allocations / self.length
    }
}

fn activities(process: &Process) -> Vec<Activity> {
    let (mut start, mut live) = (0, 0.0);
    let activities = process.timeline.ticks().iter().map(|tick| {
        let (allocated, freed) = tick
            .rows()
            .fold(<(Amount, Amount)>::default(), |sum, row| (sum.0 + row.allocated, sum.1 + row.freed));
        live += allocated.bytes as f64 - freed.bytes as f64;
        let length = seconds(tick.end - std::mem::replace(&mut start, tick.end)).max(1e-6);
        Activity { length, allocations: allocated.blocks as f64, live }
    });
    activities.collect()
}

/// The usual allocations a second. A median by time would pick the idle rate, and one by
/// allocations the start-up's, so the weights lie halfway between.
fn usual_rate(activities: &[Activity]) -> f64 {
    let mut rates: Vec<_> =
        activities.iter().map(|tick| (tick.rate(), tick.length * tick.rate().sqrt())).collect();
    rates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = rates.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let median = rates.iter().find(|(_, weight)| {
        rest -= weight;
        rest < 0.0
    });
    median.map_or(1.0, |(rate, _)| *rate)
}

/// How many ticks come before the shutdown: up to the heap's peak in the last of the work.
fn before_shutdown(activities: &[Activity], work: &[f64]) -> usize {
    let mut rest = work.iter().sum::<f64>() * SHUTDOWN;
    let last_whole = work.iter().skip(1).rposition(|work| {
        rest -= work;
        rest < 0.0
    });
    // The last tick may be long, and still be where everything is freed.
    let earliest = last_whole.map_or(0, |index| index + 1).min(work.len().saturating_sub(2));
    (earliest..work.len())
        .max_by(|a, b| activities[*a].live.total_cmp(&activities[*b].live))
        .map_or(0, |peak| peak + 1)
}

impl Clock {
    /// The clock of all but the first `skipped` ticks.
    pub fn new(process: &Process, skipped: usize) -> Self {
        let ticks = process.timeline.ticks();
        let skipped = skipped.min(ticks.len());
        let activities = &activities(process)[skipped..];
        let usual = usual_rate(activities);
        let pace = |rate: f64| (rate / usual).clamp((rate / BRISK).min(1.0) / 2.0, MAX_PACE);
        let mut work: Vec<f64> = activities.iter().map(|tick| tick.length * pace(tick.rate())).collect();
        if matches!(process.end, Some(End::Exited(_) | End::Signaled { .. })) {
            work.truncate(before_shutdown(activities, &work));
        }
        let busy: f64 = work.iter().sum();
        let start = ticks[..skipped].last().map_or(0.0, |tick| seconds(tick.end));
        let mut clock = Clock {
            steps: vec![Step { work: 0.0, time: start }],
            step_of: vec![0; skipped],
            end: start,
            busy,
        };
        let (mut done, mut closed) = (0.0, 0.0);
        for (tick, work) in ticks[skipped..].iter().zip(work) {
            done += work;
            clock.end = seconds(tick.end);
            clock.step_of.push(clock.steps.len());
            if done > closed && done - closed >= busy / STEPS {
                clock.steps.push(Step { work: done / busy, time: clock.end });
                closed = done;
            }
        }
        // What is left over is too little for a step of its own.
        let last = clock.last();
        clock.step_of.iter_mut().for_each(|step| *step = last.min(*step));
        if last > 0 {
            clock.steps[last].work = 1.0;
        }
        clock
    }

    /// The index of the last step.
    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    /// The work between the ends of two steps, counted in steps of the mean length.
    pub fn age(&self, from: usize, to: usize) -> usize {
        let age = (self.steps[to].work - self.steps[from].work) * self.last() as f64;
        self.last().min((age + 0.5) as usize)
    }

    /// The last step that ends by this share of the work.
    pub fn step_at(&self, work: f64) -> usize {
        self.steps.partition_point(|step| step.work <= work).saturating_sub(1)
    }
}
