//! The graph of pointers.

use super::heap::{Heap, MIDDLE, Memory, read, set_of};
use crate::{Block, Edge, Error, Graph, Host, OneThread, Roots};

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

fn edge(target: u32, target_offset: u32) -> Edge {
    Edge {
        target,
        target_offset,
    }
}

#[test]
fn a_graph_of_many_jobs_is_the_same_on_any_number_of_threads() {
    // The first is cut into jobs by the number of its blocks, and the second by their addresses.
    for (len, spacing) in [(100_000, 1), (1000, 300)] {
        let Heap {
            memory,
            blocks,
            roots,
        } = Heap::chain(len, spacing);

        let alone = Graph::build(&memory, &blocks, &roots, None, &OneThread).unwrap();
        let together = Graph::build(&memory, &blocks, &roots, None, &ThreadPerJob).unwrap();

        assert!(alone == together);
        for block in 0..len as u32 {
            let next = (block + 1) % len as u32;
            let partner = Heap::chain_partner(block as usize, len) as u32;
            let mut expected = vec![edge(next, 0), edge(partner, MIDDLE as u32)];
            expected.retain(|edge| edge.target != block);
            assert_eq!(Vec::from_iter(together.edges(block)), expected);
        }
        let from_roots = Vec::from_iter(together.edges(len as u32));
        let expected = Vec::from_iter((0..9).map(|block| edge(block, block % 2)));
        assert_eq!(from_roots, expected);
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
    let mut memory = Memory::with([(global + 16, arrays[0].address)]);
    for array in arrays {
        let start = array.address & !7;
        for word in words {
            memory
                .cells
                .insert(start + 8 * word, leaf.address + word % 2);
        }
        // A pointer to the block itself is no edge, and must not shift the others.
        memory.cells.insert(start + 16, array.address);
    }
    let blocks = read(&memory, [leaf, arrays[0], arrays[1]]);
    let roots = Roots {
        ranges: set_of(global..global + 64),
        values: vec![(0x7000, arrays[1].address + 3)],
        // Nor must a part that is skipped.
        dead: set_of(arrays[0].address + 24..arrays[0].address + 800),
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

#[test]
fn an_offset_is_in_bytes_where_a_word_has_four() {
    let memory = Memory {
        word_len: 4,
        ..Memory::with([(0x1008, 0x2000 << 32)])
    };
    let blocks = read(&memory, [Block::new(0x1000, 16), Block::new(0x2000, 16)]);
    let graph = Graph::build(&memory, &blocks, &Roots::default(), None, &OneThread).unwrap();
    assert_eq!(
        Vec::from_iter(graph.block_edges(&blocks, 0)),
        [(12, edge(1, 0))]
    );
}

#[test]
fn the_offsets_count_against_the_room() {
    let memory = Memory::with((0..100).map(|word| (0x1000 + 8 * word, 0x2000)));
    let blocks = read(&memory, [Block::new(0x1000, 800), Block::new(0x2000, 16)]);
    let roots = Roots::default();
    // Each pointer takes four bytes for its target, and one for its offset.
    assert!(Graph::build(&memory, &blocks, &roots, Some(500), &OneThread).is_ok());
    let too_little = Graph::build(&memory, &blocks, &roots, Some(499), &OneThread);
    assert_eq!(too_little.err(), Some(Error::OutOfRoom));
}
