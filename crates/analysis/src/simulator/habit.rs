//! What a simulated site does. Times are shares of the run's work.

use super::Random;
use recording::{Amount, Row, SiteId};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug)]
pub enum Habit {
    /// Frees each block at once, but for a few that are in flight at a tick's end.
    Churn,
    /// Keeps all that it allocates between two times: start-up, a step, or with no end, a leak.
    Keep(f64, f64),
    /// Keeps what it allocates until the first time, and frees it all at the second.
    KeepUntil(f64, f64),
    /// Keeps exactly its number of blocks, evenly, as the parts of one structure do.
    Exact,
    /// Keeps ever more for the same work.
    Accelerating,
    /// Keeps this many bursts, at even distances from a random start.
    Bursts(f64, f64),
    /// Fills until this time, and then evicts the oldest block.
    Lru(f64),
    /// Fills until this time, and then evicts at random.
    RandomEviction(f64),
    /// Caches random keys out of a fixed set, with this time constant.
    RandomKeys(f64),
    /// Blocks live for a random time with this mean.
    Sessions(f64),
    /// Most blocks die young, and a few get very old.
    HeavyTail,
    /// Frees everything with this period.
    Sawtooth(f64),
    /// A queue whose consumer manages only this share.
    Backlog(f64),
    /// One buffer with an entry for each block until this time, which is enlarged by this factor.
    Buffer(f64, f64),
    /// One buffer as large as the largest request so far.
    HighWater,
    /// Frees each block at once, and is idle until this time.
    Rush(f64),
    /// Allocates all its blocks at the start, and frees them evenly through the run.
    Drain,
    /// Caches keys whose popularity has a long tail, so that it holds the time to this power.
    LongTail(f64),
}

pub struct Actor {
    site: SiteId,
    habit: Habit,
    blocks: f64,
    size: u64,
    /// The live blocks by birth tick, oldest first.
    cohorts: VecDeque<(u32, Amount)>,
    live: u64,
    /// The work at the middle of each tick, for the habits that need it.
    births: Vec<f64>,
}

/// The share of blocks that reach this age.
fn heavy_tail(age: f64) -> f64 {
    (1.0 + age / 0.01).powf(-1.5)
}

impl Actor {
    pub fn new(site: SiteId, habit: Habit, blocks: f64, size: u64) -> Self {
        Actor {
            site,
            habit,
            blocks,
            size,
            cohorts: VecDeque::new(),
            live: 0,
            births: Vec::new(),
        }
    }

    fn allocate(&mut self, born: u32, blocks: u64, size: u64, rows: &mut Vec<Row>) {
        if blocks > 0 {
            let allocated = Amount {
                blocks,
                bytes: blocks * size,
            };
            rows.push(Row {
                site: self.site,
                born,
                allocated,
                freed: Amount::default(),
            });
            self.cohorts.push_back((born, allocated));
            self.live += blocks;
        }
    }

    /// Frees as many of each cohort's blocks as `choose` says, given its birth and its blocks.
    fn free(&mut self, rows: &mut Vec<Row>, mut choose: impl FnMut(u32, u64) -> u64) {
        self.cohorts.retain_mut(|(born, amount)| {
            let blocks = choose(*born, amount.blocks).min(amount.blocks);
            let freed = Amount {
                blocks,
                bytes: amount.bytes / amount.blocks * blocks,
            };
            if blocks > 0 {
                rows.push(Row {
                    site: self.site,
                    born: *born,
                    allocated: Amount::default(),
                    freed,
                });
            }
            *amount = *amount - freed;
            self.live -= blocks;
            amount.blocks > 0
        });
    }

    pub fn free_oldest(&mut self, mut rest: u64, rows: &mut Vec<Row>) {
        self.free(rows, |_, blocks| {
            let taken = rest.min(blocks);
            rest -= taken;
            taken
        });
    }

    fn enlarge(&mut self, tick: u32, needed: f64, factor: f64, rows: &mut Vec<Row>) {
        let old = self
            .cohorts
            .front()
            .map_or(0.0, |(_, amount)| amount.bytes as f64);
        if needed > old {
            let size = if factor > 1.0 {
                factor.powf(needed.log(factor).ceil())
            } else {
                needed
            };
            self.free_oldest(1, rows);
            self.allocate(tick, 1, size.ceil() as u64, rows);
        }
    }

