//! Finds a cycle of lost blocks to show, as a loop of reference counts makes.

use crate::graph::Graph;
use crate::mark::Reach;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How many blocks are searched, which keeps a cycle short enough to show.
const MOST_BLOCKS: usize = 256;

/// The blocks of the shortest cycle from `start` back to it. There are none unless one is nearby.
pub fn shortest(graph: &Graph, reach: &[Reach], start: u32) -> Vec<u32> {
    let mut came_from = FxHashMap::default();
    let mut queue = VecDeque::from([start]);
    while let Some(block) = queue.pop_front() {
        for target in graph.targets(block) {
            if target == start {
                return path_to(block, &came_from);
            }
            let is_lost = reach[target as usize] == Reach::None;
            if is_lost && came_from.len() < MOST_BLOCKS && !came_from.contains_key(&target) {
                came_from.insert(target, block);
                queue.push_back(target);
            }
        }
    }
    Vec::new()
}

/// The blocks from the start of the search to `last`.
fn path_to(last: u32, came_from: &FxHashMap<u32, u32>) -> Vec<u32> {
    let backwards = std::iter::successors(Some(last), |block| came_from.get(block).copied());
    let mut path: Vec<u32> = backwards.collect();
    path.reverse();
    path
}
