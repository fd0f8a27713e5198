//! Finds the blocks that the roots reach.

use super::graph::{Edge, Graph};
use super::{Blocks, Memory, interior};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    None,
    /// Only through a pointer into the middle of some block.
    Possible,
    Definite,
}

pub fn mark(memory: &impl Memory, blocks: &Blocks, graph: &Graph) -> Vec<Reach> {
    let mut reach = vec![Reach::None; blocks.len()];
    let mut pending = vec![graph.roots()];
    // Judging an interior pointer takes a read, so it waits until no plain pointer is left to
    // make that needless.
    let (mut undecided, mut doubtful): (Vec<Edge>, Vec<u32>) = Default::default();
    while !pending.is_empty() {
        while let Some(block) = pending.pop() {
            for edge in graph.edges(block) {
                match (reach[edge.target as usize], edge.offset) {
                    (Reach::Definite, _) => {}
                    (_, 0) => {
                        reach[edge.target as usize] = Reach::Definite;
                        pending.push(edge.target);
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
                pending.push(target);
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