    /// Plays one tick, in which the work goes from one share to another.
    pub fn act(&mut self, tick: u32, from: f64, to: f64, random: &mut Random, rows: &mut Vec<Row>) {
        let work = to - from;
        let all = self.blocks;
        let size = self.size;
        let new = match self.habit {
            Habit::Keep(start, end) if to <= start || from >= end => return,
            Habit::Keep(start, end) => {
                random.count(all * (to.min(end) - from.max(start)) / (end - start))
            }
            Habit::KeepUntil(_, freed) if to >= freed => return self.free_oldest(u64::MAX, rows),
            Habit::KeepUntil(end, _) => random.count(all * (to.min(end) - from).max(0.0) / end),
            Habit::Exact => (all * to) as u64 - (all * from) as u64,
            Habit::Rush(start) => {
                random.count(all * (to - from.max(start)).max(0.0) / (1.0 - start))
            }
            Habit::Drain => {
                if from == 0.0 {
                    all as u64
                } else {
                    0
                }
            }
            Habit::LongTail(power) => random.count(all * (to.powf(power) - from.powf(power))),
            Habit::Accelerating => random.count(all * (to * to - from * from)),
            Habit::Bursts(count, phase) => {
                let due = (to * count + phase).floor() - (from * count + phase).floor();
                let mean = due * all / count * random.between(0.7, 1.3);
                random.count(mean)
            }
            Habit::RandomKeys(constant) => {
                random.count((all - self.live as f64).max(0.0) * (1.0 - (-work / constant).exp()))
            }
            Habit::Buffer(until, factor) => {
                return self.enlarge(tick, all * size as f64 * to.min(until), factor, rows);
            }
            Habit::HighWater => {
                let largest = size as f64 * (all * work / -random.unit().ln()).ln_1p();
                return self.enlarge(tick, largest, 1.0, rows);
            }
            _ => random.count(all * work),
        };
        // Those that die in the tick of their birth.
        let brief = match self.habit {
            Habit::Churn => new.saturating_sub(random.count((all / 2000.0).min(20.0))),
            Habit::Sawtooth(period) if (to / period).floor() > (from / period).floor() => {
                self.free_oldest(u64::MAX, rows);
                (new as f64 * (1.0 - to % period / work)) as u64
            }
            Habit::Rush(_) => new,
            Habit::Sessions(mean) => {
                (new as f64 * (1.0 - mean / work * (1.0 - (-work / mean).exp()))) as u64
            }
            Habit::HeavyTail => (new as f64 * (1.0 - heavy_tail(work / 2.0))) as u64,
            _ => 0,
        };
        match self.habit {
            Habit::Churn => self.free_oldest(u64::MAX, rows),
            Habit::Sessions(mean) => self.free(rows, |_, blocks| {
                random.count(blocks as f64 * (1.0 - (-work / mean).exp()))
            }),
            Habit::HeavyTail => {
                let births = std::mem::take(&mut self.births);
                self.free(rows, |born, blocks| {
                    let born = births[born as usize];
                    random.count(
                        blocks as f64 * (1.0 - heavy_tail(to - born) / heavy_tail(from - born)),
                    )
                });
                self.births = births;
                self.births.push(from + work / 2.0);
            }
            Habit::RandomEviction(full) => {
                let share =
                    ((self.live + new) as f64 - all * full).max(0.0) / self.live.max(1) as f64;
                self.free(rows, |_, blocks| random.count(blocks as f64 * share));
            }
            _ => {}
        }
        if brief > 0 {
            let amount = Amount {
                blocks: brief,
                bytes: brief * size,
            };
            rows.push(Row {
                site: self.site,
                born: tick,
                allocated: amount,
                freed: amount,
            });
        }
        self.allocate(tick, new - brief, size, rows);
        match self.habit {
            Habit::Lru(full) => {
                self.free_oldest(self.live.saturating_sub((all * full) as u64), rows)
            }
            Habit::Drain => {
                self.free_oldest(self.live.saturating_sub((all * (1.0 - to)) as u64), rows)
            }
            Habit::Backlog(share) => self.free_oldest(random.count(all * work * share), rows),
            _ => {}
        }
    }
}
