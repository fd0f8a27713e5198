//! A few figures for each site, which take one pass over the rows.

use super::clock::Clock;
use recording::{Amount, Profile, Row};

/// A site's live blocks at a few moments, and when it allocated.
#[derive(Clone, Copy, Default)]
pub struct SiteStats {
    /// At the start of the judged stretch, and after each third of the work.
    live: [Amount; 4],
    /// The blocks that it allocated in the last two thirds.
    pub recent_allocations: u64,
    /// The step in which it first allocated, and in how many it did.
    pub first_step: usize,
    pub active_steps: usize,
    latest_step: Option<usize>,
}

impl SiteStats {
    /// The figures of each site.
    pub fn of_each(profile: &Profile, clock: &Clock) -> Vec<SiteStats> {
        let mut all = vec![SiteStats::default(); profile.sites.len()];
        let thirds = clock.thirds();
        for (tick, step) in clock.ticks(profile) {
            let third = thirds[..3].iter().filter(|end| step > **end).count();
            for row in tick.rows() {
                all[row.site.index()].count(row, step, third);
            }
        }
        for stats in &mut all {
            stats.sum_changes();
        }
        all
    }

    /// Adds a row to the change in its third. That may be negative, so it wraps.
    #[inline]
    fn count(&mut self, row: Row, step: usize, third: usize) {
        let change = &mut self.live[third];
        change.bytes = change
            .bytes
            .wrapping_add(row.allocated.bytes)
            .wrapping_sub(row.freed.bytes);
        change.blocks = change
            .blocks
            .wrapping_add(row.allocated.blocks)
            .wrapping_sub(row.freed.blocks);
        if row.allocated.blocks > 0 && self.latest_step != Some(step) {
            if self.latest_step.is_none() {
                self.first_step = step;
            }
            self.latest_step = Some(step);
            self.active_steps += 1;
        }
        if third > 1 {
            self.recent_allocations = self.recent_allocations.saturating_add(row.allocated.blocks);
        }
    }

    /// Turns the change in each third into what was live after it.
    fn sum_changes(&mut self) {
        let mut bytes = 0i64;
        let mut blocks = 0i64;
        for live in &mut self.live {
            bytes = bytes.wrapping_add(live.bytes as i64);
            blocks = blocks.wrapping_add(live.blocks as i64);
            *live = Amount {
                bytes: bytes.max(0) as u64,
                blocks: blocks.max(0) as u64,
            };
        }
    }

    /// What it held after so many thirds, from none to three.
    pub fn after_thirds(&self, thirds: usize) -> Amount {
        self.live[thirds]
    }

    /// What it held at the end.
    pub fn end(&self) -> Amount {
        self.live[3]
    }

    /// The most bytes that it held at any of the four moments.
    pub fn most_bytes(&self) -> u64 {
        self.live.iter().map(|live| live.bytes).max().unwrap_or(0)
    }

    /// What it gained in the whole stretch.
    pub fn growth(&self) -> Amount {
        self.live[3] - self.live[0]
    }

    /// What it gained in the last two thirds.
    pub fn gain(&self) -> Amount {
        self.live[3] - self.live[1]
    }

    /// What it gained in the last third, when any warm-up is over.
    pub fn late_gain(&self) -> Amount {
        self.live[3] - self.live[2]
    }

    /// What it gained in each of the last two thirds.
    pub fn gains(&self) -> [Amount; 2] {
        [self.live[2] - self.live[1], self.late_gain()]
    }

    /// What it gave up in each of them.
    pub fn declines(&self) -> [Amount; 2] {
        [self.live[1] - self.live[2], self.live[2] - self.live[3]]
    }

    /// The sum of those.
    pub fn decline(&self) -> Amount {
        self.declines().into_iter().sum()
    }

    /// Whether it gained in both of the last two thirds, and not much less in the last.
    pub fn keeps_rising(&self) -> bool {
        let [middle, last] = self.gains();
        middle.bytes > 0 && last.bytes > middle.bytes / 3
    }
}
