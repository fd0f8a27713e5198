//! Finds the blocks that the roots reach.

use crate::blocks::Blocks;
use crate::graph::{Edge, Graph, PREFETCH};
use crate::host::Host;
use crate::interior;
use crate::target::Target;
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    None,
    /// Only through a pointer into the middle of some block.
    Possible,
    Definite,
}

struct Marker<'a> {
    graph: &'a Graph,
    reach: Vec<Reach>,
    /// Judging an interior pointer takes a read, so it waits until no plain pointer is left to
    /// make that needless.
    undecided: Vec<Edge>,
}

impl Marker<'_> {
    /// Marks what `block` points to, and passes on the blocks that were not reached before.
    #[inline]
    fn visit(&mut self, block: u32, mut found: impl FnMut(u32)) {
        for edge in self.graph.edges(block) {
            match (self.reach[edge.target as usize], edge.target_offset) {
                (Reach::Definite, _) => {}
                (_, 0) => {
                    self.reach[edge.target as usize] = Reach::Definite;
                    found(edge.target);
                }
                _ => self.undecided.push(edge),
            }
        }
    }

    /// Most pointers lead to a block that was allocated a little earlier or later. One sweep down
    /// the addresses and one up follow those in the processor's cache. Returns what is left to visit.
    fn sweep(&mut self) -> VecDeque<u32> {
        let (roots, mut waiting) = (self.graph.roots(), vec![false; self.reach.len()]);
        self.visit(roots, |target| waiting[target as usize] = true);
        for block in (0..roots).rev().chain(0..roots) {
            if std::mem::take(&mut waiting[block as usize]) {
                self.visit(block, |target| waiting[target as usize] = true);
            }
        }
        (0..roots)
            .filter(|block| waiting[*block as usize])
            .collect()
    }

    /// Goes breadth first, so that the cache misses of the next blocks can overlap.
    fn drain(&mut self, pending: &mut VecDeque<u32>) {
        while !pending.is_empty() {
            let batch = pending.len().min(PREFETCH);
            self.graph
                .prefetch(pending.iter().copied().take(batch), |target| {
                    self.reach[target as usize] as u32
                });
            for index in 0..batch {
                self.visit(pending[index], |target| pending.push_back(target));
            }
            pending.drain(..batch);
        }
    }
}

pub fn mark(memory: &impl Target, blocks: &Blocks, graph: &Graph, host: &impl Host) -> Vec<Reach> {
    let mut marker = Marker {
        graph,
        reach: host.large_table(blocks.len()),
        undecided: Vec::new(),
    };
    marker.reach.resize(blocks.len(), Reach::None);
    let (mut pending, mut doubtful) = (marker.sweep(), Vec::new());
    while !(pending.is_empty() && marker.undecided.is_empty()) {
        marker.drain(&mut pending);
        let Marker {
            reach, undecided, ..
        } = &mut marker;
        undecided.sort_unstable_by_key(|edge| (edge.target, edge.target_offset));
        undecided.dedup_by_key(|edge| (edge.target, edge.target_offset));
        for Edge {
            target,
            target_offset,
        } in undecided.drain(..)
        {
            if reach[target as usize] == Reach::Definite {
                continue;
            }
            if interior::is_as_good_as_start(memory, blocks.get(target), target_offset) {
                reach[target as usize] = Reach::Definite;
                pending.push_back(target);
            } else {
                doubtful.push(target);
            }
        }
    }
    let mut reach = marker.reach;
    while let Some(block) = doubtful.pop() {
        if reach[block as usize] == Reach::None {
            reach[block as usize] = Reach::Possible;
            doubtful.extend(graph.edges(block).map(|edge| edge.target));
        }
    }
    reach
}
