//! Finds the blocks that the roots reach.

use super::graph::{Edge, Graph};
use super::{Blocks, Memory, interior};
use std::collections::VecDeque;

/// How many blocks ahead are fetched into the processor's cache.
const BATCH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    None,
    /// Only through a pointer into the middle of some block.
    Possible,
    Definite,
}

pub fn mark(memory: &impl Memory, blocks: &Blocks, graph: &Graph) -> Vec<Reach> {
    let mut reach = crate::os::large_table(blocks.len());
    reach.resize(blocks.len(), Reach::None);
    // Breadth first, so that the next blocks do not depend on this one and their cache misses overlap.
    let mut pending = VecDeque::from([graph.roots()]);
    // Judging an interior pointer takes a read, so it waits until no plain pointer is left to
    // make that needless.
    let (mut undecided, mut doubtful): (Vec<Edge>, Vec<u32>) = Default::default();
    while !pending.is_empty() {
        let mut fetched = 0;
        while let Some(block) = pending.pop_front() {
            if fetched == 0 {
                fetched = pending.len().min(BATCH) + 1;
                graph.prefetch(pending.iter().copied().take(BATCH), |target| reach[target as usize] as u32);
            }
            fetched -= 1;
            for edge in graph.edges(block) {
                match (reach[edge.target as usize], edge.offset) {
                    (Reach::Definite, _) => {}
                    (_, 0) => {
                        reach[edge.target as usize] = Reach::Definite;
                        pending.push_back(edge.target);
                    }
                    _ => undecided.push(edge),
                }
            }
        }
        undecided.sort_unstable_by_key(|edge| (edge.target, edge.offset));
        undecided.dedup_by_key(|edge| (edge.target, edge.offset));
        for Edge { target, offset } in undecided.drain(..) {
            if reach[target as usize] == Reach::Definite {
                continue;
            }
            if interior::is_as_good_as_start(memory, blocks.get(target), offset) {
                reach[target as usize] = Reach::Definite;
                pending.push_back(target);
            } else {
                doubtful.push(target);
            }
        }
    }
    while let Some(block) = doubtful.pop() {
        if reach[block as usize] == Reach::None {
            reach[block as usize] = Reach::Possible;
            doubtful.extend(graph.edges(block).map(|edge| edge.target));
        }
    }
    reach
}
