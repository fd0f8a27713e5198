//! Groups the unreachable blocks under the ones that hold them.

use super::Blocks;
use super::graph::Graph;
use super::mark::Reach;
use recording::{Amount, Loss, SiteId};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

const UNCLAIMED: u32 = u32::MAX;

/// Claims for `leader` the unclaimed lost blocks that it reaches, and passes on each claimed one
/// that those point to.
fn claim(graph: &Graph, reach: &[Reach], leaders: &mut [u32], leader: u32, mut met: impl FnMut(u32)) {
    let mut pending = vec![leader];
    leaders[leader as usize] = leader;
    while let Some(block) = pending.pop() {
        for target in
            graph.edges(block).map(|edge| edge.target).filter(|target| reach[*target as usize] == Reach::None)
        {
            match leaders[target as usize] {
                UNCLAIMED => {
                    leaders[target as usize] = leader;
                    pending.push(target);
                }
                other if other != leader => met(target),
                _ => {}
            }
        }
    }
}

/// The blocks that valgrind calls definitely lost, and the losses by site. In a cycle the oldest
/// block counts as the holder, so that the result does not depend on where the allocator put things.
pub fn group(
    blocks: &Blocks,
    graph: &Graph,
    reach: &[Reach],
    order: impl Fn(u64) -> Option<u32>,
) -> (Amount, Vec<Loss>) {
    let mut lost: Vec<u32> =
        (0..blocks.len() as u32).filter(|block| reach[*block as usize] == Reach::None).collect();
    if lost.is_empty() {
        return Default::default();
    }
    lost.sort_by_cached_key(|index| {
        let block = blocks.get(*index);
        (order(block.address).unwrap_or(u32::MAX), block.born, block.site)
    });

    // As in valgrind: each unclaimed block leads, until a later leader's blocks point to it.
    let (mut leaders, mut candidates, mut deposed) =
        (vec![UNCLAIMED; blocks.len()], Vec::new(), vec![false; blocks.len()]);
    for &block in &lost {
        if leaders[block as usize] == UNCLAIMED {
            claim(graph, reach, &mut leaders, block, |met| deposed[met as usize] = true);
            candidates.push(block);
        }
    }
    candidates.retain(|leader| !deposed[*leader as usize]);
    let definite = candidates.iter().map(|leader| Amount::block(blocks.get(*leader).size)).sum();

    // That leaves two leaders where a block points into the side of an older cycle, but it is one
    // structure. No leader reaches a later one, so claiming again from the last finds the true ones.
    leaders.fill(UNCLAIMED);
    for &leader in candidates.iter().rev() {
        if leaders[leader as usize] == UNCLAIMED {
            claim(graph, reach, &mut leaders, leader, |_| {});
        }
    }

    let mut sites: BTreeMap<SiteId, (Amount, BTreeMap<SiteId, Amount>, FxHashSet<u32>)> = BTreeMap::new();
    for &index in &lost {
        let (block, leader) = (blocks.get(index), leaders[index as usize]);
        let (direct, held, births) = sites.entry(blocks.get(leader).site).or_default();
        *if leader == index { direct } else { held.entry(block.site).or_default() } +=
            Amount::block(block.size);
        births.insert(block.born);
    }
    let loss = |(site, (direct, held, births)): (_, (_, BTreeMap<_, _>, FxHashSet<_>))| Loss {
        site,
        direct,
        held: held.into_iter().collect(),
        generations: births.len() as u32,
        cycle: Vec::new(),
    };
    (definite, sites.into_iter().map(loss).collect())
}
