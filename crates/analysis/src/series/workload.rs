//! The work that a process did. Its allocations are the only measure of that in a recording.

use super::clock::{Clock, Work, seconds};
use super::stats::SiteStats;
use recording::{Process, Profile, Tick};
use std::cell::OnceCell;
use std::rc::Rc;

/// A tick is at most this many times the usual work, so that a frantic start-up does not dwarf the
/// rest.
const MAX_PACE: f64 = 3.0;
/// A tick without allocations is this much of the usual work, so that the clock never stands
/// still.
const MIN_PACE: f64 = 1e-4;
/// A tick lasts at least this many seconds, so that its rate is finite.
const SHORTEST_TICK: f64 = 1e-6;

/// What several judges need of one process. Each part takes a pass over all its rows, so it is
/// worked out when it is first asked for, and kept.
pub struct Workload<'a> {
    pub process: &'a Process,
    /// The blocks that it allocated in each tick.
    allocations: OnceCell<Vec<f64>>,
    whole_work: OnceCell<Work>,
    heap_clock: OnceCell<Rc<Clock>>,
    heap_stats: OnceCell<Rc<Vec<SiteStats>>>,
}

impl<'a> Workload<'a> {
    pub fn new(process: &'a Process) -> Self {
        Workload {
            process,
            allocations: OnceCell::new(),
            whole_work: OnceCell::new(),
            heap_clock: OnceCell::new(),
            heap_stats: OnceCell::new(),
        }
    }

    /// The clock of one of the process's profiles, after the time `start` or for the whole run.
    pub fn clock(&self, profile: &Profile, start: Option<u64>) -> Clock {
        if start.is_some() {
            return Clock::new(self.process, profile, &self.work_after(start));
        }
        let work = self.whole_work.get_or_init(|| self.work_after(None));
        Clock::new(self.process, profile, work)
    }

    /// The clock of the heap for the whole run.
    pub fn heap_clock(&self) -> &Rc<Clock> {
        self.heap_clock
            .get_or_init(|| Rc::new(self.clock(&self.process.heap, None)))
    }

    /// The figures of the heap's sites on that clock.
    pub fn heap_stats(&self) -> &Rc<Vec<SiteStats>> {
        self.heap_stats
            .get_or_init(|| Rc::new(SiteStats::of_each(&self.process.heap, self.heap_clock())))
    }

    fn work_after(&self, start: Option<u64>) -> Work {
        let ticks = self.process.heap.timeline.ticks();
        let allocations = self
            .allocations
            .get_or_init(|| ticks.iter().map(allocations_in).collect());
        let first_tick = start.map_or(0, |start| ticks.partition_point(|tick| tick.end <= start));
        let began = ticks[..first_tick].last().map_or(0, |tick| tick.end);

        let mut paces = Vec::new();
        let mut previous_end = began;
        for (tick, blocks) in ticks.iter().zip(allocations).skip(first_tick) {
            let seconds = seconds(tick.end.saturating_sub(previous_end)).max(SHORTEST_TICK);
            paces.push(Pace {
                seconds,
                rate: blocks / seconds,
            });
            previous_end = tick.end;
        }
        let usual = usual_rate(&paces);
        let mut done = Vec::new();
        let mut sum = 0.0;
        for pace in paces {
            sum += pace.seconds * (pace.rate / usual).clamp(MIN_PACE, MAX_PACE);
            done.push(sum);
        }
        Work {
            start,
            began,
            first_tick,
            done,
        }
    }
}

fn allocations_in(tick: &Tick) -> f64 {
    tick.rows().map(|row| row.allocated.blocks as f64).sum()
}

/// The length of a tick, and its allocations a second.
#[derive(Clone, Copy)]
struct Pace {
    seconds: f64,
    rate: f64,
}

impl Pace {
    /// A median by time would pick the idle rate, and one by allocations the start-up's, so the
    /// weight lies halfway between.
    fn weight(&self) -> f64 {
        self.seconds * self.rate.sqrt()
    }
}

/// The usual allocations a second, as a weighted median.
fn usual_rate(paces: &[Pace]) -> f64 {
    let mut paces = paces.to_vec();
    paces.sort_by(|a, b| a.rate.total_cmp(&b.rate));
    let mut rest = paces.iter().map(Pace::weight).sum::<f64>() / 2.0;
    for pace in paces {
        rest -= pace.weight();
        if rest < 0.0 {
            return pace.rate;
        }
    }
    // Nothing was allocated, and any rate will do.
    1.0
}
