//! Gives each reachable block one path from a root, breadth first.
//!
//! Many roots may lead to a block, and the first to reach it is called its holder. So the search
//! runs once for each [`rank`] of root, from those that say most to those that may be chance.
//!
//! A block that follows another of its site in a one-way list or tree is held by that one, and any
//! other pointer to it is likely a cursor or a leftover. Such pointers wait for a last round. By
//! then only rings are left for them, in which every block is a follower.

use super::tree::{Parent, Tree, Visit};
use crate::blocks::Blocks;
use crate::context::Context;
use crate::graph::{Edge, Graph, PREFETCH};
use crate::roots::Roots;
use recording::Holder;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// A link back to the block before is looked for among this many of a block's pointers.
const BACK_LINK_SEARCH: usize = 16;
/// There are two for each of four kinds of root.
const RANKS: u8 = 8;

#[derive(Default)]
pub struct Paths {
    pub tree: Tree,
    /// For each node that hangs from an older block, one address in that block.
    pub in_older_blocks: FxHashMap<u32, u64>,
}

struct Search<'a> {
    blocks: &'a Blocks,
    graph: &'a Graph,
    /// For each block, whether it follows another of its site.
    is_follower: Vec<bool>,
    /// For each block, whether it has its path.
    is_claimed: Vec<bool>,
    /// The claimed blocks whose pointers are still to be followed.
    queue: VecDeque<Visit>,
    /// The pointers to followers from other sites, each as its holder and its target.
    deferred: Vec<(Visit, u32)>,
    is_last_round: bool,
    paths: Paths,
}

pub fn shortest_paths(
    blocks: &Blocks,
    graph: &Graph,
    roots: &Roots,
    context: &impl Context,
) -> Paths {
    let mut search = Search {
        blocks,
        graph,
        is_follower: followers(blocks, graph),
        is_claimed: vec![false; blocks.len()],
        queue: VecDeque::new(),
        deferred: Vec::new(),
        is_last_round: false,
        paths: Paths::default(),
    };
    for round in 0..RANKS {
        for (origin, edge) in graph.root_edges() {
            let root = root_at(origin, roots, context);
            if rank(&root, edge) == round && !search.is_follower[edge.target as usize] {
                search.claim_for_root(root, origin, edge.target);
            }
        }
        search.drain_queue();
    }

    search.is_last_round = true;
    for (origin, edge) in graph.root_edges() {
        search.claim_for_root(root_at(origin, roots, context), origin, edge.target);
    }
    for (from, target) in std::mem::take(&mut search.deferred) {
        search.claim_for_block(from, target);
    }
    search.drain_queue();
    search.paths
}

impl Search<'_> {
    /// Gives `target` a path from `root`, whose pointer is at `origin`, unless it has one.
    fn claim_for_root(&mut self, root: Parent, origin: u64, target: u32) {
        if self.is_claimed[target as usize] {
            return;
        }
        self.is_claimed[target as usize] = true;
        let is_older = root == Parent::Other(Holder::OlderBlock);
        let group = self.blocks.get(target).group();
        let paths = &mut self.paths;
        let visit = paths.tree.start(root, group, target);
        if is_older {
            paths.in_older_blocks.entry(visit.node).or_insert(origin);
        }
        self.queue.push_back(visit);
    }

    /// Gives `target` a path through `from`, unless it has one.
    #[inline]
    fn claim_for_block(&mut self, from: Visit, target: u32) {
        if self.is_claimed[target as usize] {
            return;
        }
        self.is_claimed[target as usize] = true;
        let group = self.blocks.get(target).group();
        let visit = self.paths.tree.follow(from, group, target);
        self.queue.push_back(visit);
    }

    fn drain_queue(&mut self) {
        while !self.queue.is_empty() {
            let batch = self.queue.len().min(PREFETCH);
            self.prefetch(batch);
            for index in 0..batch {
                self.visit(self.queue[index]);
            }
            self.queue.drain(..batch);
        }
    }

    /// Loads what [`Search::visit`] will read for the first `count` blocks in the queue.
    fn prefetch(&self, count: usize) {
        let next = self.queue.iter().take(count).map(|visit| visit.block);
        self.graph.prefetch(next, |target| {
            let born = self.blocks.get(target).born.unwrap_or(0);
            born + u32::from(self.is_follower[target as usize])
        });
    }

    #[inline]
    fn visit(&mut self, visit: Visit) {
        let block = self.blocks.get(visit.block);
        self.paths.tree.credit(visit.node, block.amount());
        for target in self.graph.targets(visit.block) {
            let must_wait = !self.is_last_round
                && self.is_follower[target as usize]
                && self.blocks.get(target).group() != block.group();
            if must_wait {
                self.deferred.push((visit, target));
            } else {
                self.claim_for_block(visit, target);
            }
        }
    }
}

/// The root that has the address `origin`.
fn root_at(origin: u64, roots: &Roots, context: &impl Context) -> Parent {
    if context.in_module(origin) {
        return Parent::Global(origin);
    }
    let owner = roots.owners.get(&origin).cloned();
    Parent::Other(owner.unwrap_or(Holder::Runtime))
}

/// The round in which a root's pointer is followed. A name says most, and unknown memory is full of
/// stale pointers. Within each kind, what leads into the middle of a block comes last: it may be
/// any number.
fn rank(root: &Parent, edge: Edge) -> u8 {
    let kind = match root {
        Parent::Global(_) => 0,
        Parent::Other(Holder::ThreadLocal(_) | Holder::Stack(_)) => 1,
        Parent::Other(Holder::Mapping(..)) => 2,
        _ => 3,
    };
    let is_interior = edge.target_offset != 0;
    2 * kind + u8::from(is_interior)
}

/// For each block, whether another of its site points to it, and it does not point back.
fn followers(blocks: &Blocks, graph: &Graph) -> Vec<bool> {
    let mut is_follower = vec![false; blocks.len()];
    for (block, index) in blocks.iter().zip(0..) {
        for target in graph.targets(index) {
            if blocks.get(target).group() == block.group() {
                let mut onward = graph.targets(target).take(BACK_LINK_SEARCH);
                let links_back = onward.any(|next| next == index);
                is_follower[target as usize] |= !links_back;
            }
        }
    }
    is_follower
}
