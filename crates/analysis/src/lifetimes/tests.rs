use super::*;
use crate::testing::Heap;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use recording::{Change, SiteId};
use recording::{Event, Row, Tick, Update};

const SITES: u32 = 3;
/// Events are at odd times and ticks end at even ones, so each event is in one tick.
const END: u64 = 400;

#[derive(Clone, Copy, Debug)]
struct Block {
    site: u32,
    size: u64,
    born: u64,
    freed: Option<u64>,
}

fn blocks() -> impl Strategy<Value = Vec<Block>> {
    let block =
        (0..SITES, 0..1000u64, 0..END / 2, 0..END / 2).prop_map(|(site, size, born, life)| {
            let born = born * 2 + 1;
            Block {
                site,
                size,
                born,
                freed: Some(born + life * 2).filter(|freed| *freed < END),
            }
        });
    proptest::collection::vec(block, 1..60)
}

/// A recording with ticks of this width, and the first `kept` events.
fn record(blocks: &[Block], width: u64, kept: usize) -> Recording {
    let mut heap = Heap::default();
    for site in 0..SITES {
        heap.site(&format!("f{site}"));
    }
    let frees = blocks
        .iter()
        .enumerate()
        .filter_map(|(index, block)| Some((block.freed?, true, index)));
    let births = blocks
        .iter()
        .enumerate()
        .map(|(index, block)| (block.born, false, index));
    let mut changes: Vec<_> = births.chain(frees).collect();
    changes.sort_unstable();
    // Tick numbers have gaps, as after merging.
    let number = |time: u64| (time / width) as u32 * 3;
    for tick in 0..END.div_ceil(width) {
        let row = |&(_, is_free, index): &(u64, bool, usize)| {
            let block = blocks[index];
            let none = Amount::default();
            let amount = Amount::block(block.size);
            let (allocated, freed) = if is_free {
                (none, amount)
            } else {
                (amount, none)
            };
            Row {
                site: SiteId(block.site),
                born: number(block.born),
                allocated,
                freed,
            }
        };
        let mut rows: Vec<_> = changes
            .iter()
            .filter(|change| change.0 / width == tick)
            .map(row)
            .collect();
        heap.update(Update::Tick(Tick::new(
            tick as u32 * 3 + 2,
            (tick + 1) * width,
            &mut rows,
        )));
    }
    let mut before = 0;
    let event = |(at, &(time, is_free, index)): (usize, &(u64, bool, usize))| {
        let birth = changes.iter().position(|change| change.2 == index).unwrap();
        let change = if is_free {
            Change::Freed {
                back: (at - birth) as u32,
            }
        } else {
            Change::Allocated {
                site: SiteId(blocks[index].site),
                size: blocks[index].size,
            }
        };
        Event {
            delay: time - std::mem::replace(&mut before, time),
            change,
        }
    };
    heap.update(Update::Events(
        changes.iter().enumerate().take(kept).map(event).collect(),
    ));
    heap.recording
}

fn brute_force(blocks: &[Block], (from, to): (u64, u64)) -> Vec<Lifetimes> {
    let mut sites = vec![Lifetimes::default(); SITES as usize];
    for block in blocks {
        let kinds = &mut sites[block.site as usize];
        let freed = block.freed.unwrap_or(u64::MAX);
        *match (block.born >= from, freed <= to) {
            _ if block.born > to || freed < from => continue,
            (true, true) => &mut kinds.aifi,
            (true, false) => &mut kinds.aifo,
            (false, true) => &mut kinds.aofi,
            (false, false) => &mut kinds.aofo,
        } += Amount::block(block.size);
    }
    sites
}

/// A process ends just after its last tick. It frees what it holds then, and a later range finds
/// nothing.
fn check_an_ended_process(blocks: &[Block], range: (u64, u64)) {
    let mut recording = record(blocks, 50, usize::MAX);
    recording.processes[0].end = Some(recording::End::Exited(0));
    let freed_by_the_end = |block: &Block| Block {
        freed: block.freed.or(Some(END + 1)),
        ..*block
    };
    let held = if range.0 > END {
        Vec::new()
    } else {
        blocks.iter().map(freed_by_the_end).collect()
    };
    assert_eq!(
        slice(&recording, range.0, range.1).sites[0],
        brute_force(&held, range),
        "{range:?}"
    );
}

#[test]
fn every_range_around_the_end_of_a_process_is_right() {
    let blocks = [Block {
        site: 0,
        size: 8,
        born: 5,
        freed: None,
    }];
    for from in END - 2..END + 3 {
        for to in from..END + 3 {
            check_an_ended_process(&blocks, (from, to));
        }
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_event_gives_the_exact_range(blocks in blocks(), a in 0..END, b in 0..END) {
        let range = (a.min(b), a.max(b));
        let slice = slice(&record(&blocks, 50, usize::MAX), range.0, range.1);
        prop_assert_eq!((slice.exact, slice.used), (true, range));
        prop_assert_eq!(&slice.sites[0], &brute_force(&blocks, range));
    }

    #[test]
    fn the_end_of_a_process_frees_its_blocks(blocks in blocks(), a in 0..2 * END, b in 0..2 * END) {
        check_an_ended_process(&blocks, (a.min(b), a.max(b)));
    }

    #[test]
    fn ticks_give_the_range_that_they_name(
        blocks in blocks(), half in 1..40u64, a in 0..END, b in 0..END, kept in 0..60usize,
    ) {
        let from = a.min(b);
        let to = a.max(b) + 1;
        let width = half * 2;
        let slice = slice(&record(&blocks, width, kept % blocks.len()), from, to);
        let whole_ticks = (from / width * width, to.div_ceil(width) * width);
        prop_assert_eq!((slice.exact, slice.used), (false, whole_ticks));
        prop_assert_eq!(&slice.sites[0], &brute_force(&blocks, slice.used));
    }
}
