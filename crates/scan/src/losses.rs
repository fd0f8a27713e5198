//! Groups the unreachable blocks under the ones that hold them.

use crate::blocks::Blocks;
use crate::context::{Context, reported_site};
use crate::graph::Graph;
use crate::interior;
use crate::mark::Reach;
use crate::target::Target;
use recording::{Amount, Loss, Reached, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};

const UNCLAIMED: u32 = u32::MAX;
/// How many blocks are searched for a loop, which keeps a loop short enough to show.
const LOOP_SEARCH: usize = 256;

/// A site's leaders, what they hold by site, and the ticks in which all those were born.
type Sums = (Amount, BTreeMap<SiteId, Amount>, FxHashSet<Option<u32>>);

/// Claims for `leader` the unclaimed lost blocks that it reaches, and passes on each claimed one
/// that those point to.
fn claim(
    graph: &Graph,
    reach: &[Reach],
    leaders: &mut [u32],
    leader: u32,
    mut met: impl FnMut(u32),
) {
    let mut pending = vec![leader];
    leaders[leader as usize] = leader;
    while let Some(block) = pending.pop() {
        for target in graph
            .edges(block)
            .map(|edge| edge.target)
            .filter(|target| reach[*target as usize] == Reach::None)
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
    memory: &impl Target,
    blocks: &Blocks,
    graph: &Graph,
    reach: &[Reach],
    context: &mut impl Context,
) -> (Amount, Vec<Loss>) {
    let mut lost: Vec<u32> = (0..blocks.len() as u32)
        .filter(|block| reach[*block as usize] == Reach::None)
        .collect();
    if lost.is_empty() {
        return Default::default();
    }
    lost.sort_by_cached_key(|index| {
        let block = blocks.get(*index);
        (
            context.order(block.address).unwrap_or(u32::MAX),
            block.born,
            block.group(),
        )
    });

    // As in valgrind: each unclaimed block leads, until a later leader's blocks point to it.
    let (mut leaders, mut candidates, mut deposed) = (
        vec![UNCLAIMED; blocks.len()],
        Vec::new(),
        vec![false; blocks.len()],
    );
    for &block in &lost {
        if leaders[block as usize] == UNCLAIMED {
            claim(graph, reach, &mut leaders, block, |met| {
                deposed[met as usize] = true
            });
            candidates.push(block);
        }
    }
    candidates.retain(|leader| !deposed[*leader as usize]);
    let definite = candidates
        .iter()
        .map(|leader| blocks.get(*leader).amount())
        .sum();

    // That leaves two leaders where a block points into the side of an older cycle, but it is one
    // structure. No leader reaches a later one, so claiming again from the last finds the true ones.
    leaders.fill(UNCLAIMED);
    for &leader in candidates.iter().rev() {
        if leaders[leader as usize] == UNCLAIMED {
            claim(graph, reach, &mut leaders, leader, |_| {});
        }
    }

    let mut sites: BTreeMap<SiteId, Sums> = BTreeMap::new();
    for &index in &lost {
        let (block, leader) = (blocks.get(index), leaders[index as usize]);
        let (direct, held, births) = sites
            .entry(reported_site(blocks.get(leader), context))
            .or_default();
        *if leader == index {
            direct
        } else {
            held.entry(reported_site(block, context)).or_default()
        } += block.amount();
        births.insert(block.born);
    }
    let examples: FxHashMap<SiteId, u32> = candidates
        .iter()
        .filter(|leader| leaders[**leader as usize] == **leader)
        .map(|leader| (reported_site(blocks.get(*leader), context), *leader))
        .collect();
    let loss = |(site, (direct, held, births)): (SiteId, Sums)| Loss {
        site,
        direct,
        held: held.into_iter().collect(),
        generations: births.len() as u32,
        cycle: shortest_loop(graph, reach, examples[&site])
            .into_iter()
            .map(|block| interior::object(memory, blocks.get(block), context))
            .collect(),
    };
    (definite, sites.into_iter().map(loss).collect())
}

/// The blocks that are not lost, by site.
pub fn reached(blocks: &Blocks, reach: &[Reach], context: &mut impl Context) -> Vec<Reached> {
    let mut sites: Vec<[Amount; 2]> = Vec::new();
    for (block, reach) in blocks
        .iter()
        .zip(reach)
        .filter(|(_, reach)| **reach != Reach::None)
    {
        let site = reported_site(block, context);
        if sites.len() <= site.index() {
            sites.resize(site.index() + 1, Default::default());
        }
        sites[site.index()][usize::from(*reach == Reach::Definite)] += block.amount();
    }
    let sites = (0..)
        .map(SiteId)
        .zip(sites)
        .filter(|(_, classes)| *classes != [Amount::default(); 2]);
    sites
        .map(|(site, [possibly_lost, still_reachable])| Reached {
            site,
            possibly_lost,
            still_reachable,
        })
        .collect()
}

/// The blocks of the shortest loop from `start` back to it, if there is one nearby.
fn shortest_loop(graph: &Graph, reach: &[Reach], start: u32) -> Vec<u32> {
    let (mut before, mut queue) = (FxHashMap::default(), VecDeque::from([start]));
    while let Some(block) = queue.pop_front() {
        for target in graph
            .edges(block)
            .map(|edge| edge.target)
            .filter(|target| reach[*target as usize] == Reach::None)
        {
            if target == start {
                let mut path: Vec<u32> =
                    std::iter::successors(Some(block), |block| before.get(block).copied())
                        .collect();
                path.reverse();
                return path;
            }
            if before.len() < LOOP_SEARCH && !before.contains_key(&target) {
                before.insert(target, block);
                queue.push_back(target);
            }
        }
    }
    Vec::new()
}
