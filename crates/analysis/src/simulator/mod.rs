//! Seeded heaps with known truth.
//!
//! A [`Run`] plays sites with a `Habit` each through the recorder's uneven ticks, under a load that
//! varies and pauses. `trials` scores the verdict on thousands of them.

mod habit;
mod random;
mod trials;

pub use habit::Habit;
pub use random::Random;

use crate::testing::Heap;
use habit::Actor;
use recording::{Amount, End, Recording, Row, SiteId, Tick, Update};

pub struct Run {
    pub heap: Heap,
    pub random: Random,
    pub actors: Vec<Actor>,
    pub timers: Vec<Actor>,
    pub seconds: f64,
    /// When there is no load, as shares of the time.
    pub gaps: Vec<(f64, f64)>,
    /// How much the load differs from tick to tick.
    pub noise: f64,
    /// The share of the time that passes before tracking begins.
    pub attach: f64,
    pub end: End,
    /// Whether everything is freed in a last tick.
    pub tidy: bool,
}

impl Run {
    /// A run under an even load, which goes on after the recording.
    pub fn new(seed: u64, seconds: f64) -> Self {
        Run {
            heap: Heap::default(),
            random: Random::new(seed),
            actors: Vec::new(),
            timers: Vec::new(),
            seconds,
            gaps: Vec::new(),
            noise: 0.0,
            attach: 0.0,
            end: End::Running,
            tidy: false,
        }
    }

    /// Adds a site that allocates about so many blocks of a size in the whole run.
    pub fn site(&mut self, stack: &str, habit: Habit, blocks: f64, size: u64) -> SiteId {
        let site = self.heap.site(stack);
        self.share(site, habit, blocks, size);
        site
    }

    /// Gives a site one more habit.
    pub fn share(&mut self, site: SiteId, habit: Habit, blocks: f64, size: u64) {
        self.actors.push(Actor::new(site, habit, blocks, size));
    }

    /// Adds a job that keeps so many blocks in all, from stacks that are each used in one short
    /// phase.
    pub fn phases(&mut self, blocks: f64) {
        const PHASES: usize = 600;
        for phase in 0..PHASES {
            let start = phase as f64 / PHASES as f64;
            let habit = Habit::Keep(start, (start + 0.01).min(1.0));
            self.site(
                &format!("node pass{phase} compile main"),
                habit,
                blocks / PHASES as f64,
                400,
            );
        }
    }

    /// Gives a site a habit that follows the wall clock, whatever the load.
    pub fn timer(&mut self, site: SiteId, habit: Habit, blocks: f64, size: u64) {
        self.timers.push(Actor::new(site, habit, blocks, size));
    }

    /// When each tick ends, and its share of the work.
    fn ticks(&mut self) -> Vec<(f64, f64)> {
        let mut ticks = Vec::new();
        let mut time = 0.0;
        while time < self.seconds {
            let length = ((time - self.attach * self.seconds) / 32.0).clamp(0.05, 1.0);
            time += length;
            let is_idle = self
                .gaps
                .iter()
                .any(|(from, to)| (*from..*to).contains(&(time / self.seconds)));
            let load = if is_idle {
                0.001
            } else {
                1.0 + self.noise * self.random.between(-1.0, 1.0)
            };
            ticks.push((time, length * load));
        }
        let all: f64 = ticks.iter().map(|(_, work)| work).sum();
        ticks
            .into_iter()
            .map(|(time, work)| (time, work / all))
            .collect()
    }

    pub fn record(self) -> Recording {
        self.snapshots(&[]).pop().unwrap()
    }

    /// The recording at each of these shares of the time, and at the end.
    pub fn snapshots(mut self, mut moments: &[f64]) -> Vec<Recording> {
        let ticks = self.ticks();
        let first = ticks.partition_point(|(time, _)| *time <= self.attach * self.seconds);
        let start = ticks[..first].last().map_or(0.0, |(time, _)| *time);
        self.heap.recording.processes[0].identity.attached = first > 0;
        let mut snapshots = Vec::new();
        let mut done = 0.0;
        let shutdown = self.tidy.then(|| (ticks[ticks.len() - 1].0 + 0.05, 0.0));
        for (number, (time, work)) in ticks.iter().copied().chain(shutdown).enumerate() {
            if moments
                .first()
                .is_some_and(|moment| time > moment * self.seconds)
            {
                snapshots.push(self.heap.recording.clone());
                moments = &moments[1..];
            }
            let mut rows: Vec<Row> = Vec::new();
            let passed = number.checked_sub(1).map_or(0.0, |before| ticks[before].0);
            let length = ticks[ticks.len() - 1].0;
            let by_load = self
                .actors
                .iter_mut()
                .map(|actor| (actor, done, done + work));
            let by_time = self
                .timers
                .iter_mut()
                .map(|actor| (actor, passed / length, time / length));
            for (actor, from, to) in by_load.chain(by_time) {
                let is_shutdown = number == ticks.len();
                if is_shutdown {
                    actor.free_oldest(u64::MAX, &mut rows);
                } else {
                    actor.act(number as u32, from, to, &mut self.random, &mut rows);
                }
            }
            done += work;
            if number >= first {
                let is_known = |row: &Row| row.born as usize >= first;
                let unknown_frees: Amount = rows
                    .iter()
                    .filter(|row| !is_known(row))
                    .map(|row| row.freed)
                    .sum();
                rows.retain(is_known);
                let tick = Tick::new(number as u32, ((time - start) * 1e9) as u64, &mut rows);
                self.heap.update(Update::Tick(Tick {
                    unknown_frees,
                    ..tick
                }));
            }
        }
        self.heap.update(Update::End(self.end));
        snapshots.push(self.heap.recording);
        snapshots
    }
}
