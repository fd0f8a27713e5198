//! Random heaps, classified by the scanner and by brute force.

use crate::large_roots::without_large;
use crate::{
    Block, Blocks, Context, Edge, Error, Graph, Host, OneThread, Options, Roots, Target, classify,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rangemap::RangeSet;
use recording::{Amount, Holder, Scan, SiteId};
use std::collections::BTreeMap;

const BASE: u64 = (1 << 22) - 256;
const SIZE: u64 = 64;

struct Fake(BTreeMap<u64, u64>, RangeSet<u64>);

impl Target for Fake {
    fn read(&self, address: u64, words: &mut [u64]) {
        words.fill(0);
        for (at, value) in self.0.range(address..address + 8 * words.len() as u64) {
            words[(at - address) as usize / 8] = *value;
        }
    }

    fn written(&self) -> &RangeSet<u64> {
        &self.1
    }
}

/// Reports blocks without a site under the one whose number is their size.
struct SiteIsSize;

impl Context for SiteIsSize {
    fn site_for_size(&mut self, size: u64) -> SiteId {
        SiteId(size as u32)
    }
}

struct ThreadPerJob;

impl Host for ThreadPerJob {
    fn large_table<T>(&self, capacity: usize) -> Vec<T> {
        Vec::with_capacity(capacity)
    }

    fn in_order<J: Sync, R: Send>(
        &self,
        _bytes: u64,
        jobs: &[J],
        work: impl Fn(&J) -> R + Sync,
        mut take: impl FnMut(R),
    ) {
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(jobs.iter().map(|job| scope.spawn(|| work(job))));
            for thread in threads {
                take(thread.join().unwrap());
            }
        });
    }
}

fn read(memory: &impl Target, blocks: impl IntoIterator<Item = Block>) -> Blocks {
    Blocks::read(memory, &mut Vec::from_iter(blocks), &OneThread).unwrap()
}

/// Blocks of [`SIZE`] bytes, whose sites are numbered from zero.
fn with_own_sites(memory: &Fake, starts: impl IntoIterator<Item = u64>) -> Blocks {
    let blocks = starts.into_iter().zip(0..).map(|(start, site)| Block {
        site: Some(SiteId(site)),
        born: Some(0),
        ..Block::new(start, SIZE)
    });
    read(memory, blocks)
}

