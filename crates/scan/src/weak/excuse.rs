//! Decides which sites the weak evidence excuses.
//!
//! Every site with a hit starts out excused. Each round finds what the hits on those sites hold,
//! and drops the sites with too many blocks left over. That may take another site's holders away,
//! so the rounds go on until none is dropped.

use super::NEARLY_ALL;
use super::found::Hit;
use super::marked::{Counts, Marked};
use crate::block::Group;
use crate::graph::Graph;
use rustc_hash::{FxHashMap, FxHashSet};

/// Sites can depend on each other. After this many rounds of dropping some, none is excused.
const MOST_ROUNDS: usize = 16;

/// The unreachable blocks that count as held. The `sure` ones do whatever their site.
pub fn held_blocks(
    heap: Marked,
    graph: &Graph,
    sure: &[u32],
    hits: &[Hit],
    unreachable_counts: &Counts,
) -> FxHashSet<u32> {
    let mut excused: FxHashSet<Group> = hits.iter().map(|hit| heap.group(hit.target)).collect();
    for _ in 0..MOST_ROUNDS {
        let held = follow(heap, graph, sure, hits, &excused);
        let parts = parts_of_other_losses(heap, hits, &held);
        let explained = heap.count_by_group(held.iter().chain(&parts).copied());

        let count_before = excused.len();
        excused.retain(|group| {
            let explained = explained.get(group).copied().unwrap_or(0);
            explained as f64 >= NEARLY_ALL * unreachable_counts[group] as f64
        });
        if excused.len() == count_before {
            return held;
        }
    }
    follow(heap, graph, sure, hits, &FxHashSet::default())
}

/// The unreachable blocks that can be reached from the `sure` ones, and through the `hits` on
/// `excused` sites.
fn follow(
    heap: Marked,
    graph: &Graph,
    sure: &[u32],
    hits: &[Hit],
    excused: &FxHashSet<Group>,
) -> FxHashSet<u32> {
    let mut pending = sure.to_vec();
    // A hit in an unreachable block counts only once that block is held.
    let mut waiting_for: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for hit in hits {
        if !excused.contains(&heap.group(hit.target)) {
            continue;
        }
        match hit.holder {
            Some(holder) if heap.is_unreachable(holder) => {
                waiting_for.entry(holder).or_default().push(hit.target);
            }
            _ => pending.push(hit.target),
        }
    }
    let mut held = FxHashSet::default();
    while let Some(block) = pending.pop() {
        if held.insert(block) {
            let targets = graph.targets(block);
            pending.extend(targets.filter(|target| heap.is_unreachable(*target)));
            pending.extend(waiting_for.remove(&block).unwrap_or_default());
        }
    }
    held
}

/// The lost blocks that a lost block of another site has a hit on. Each is a part of that loss, and
/// no sign of a second.
fn parts_of_other_losses(heap: Marked, hits: &[Hit], held: &FxHashSet<u32>) -> FxHashSet<u32> {
    let is_lost = |block: u32| heap.is_unreachable(block) && !held.contains(&block);
    let mut parts = FxHashSet::default();
    for hit in hits {
        if let Some(holder) = hit.holder
            && is_lost(hit.target)
            && is_lost(holder)
            && heap.group(holder) != heap.group(hit.target)
        {
            parts.insert(hit.target);
        }
    }
    parts
}
