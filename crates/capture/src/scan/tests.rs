//! Random heaps, classified by the scanner and by brute force.

use super::*;
use ledger::table::Cell;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use recording::Amount;
use std::collections::BTreeMap;

const BASE: u64 = (1 << 22) - 256;
const SIZE: u64 = 64;

struct Fake(BTreeMap<u64, u64>, RangeSet<u64>);

impl Memory for Fake {
    fn read(&self, address: u64, words: &mut [u64]) {
        words.fill(0);
        for (at, value) in self.0.range(address..address + 8 * words.len() as u64) {
            words[(at - address) as usize / 8] = *value;
        }
    }

    fn written(&self) -> &RangeSet<u64> {
        &self.1
    }

    fn is_constant(&self, _: u64) -> bool {
        false
    }

    fn is_code(&self, _: u64) -> bool {
        false
    }
}

impl Context for () {
    fn order(&self, _: u64) -> Option<u32> {
        None
    }

    fn in_module(&self, _: u64) -> bool {
        false
    }

    fn frame(&mut self, _: u64) -> Option<FrameId> {
        None
    }
}

/// A pointer to a block, either to its start or into it.
type Pointer = (usize, bool);

fn address((block, interior): Pointer) -> u64 {
    BASE + block as u64 * 96 + if interior { 20 } else { 0 }
}

fn reached(heap: &[Vec<Pointer>], from: &[Pointer], through_interior: bool) -> Vec<bool> {
    let mut seen = vec![false; heap.len()];
    let mut pending = from.to_vec();
    while let Some((block, interior)) = pending.pop() {
        if (through_interior || !interior) && !std::mem::replace(&mut seen[block], true) {
            pending.extend(&heap[block]);
        }
    }
    seen
}

fn heaps() -> impl Strategy<Value = (Vec<Vec<Pointer>>, Vec<Pointer>)> {
    (1..24usize).prop_flat_map(|len| {
        let pointers = move || prop::collection::vec((0..len, prop::bool::weighted(0.25)), 0..3);
        (prop::collection::vec(pointers(), len), pointers())
    })
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn classes_match_brute_force((heap, from) in heaps()) {
        let start = |block| address((block, false));
        let words = heap.iter().enumerate().flat_map(|(block, pointers)| {
            (0..).zip(pointers).map(move |(slot, pointer)| (start(block) + 8 * slot, address(*pointer)))
        });
        let memory = Fake(words.collect(), std::iter::once(BASE..BASE + 4096).collect());
        let cells = (0..heap.len()).map(|block| (start(block), Cell::new(start(block), SIZE, block as u32, 0)));
        let blocks = Blocks::new(cells.collect(), Default::default());
        let roots = Roots { values: from.iter().map(|pointer| (0, address(*pointer))).collect(), ..Roots::default() };
        let Scan { classes, losses, holdings, .. } = classify(&memory, &blocks, &roots, true, u64::MAX, &mut ()).unwrap().scan;

        let (definite, any) = (reached(&heap, &from, false), reached(&heap, &from, true));
        let holds: Vec<_> = (0..heap.len()).map(|block| reached(&heap, &[(block, false)], true)).collect();
        let lost: Vec<_> = (0..heap.len()).filter(|block| !any[*block]).collect();
        // A block leads if it holds all that hold it, and is the first of them.
        let leads = |a: &&usize| lost.iter().all(|b| !holds[*b][**a] || holds[**a][*b] && **a <= *b);
        let count = |marks: &[bool]| marks.iter().filter(|mark| **mark).count() as u64;
        let leaders = lost.iter().filter(leads).count() as u64;
        prop_assert_eq!(classes.still_reachable.blocks, count(&definite));
        prop_assert_eq!(classes.possibly_lost.blocks, count(&any) - count(&definite));
        prop_assert_eq!(losses.iter().map(|loss| loss.direct).sum::<Amount>(), Amount { blocks: leaders, bytes: leaders * SIZE });
        prop_assert_eq!(losses.iter().map(|loss| 1 + loss.held.len()).sum::<usize>(), lost.len());
        prop_assert_eq!((classes.definitely_lost + classes.indirectly_lost).blocks, lost.len() as u64);
        prop_assert!(classes.definitely_lost.blocks >= leaders);
        prop_assert_eq!(holdings.len() as u64, count(&any));
        for holding in &holdings {
            let holder = if let Holder::Blocks(index) = holding.holder { &heap[holdings[index as usize].object.site.index()] } else { &from };
            prop_assert!(holder.iter().any(|(target, _)| *target == holding.object.site.index()));
        }
    }
}

