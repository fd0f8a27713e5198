//! Cohorts: for each tick, what each site allocated, and which ticks' blocks were freed.

use crate::{Amount, SiteId};
use serde::{Deserialize, Serialize};

/// Past this many ticks, [`Timeline::coarsen`] has work to do.
const MAX_TICKS: usize = 384;
/// A merged tick is at most this fraction of the whole timeline, and of its own age.
const PARTS_OF_WHOLE: u64 = 64;
const PARTS_OF_AGE: u64 = 12;

/// The ticks of one process, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline(Vec<Tick>);

/// One stretch of time. It covers every tick number after the previous one's, up to its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

/// A tick's rows as variable-length integers. They are most of a recording, in memory too.
/// Each is its distance from the previous row's site, its age in ticks, and the two amounts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rows(Vec<u8>);

/// What happened in one tick to the blocks of one site and birth tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// The site.
    pub site: SiteId,
    /// The number of the tick in which the blocks were allocated.
    pub born: u32,
    /// The blocks that were added to that tick's. Almost always zero if it is an earlier tick.
    pub allocated: Amount,
    /// The blocks that were freed.
    pub freed: Amount,
}

impl Tick {
    /// Packs `rows`, which may come in any order and repeat a site and birth tick.
    pub fn new(number: u32, end: u64, rows: &mut [Row]) -> Self {
        rows.sort_unstable_by_key(|row| u64::from(row.site.0) << 32 | u64::from(row.born));
        let (mut packed, mut previous) = (Vec::with_capacity(rows.len() * 8), 0);
        for same in rows.chunk_by(|a, b| (a.site, a.born) == (b.site, b.born)) {
            let (allocated, freed): (Amount, Amount) = (
                same.iter().map(|row| row.allocated).sum(),
                same.iter().map(|row| row.freed).sum(),
            );
            let (step, age) = (
                same[0].site.0 - previous,
                number.saturating_sub(same[0].born),
            );
            for value in [
                step.into(),
                age.into(),
                allocated.bytes,
                allocated.blocks,
                freed.bytes,
                freed.blocks,
            ] {
                put_varint(&mut packed, value);
            }
            previous = same[0].site.0;
        }
        packed.shrink_to_fit();
        Tick {
            number,
            end,
            unknown_frees: Amount::default(),
            private_bytes: None,
            packed: Rows(packed),
        }
    }

    /// The rows, by site and then by birth.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = Row> + '_ {
        Unpacker {
            rest: &self.packed.0,
            site: 0,
            tick: self.number,
        }
    }
}

/// A type of its own, because a closure's loop is not inlined into the analyses that drive it.
struct Unpacker<'a> {
    rest: &'a [u8],
    site: u32,
    tick: u32,
}

impl Iterator for Unpacker<'_> {
    type Item = Row;

    #[inline(always)]
    fn next(&mut self) -> Option<Row> {
        let rest = &mut self.rest;
        self.site = self.site.saturating_add(varint(rest)?.try_into().ok()?);
        let born = self.tick.saturating_sub(varint(rest)?.try_into().ok()?);
        let allocated = Amount {
            bytes: varint(rest)?,
            blocks: varint(rest)?,
        };
        let freed = Amount {
            bytes: varint(rest)?,
            blocks: varint(rest)?,
        };
        Some(Row {
            site: SiteId(self.site),
            born,
            allocated,
            freed,
        })
    }
}

/// Adds a LEB128 integer. Every tick and every analysis handles all rows, and this is several times
/// as fast as going through serde.
#[inline(always)]
fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Takes what [`put_varint`] added.
#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for shift in (1..10).map(|index| 7 * index) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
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
        let ordered = self
            .0
            .last()
            .is_none_or(|last| last.number < tick.number && last.end <= tick.end);
        ordered.then(|| self.0.push(tick)).is_some()
    }

    /// Merges old ticks if there are too many, and says whether it did. Recent ones stay fine.
    pub(crate) fn coarsen(&mut self) -> bool {
        if self.0.len() <= MAX_TICKS {
            return false;
        }
        let (whole, mut start) = (self.duration(), 0);
        let mut groups: Vec<Vec<Tick>> = Vec::new();
        for tick in std::mem::take(&mut self.0) {
            let widest = (whole / PARTS_OF_WHOLE).min((whole - tick.end) / PARTS_OF_AGE);
            match groups.last_mut() {
                Some(group) if tick.end - start <= widest => group.push(tick),
                previous => {
                    start = previous
                        .and_then(|group| group.last())
                        .map_or(0, |last| last.end);
                    groups.push(vec![tick]);
                }
            }
        }
        let ends: Vec<_> = groups
            .iter()
            .filter_map(|group| group.last())
            .map(|last| (last.number, last.end))
            .collect();
        let merged_number = |born: u32| ends[ends.partition_point(|(number, _)| *number < born)].0;
        for (group, (number, end)) in groups.into_iter().zip(&ends) {
            let rows = group.iter().flat_map(Tick::rows).map(|row| Row {
                born: merged_number(row.born),
                ..row
            });
            let unknown_frees = group.iter().map(|tick| tick.unknown_frees).sum();
            let private_bytes = group.iter().rev().find_map(|tick| tick.private_bytes);
            self.0.push(Tick {
                unknown_frees,
                private_bytes,
                ..Tick::new(*number, *end, &mut rows.collect::<Vec<_>>())
            });
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn a_long_timeline_stays_small_and_keeps_each_cohort() {
        let mut timeline = Timeline::default();
        let (site, none) = (SiteId(3), Amount::default());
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
