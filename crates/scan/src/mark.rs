//! Finds the blocks that the roots reach.
//!
//! A block is definitely reached if a chain of pointers to the starts of blocks leads to it, or of
//! pointers that `interior` finds as good. It is possibly reached if every chain has some other
//! pointer into the middle of a block. The definite ones are all marked first.

use crate::blocks::Blocks;
use crate::graph::{Edge, Graph, PREFETCH};
use crate::host::Host;
use crate::interior;
use crate::target::Target;
use std::collections::VecDeque;

/// How the roots reach a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    None,
    /// Only through a pointer into the middle of some block, or one in an unusual form.
    Possible,
    Definite,
}

struct Marker<'a> {
    graph: &'a Graph,
    reach: Vec<Reach>,
    /// Judging an interior pointer takes a read, so it waits until no plain pointer is left to
    /// make that needless.
    undecided: Vec<Edge>,
    /// The targets of the interior pointers that are not as good as one to the start.
    doubtful: Vec<u32>,
}

/// How each block is reached, by its index.
pub fn mark(memory: &impl Target, blocks: &Blocks, graph: &Graph, host: &impl Host) -> Vec<Reach> {
    let mut reach = host.large_table(blocks.len());
    reach.resize(blocks.len(), Reach::None);
    let mut marker = Marker {
        graph,
        reach,
        undecided: Vec::new(),
        doubtful: Vec::new(),
    };
    // The blocks that are marked as definite, and whose own pointers are still to be followed.
    let mut pending = marker.sweep();
    while !pending.is_empty() || !marker.undecided.is_empty() {
        marker.drain(&mut pending);
        marker.judge_undecided(memory, blocks, &mut pending);
    }
    marker.mark_possible();
    marker.reach
}

impl Marker<'_> {
    /// Marks what `block` points to, and passes on the blocks that were not reached before.
    #[inline]
    fn visit(&mut self, block: u32, mut found: impl FnMut(u32)) {
        for edge in self.graph.edges(block) {
            let reach = &mut self.reach[edge.target as usize];
            if *reach == Reach::Definite {
                continue;
            }
            if edge.target_offset == 0 {
                *reach = Reach::Definite;
                found(edge.target);
            } else {
                self.undecided.push(edge);
            }
        }
    }

    /// Starts from the roots, and returns what is left to visit.
    ///
    /// Most pointers lead to a block that was allocated a little earlier or later. One sweep down
    /// the addresses and one up follow those in the processor's cache.
    fn sweep(&mut self) -> VecDeque<u32> {
        let all = 0..self.reach.len() as u32;
        let mut is_pending = vec![false; self.reach.len()];
        let roots = self.graph.roots();
        self.visit(roots, |target| is_pending[target as usize] = true);
        let down_and_up = all.clone().rev().chain(all.clone());
        for block in down_and_up {
            if is_pending[block as usize] {
                is_pending[block as usize] = false;
                self.visit(block, |target| is_pending[target as usize] = true);
            }
        }
        all.filter(|block| is_pending[*block as usize]).collect()
    }

    /// Goes breadth first, so that the cache misses of the next blocks can overlap.
    fn drain(&mut self, pending: &mut VecDeque<u32>) {
        while !pending.is_empty() {
            let batch = pending.len().min(PREFETCH);
            let next = pending.iter().copied().take(batch);
            let load_mark = |target: u32| self.reach[target as usize] as u32;
            self.graph.prefetch(next, load_mark);
            for index in 0..batch {
                self.visit(pending[index], |target| pending.push_back(target));
            }
            pending.drain(..batch);
        }
    }

    /// Marks the target of each undecided pointer, or else notes it as doubtful.
    fn judge_undecided(
        &mut self,
        memory: &impl Target,
        blocks: &Blocks,
        pending: &mut VecDeque<u32>,
    ) {
        // Equal pointers need only one read.
        let undecided = &mut self.undecided;
        undecided.sort_unstable_by_key(|edge| (edge.target, edge.target_offset));
        undecided.dedup();
        for edge in undecided.drain(..) {
            let reach = &mut self.reach[edge.target as usize];
            if *reach == Reach::Definite {
                continue;
            }
            let block = blocks.get(edge.target);
            if interior::is_as_good_as_start(memory, block, edge.target_offset.into()) {
                *reach = Reach::Definite;
                pending.push_back(edge.target);
            } else {
                self.doubtful.push(edge.target);
            }
        }
    }

    /// Marks the doubtful blocks that nothing else has reached, and all that they lead to.
    fn mark_possible(&mut self) {
        while let Some(block) = self.doubtful.pop() {
            if self.reach[block as usize] == Reach::None {
                self.reach[block as usize] = Reach::Possible;
                self.doubtful.extend(self.graph.targets(block));
            }
        }
    }
}