fn scan_with_holders(memory: &Fake, blocks: &Blocks, roots: &Roots) -> Scan {
    let options = Options {
        with_holders: true,
        ..Options::default()
    };
    let found = classify(memory, blocks, roots, options, &OneThread, &mut SiteIsSize);
    found.unwrap().scan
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
        let blocks = with_own_sites(&memory, (0..heap.len()).map(start));
        let roots = Roots { values: from.iter().map(|pointer| (0, address(*pointer))).collect(), ..Roots::default() };
        let Scan { classes, losses, holdings, .. } = scan_with_holders(&memory, &blocks, &roots);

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
    let blocks = with_own_sites(&memory, [head, tail]);
    let roots = Roots {
        values: vec![(0, address((1, true))), (0, head)],
        ..Roots::default()
    };
    let holdings = scan_with_holders(&memory, &blocks, &roots).holdings;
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
    let memory = Fake(words.chain(roots).collect(), written);
    let blocks = with_own_sites(&memory, (0..len).map(start));
    let ranges = std::iter::once(globals.start + 3..globals.end).collect();
    (
        memory,
        blocks,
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
        let alone = Graph::build(&memory, &blocks, &roots, None, &OneThread).unwrap();
        let together = Graph::build(&memory, &blocks, &roots, None, &ThreadPerJob).unwrap();
        assert!(alone == together);
        let edges = |block| {
            Vec::from_iter(
                together
                    .edges(block as u32)
                    .map(|edge| (edge.target as usize, edge.target_offset)),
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
        scan_with_holders(&memory, &blocks, &roots).holdings.len(),
        20_000
    );
}

#[test]
fn a_block_that_only_a_large_root_holds_is_reached() {
    let (memory, blocks, roots) = chain(100, 1);
    assert!(without_large(&roots, &memory, &blocks).is_some_and(|few| few.ranges.is_empty()));
    let scan = classify(
        &memory,
        &blocks,
        &roots,
        Options::default(),
        &OneThread,
        &mut SiteIsSize,
    )
    .unwrap()
    .scan;
    assert_eq!(scan.classes.still_reachable.blocks, 100);
}

/// Memory that is written everywhere, and zero but for these words.
fn memory_with(words: impl IntoIterator<Item = (u64, u64)>) -> Fake {
    Fake(
        words.into_iter().collect(),
        std::iter::once(0..1 << 40).collect(),
    )
}

#[test]
fn blocks_without_a_stack_have_classes_losses_and_holders() {
    // At a low address, a pointer could pass for the distance to another block.
    const HEAP: u64 = 1 << 36;
    // A register holds a table, and that a list of three nodes.
    let table = Block::new(HEAP + 0x1000, 5000);
    let nodes = [0x3000, 0x3100, 0x3200].map(|address| Block::new(HEAP + address, 24));
    // Nothing holds this record, which has a buffer.
    let record = Block::new(HEAP + 0x4000, 40);
    let buffer = Block::new(HEAP + 0x5000, 100);
    // A register points into the middle of this one.
    let doubtful = Block::new(HEAP + 0x6000, 64);
    let memory = memory_with([
        (table.address, nodes[0].address),
        (nodes[0].address, nodes[1].address),
        (nodes[1].address, nodes[2].address),
        (record.address, buffer.address),
    ]);
    let blocks = read(
        &memory,
        [table, record, buffer, doubtful].into_iter().chain(nodes),
    );
    let roots = Roots {
        values: vec![(0, table.address), (0, doubtful.address + 20)],
        ..Roots::default()
    };

    let scan = scan_with_holders(&memory, &blocks, &roots);

    assert_eq!(scan.classes.still_reachable.bytes, 5000 + 3 * 24);
    assert_eq!(scan.classes.possibly_lost, doubtful.amount());
    assert_eq!(scan.classes.definitely_lost, record.amount());
    assert_eq!(scan.classes.indirectly_lost, buffer.amount());

    assert_eq!(scan.losses.len(), 1);
    assert_eq!(scan.losses[0].site, SiteId(40));
    assert_eq!(scan.losses[0].direct, record.amount());
    assert_eq!(scan.losses[0].held, [(SiteId(100), buffer.amount())]);
    assert_eq!(scan.losses[0].generations, 1);

    let holdings = scan.holdings.iter().map(|one| {
        (
            one.object.site,
            one.holder.clone(),
            one.amount.blocks,
            one.linked,
        )
    });
    assert_eq!(
        Vec::from_iter(holdings),
        [
            (SiteId(4096), Holder::Runtime, 1, 0),
            (SiteId(24), Holder::Blocks(0), 3, 2),
            (SiteId(64), Holder::Runtime, 1, 0),
        ]
    );
}

#[test]
fn a_block_comes_back_as_its_source_gave_it() {
    let bare = Block::new(0x1001, 0);
    let first = Block {
        site: Some(SiteId(0)),
        born: Some(0),
        ..Block::new(0x2000, 8190)
    };
    let last = Block {
        site: Some(SiteId((1 << 26) - 2)),
        born: Some((1 << 25) - 2),
        weight: 7,
        ..Block::new(0x8000, 1 << 33)
    };
    let blocks = read(&memory_with([]), [last, bare, first]);
    assert_eq!(Vec::from_iter(blocks.iter()), [bare, first, last]);
}

#[test]
fn a_site_that_does_not_fit_is_refused() {
    let mut source = vec![Block {
        site: Some(SiteId(u32::MAX)),
        ..Block::new(0x1000, 8)
    }];
    let result = Blocks::read(&memory_with([]), &mut source, &OneThread);
    assert_eq!(result.err(), Some(Error::TooManySites));
}

#[test]
fn of_blocks_that_overlap_the_one_with_a_tick_is_kept() {
    let tracked = Block {
        born: Some(0),
        ..Block::new(0x1000, 20)
    };
    let bare = Block::new(0x1000, 24);
    for source in [[tracked, bare], [bare, tracked]] {
        let blocks = read(&memory_with([]), source);
        assert_eq!(Vec::from_iter(blocks.iter()), [tracked]);
    }
}

fn edge(target: u32, target_offset: u32) -> Edge {
    Edge {
        target,
        target_offset,
    }
}

#[test]
fn an_edge_keeps_its_offset_in_its_block_and_a_root_its_address() {
    let leaf = Block::new(0x1000, 64);
    // They are so far apart that each is a job of its own. The second starts inside a word.
    let arrays = [
        Block::new(1 << 24, 1 << 20),
        Block::new((1 << 25) + 4, 1 << 20),
    ];
    // The steps between these are 254, 255 and 256 words, and then more than is read at once.
    let words = [1, 255, 510, 766, 100_000, 100_001];
    let global = 1 << 30;
    let mut memory = memory_with([(global + 16, arrays[0].address)]);
    for array in arrays {
        let start = array.address & !7;
        for word in words {
            memory.0.insert(start + 8 * word, leaf.address + word % 2);
        }
        // A pointer to the block itself is no edge, and must not shift the others.
        memory.0.insert(start + 16, array.address);
    }
    let blocks = read(&memory, [leaf, arrays[0], arrays[1]]);
    let roots = Roots {
        ranges: std::iter::once(global..global + 64).collect(),
        values: vec![(0x7000, arrays[1].address + 3)],
        // Nor must a part that is skipped.
        dead: std::iter::once(arrays[0].address + 24..arrays[0].address + 800).collect(),
        ..Roots::default()
    };

    let graph = Graph::build(&memory, &blocks, &roots, None, &OneThread).unwrap();

    assert_eq!(graph.block_edges(&blocks, 0).count(), 0);
    for (array, index) in arrays.into_iter().zip(1..) {
        let expected = words.map(|word| (8 * word - array.address % 8, edge(0, word as u32 % 2)));
        assert_eq!(Vec::from_iter(graph.block_edges(&blocks, index)), expected);
    }
    assert_eq!(
        Vec::from_iter(graph.root_edges()),
        [(global + 16, edge(1, 0)), (0x7000, edge(2, 3))]
    );
}

/// The same memory, in a process whose pointers have four bytes.
struct Narrow(Fake);

impl Target for Narrow {
    fn read(&self, address: u64, cells: &mut [u64]) {
        self.0.read(address, cells);
    }

    fn written(&self) -> &RangeSet<u64> {
        self.0.written()
    }

    fn word_len(&self) -> u64 {
        4
    }
}

#[test]
fn an_offset_is_in_bytes_where_a_word_has_four() {
    let memory = Narrow(memory_with([(0x1008, 0x2000 << 32)]));
    let blocks = read(&memory, [Block::new(0x1000, 16), Block::new(0x2000, 16)]);
    let graph = Graph::build(&memory, &blocks, &Roots::default(), None, &OneThread).unwrap();
    assert_eq!(
        Vec::from_iter(graph.block_edges(&blocks, 0)),
        [(12, edge(1, 0))]
    );
}

#[test]
fn the_offsets_count_against_the_room() {
    let memory = memory_with((0..100).map(|word| (0x1000 + 8 * word, 0x2000)));
    let blocks = read(&memory, [Block::new(0x1000, 800), Block::new(0x2000, 16)]);
    let roots = Roots::default();
    // Each pointer takes four bytes for its target, and one for its offset.
    assert!(Graph::build(&memory, &blocks, &roots, Some(500), &OneThread).is_ok());
    let too_little = Graph::build(&memory, &blocks, &roots, Some(499), &OneThread);
    assert_eq!(too_little.err(), Some(Error::OutOfRoom));
}
