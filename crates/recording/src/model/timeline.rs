//! Cohorts: for each tick, what each site allocated, and which ticks' blocks were freed.

use super::{Amount, Row, Rows};

/// Past this many ticks, [`Timeline::coarsen`] has work to do.
const MAX_TICKS: usize = 384;
/// A merged tick is at most this fraction of the whole timeline, and of its own age.
const PARTS_OF_WHOLE: u64 = 64;
const PARTS_OF_AGE: u64 = 12;

/// The ticks of one profile, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline(Vec<Tick>);

/// One stretch of time. It covers every tick number after the previous one's, up to its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Tick {
    /// The last tick number that it covers.
    pub number: u32,
    /// When it ended, in nanoseconds.
    pub end: u64,
    /// Frees of blocks whose allocation was not seen.
    pub unknown_frees: Amount,
    /// The process's private memory at the end, in or out of swap, as the system counts it.
    pub private_bytes: Option<u64>,
    /// What [`Tick::rows`] unpacks.
    pub packed: Rows,
}

impl Tick {
    /// Packs `rows`, which may come in any order and repeat a site and birth tick.
    pub fn new(number: u32, end: u64, rows: &mut [Row]) -> Self {
        Tick {
            number,
            end,
            unknown_frees: Amount::default(),
            private_bytes: None,
            packed: Rows::pack(number, rows),
        }
    }

    /// The rows, by site and then by birth.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = Row> + '_ {
        self.packed.unpack(self.number)
    }
}

impl Timeline {
    /// The ticks.
    pub fn ticks(&self) -> &[Tick] {
        &self.0
    }

    /// When the last tick ended, in nanoseconds.
    pub fn duration(&self) -> u64 {
        self.0.last().map_or(0, |tick| tick.end)
    }

    /// The place of the tick that covers this tick number.
    pub fn index_of(&self, number: u32) -> usize {
        self.0.partition_point(|tick| tick.number < number)
    }

    /// Adds a tick, unless it is out of order.
    pub(crate) fn push(&mut self, tick: Tick) -> bool {
        let is_in_order = self
            .0
            .last()
            .is_none_or(|last| last.number < tick.number && last.end <= tick.end);
        if is_in_order {
            self.0.push(tick);
        }
        is_in_order
    }

    /// Merges old ticks if there are too many, and says whether it did. Recent ones stay fine.
    pub(crate) fn coarsen(&mut self) -> bool {
        if self.0.len() <= MAX_TICKS {
            return false;
        }
        let whole = self.duration();
        let groups = group_by_age(std::mem::take(&mut self.0), whole);
        let last_numbers: Vec<u32> = groups
            .iter()
            .map(|group| group[group.len() - 1].number)
            .collect();
        self.0 = groups
            .into_iter()
            .map(|group| merge(&group, &last_numbers))
            .collect();
        true
    }
}

/// The runs of ticks that each become one, in a timeline that is `whole` nanoseconds long.
fn group_by_age(ticks: Vec<Tick>, whole: u64) -> Vec<Vec<Tick>> {
    let mut groups: Vec<Vec<Tick>> = Vec::new();
    let mut group_start = 0;
    let mut previous_end = 0;
    for tick in ticks {
        let end = tick.end;
        let age = whole - end;
        let widest = (whole / PARTS_OF_WHOLE).min(age / PARTS_OF_AGE);
        match groups.last_mut() {
            Some(group) if end - group_start <= widest => group.push(tick),
            _ => {
                group_start = previous_end;
                groups.push(vec![tick]);
            }
        }
        previous_end = end;
    }
    groups
}

/// One tick for a `group`. Births move to the merged ticks, which have the `last_numbers`.
fn merge(group: &[Tick], last_numbers: &[u32]) -> Tick {
    let with_merged_birth = |row: Row| Row {
        born: last_numbers[last_numbers.partition_point(|number| *number < row.born)],
        ..row
    };
    let mut rows: Vec<Row> = group
        .iter()
        .flat_map(Tick::rows)
        .map(with_merged_birth)
        .collect();
    let last = &group[group.len() - 1];
    Tick {
        unknown_frees: group.iter().map(|tick| tick.unknown_frees).sum(),
        private_bytes: group.iter().rev().find_map(|tick| tick.private_bytes),
        ..Tick::new(last.number, last.end, &mut rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SiteId;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn a_long_timeline_stays_small_and_keeps_each_cohort() {
        let mut timeline = Timeline::default();
        let site = SiteId(3);
        let none = Amount::default();
        for number in 0..50_000u32 {
            let mut rows = vec![Row {
                site,
                born: number,
                allocated: Amount {
                    bytes: 30,
                    blocks: 3,
                },
                freed: none,
            }];
            if let Some(born) = number.checked_sub(700) {
                rows.push(Row {
                    site,
                    born,
                    allocated: none,
                    freed: Amount::block(10),
                });
            }
            let tick = Tick::new(number, u64::from(number + 1) * SECOND, &mut rows);
            assert!(timeline.push(Tick {
                unknown_frees: Amount::block(1),
                ..tick
            }));
            timeline.coarsen();
            assert!(timeline.ticks().len() <= MAX_TICKS);
        }
        let ticks = timeline.ticks();
        let mut survivors = vec![0i64; ticks.len()];
        for row in ticks.iter().flat_map(Tick::rows) {
            survivors[timeline.index_of(row.born)] +=
                row.allocated.blocks as i64 - row.freed.blocks as i64;
        }
        let mut first = 0;
        for (tick, survivors) in ticks.iter().zip(survivors) {
            let expected: i64 = (first..=tick.number)
                .map(|number| if number < 49_300 { 2 } else { 3 })
                .sum();
            assert_eq!(
                (survivors, tick.unknown_frees.blocks),
                (expected, u64::from(tick.number + 1 - first))
            );
            first = tick.number + 1;
        }
        assert_eq!(
            ticks[ticks.len() - 1].end - ticks[ticks.len() - 11].end,
            10 * SECOND,
            "recent ticks stay fine"
        );
    }
}