#[test]
fn a_number_that_leads_into_a_held_block_is_not_taken_for_its_holder() {
    let [head, tail] = [0, 1].map(|block| address((block, false)));
    let memory = Fake(
        [(head, tail)].into(),
        std::iter::once(BASE..BASE + 4096).collect(),
    );
    let cells = [head, tail]
        .into_iter()
        .zip(0..)
        .map(|(at, site)| (at, Cell::new(at, SIZE, site, 0)));
    let blocks = Blocks::new(cells.collect(), Default::default());
    let roots = Roots {
        values: vec![(0, address((1, true))), (0, head)],
        ..Roots::default()
    };
    let holdings = classify(&memory, &blocks, &roots, true, u64::MAX, &mut ())
        .unwrap()
        .scan
        .holdings;
    let holders = holdings
        .iter()
        .map(|holding| (holding.object.site.index(), holding.holder.clone()));
    assert_eq!(
        Vec::from_iter(holders),
        [(0, Holder::Runtime), (1, Holder::Blocks(0))]
    );
}

/// Block `n` of `len` has a site of its own, and points to the start of one block and into another.
fn chain(len: usize, spacing: usize) -> (Fake, Blocks, Roots) {
    let start = |block: usize| address((block % len * spacing, false));
    let words = (0..len).flat_map(|block| {
        [
            (start(block), start(block + 1)),
            (start(block) + 8, start(block * 7 + 3) + 20),
        ]
    });
    let globals = 1 << 40..(1 << 40) + (9 << 20);
    let roots = (0..9).map(|index| {
        (
            globals.start + (index << 20) + 8,
            start(index as usize) + index % 2,
        )
    });
    let written = [BASE..start(len - 1) + SIZE, globals.clone()]
        .into_iter()
        .collect();
    let cells =
        (0..len).map(|block| (start(block), Cell::new(start(block), SIZE, block as u32, 0)));
    let ranges = std::iter::once(globals.start + 3..globals.end).collect();
    (
        Fake(words.chain(roots).collect(), written),
        Blocks::new(cells.collect(), Default::default()),
        Roots {
            ranges,
            ..Roots::default()
        },
    )
}

#[test]
fn a_graph_of_many_jobs_is_the_same_on_any_number_of_threads() {
    for (len, spacing) in [(100_000, 1), (1000, 300)] {
        let (memory, blocks, roots) = chain(len, spacing);
        let [alone, together] = [1, 3]
            .map(|threads| Graph::build(&memory, &blocks, &roots, threads, u64::MAX).unwrap());
        assert!(alone == together);
        let edges = |block| {
            Vec::from_iter(
                together
                    .edges(block as u32)
                    .map(|edge| (edge.target as usize, edge.offset)),
            )
        };
        for block in 0..len {
            let all = [((block + 1) % len, 0), ((block * 7 + 3) % len, 20)];
            assert_eq!(
                edges(block),
                Vec::from_iter(all.into_iter().filter(|(target, _)| *target != block))
            );
        }
        assert_eq!(
            edges(len),
            Vec::from_iter((0..9).map(|block| (block, block as u32 % 2)))
        );
    }
}

#[test]
fn every_site_gets_a_holder_however_many_there_are() {
    let (memory, blocks, roots) = chain(20_000, 1);
    assert_eq!(
        classify(&memory, &blocks, &roots, true, u64::MAX, &mut ())
            .unwrap()
            .scan
            .holdings
            .len(),
        20_000
    );
}

#[test]
fn a_block_that_only_a_large_root_holds_is_reached() {
    let (memory, blocks, roots) = chain(100, 1);
    assert!(
        roots
            .without_large(&memory, &blocks)
            .is_some_and(|few| few.ranges.is_empty())
    );
    let scan = classify(&memory, &blocks, &roots, false, u64::MAX, &mut ())
        .unwrap()
        .scan;
    assert_eq!(scan.classes.still_reachable.blocks, 100);
}
