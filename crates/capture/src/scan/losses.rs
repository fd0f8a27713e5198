//! Groups the unreachable blocks under the ones that hold them.

use super::Blocks;
use super::graph::Graph;
use super::mark::Reach;
use recording::{Amount, Loss, SiteId};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

const UNCLAIMED: u32 = u32::MAX;

/// The losses, by site. In a cycle the oldest block counts as the holder, so that the result does
/// not depend on where the allocator put things.
pub fn group(
    blocks: &Blocks,
    graph: &Graph,
    reach: &[Reach],
    order: impl Fn(u64) -> Option<u32>,
) -> Vec<Loss> {
    let is_lost = |block: u32| reach[block as usize] == Reach::None;
    let mut lost: Vec<u32> = (0..blocks.len() as u32).filter(|block| is_lost(*block)).collect();
    if lost.is_empty() {
        return Vec::new();
    }
    lost.sort_by_cached_key(|index| {
        let block = blocks.get(*index);
        (order(block.address).unwrap_or(u32::MAX), block.born, block.site)
    });

    // Each unclaimed block claims all that it reaches. If that takes in an earlier leader, the
    // leader and its followers pass to the new one.
    let mut leaders = vec![UNCLAIMED; blocks.len()];
    let mut pending = Vec::new();
    for &leader in &lost {
        if leaders[leader as usize] != UNCLAIMED {
            continue;
        }
        leaders[leader as usize] = leader;
        pending.push(leader);
        while let Some(block) = pending.pop() {
            for target in graph.edges(block).map(|edge| edge.target).filter(|target| is_lost(*target)) {
                let claim = &mut leaders[target as usize];
                if *claim == UNCLAIMED {
                    pending.push(target);
                }
                if *claim == UNCLAIMED || *claim == target {
                    *claim = leader;
                }
            }
        }
    }

    let mut sites: BTreeMap<SiteId, (Amount, BTreeMap<SiteId, Amount>, FxHashSet<u32>)> = BTreeMap::new();
    for &index in &lost {
        let (block, leader) = (blocks.get(index), final_leader(&mut leaders, index));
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
    };
    sites.into_iter().map(loss).collect()
}

/// Follows the claims to their end, and shortens them on the way.
fn final_leader(leaders: &mut [u32], mut block: u32) -> u32 {
    while leaders[block as usize] != block {
        leaders[block as usize] = leaders[leaders[block as usize] as usize];
        block = leaders[block as usize];
    }
    block
}
