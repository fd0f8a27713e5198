//! Groups the unreachable blocks under the ones that hold them.
//!
//! Each lost structure has one leader, from which its other blocks can be reached: see `leaders`.
//! A loss is all the structures whose leaders come from one site.

mod cycle;
mod leaders;

use crate::blocks::Blocks;
use crate::context::{Context, reported_site};
use crate::graph::Graph;
use crate::interior;
use crate::mark::Reach;
use crate::target::Target;
use leaders::Leaders;
use recording::{Amount, Loss, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Losses {
    /// The blocks that valgrind calls definitely lost.
    pub definitely_lost: Amount,
    pub by_site: Vec<Loss>,
}

/// The structures whose leaders come from one site.
#[derive(Default)]
struct Sums {
    leaders: Amount,
    /// The other blocks, by their own sites.
    held: BTreeMap<SiteId, Amount>,
    /// The ticks in which all those blocks were born.
    births: FxHashSet<Option<u32>>,
}

pub fn group(
    memory: &impl Target,
    blocks: &Blocks,
    graph: &Graph,
    reach: &[Reach],
    context: &mut impl Context,
) -> Losses {
    let lost = oldest_first(blocks, reach, context);
    if lost.is_empty() {
        return Losses::default();
    }
    let leaders = Leaders::find(graph, reach, &lost);

    let mut sites: BTreeMap<SiteId, Sums> = BTreeMap::new();
    for &index in &lost {
        let block = blocks.get(index);
        let leader = leaders.leader_of(index);
        let site = reported_site(blocks.get(leader), context);
        let sums = sites.entry(site).or_default();
        if leader == index {
            sums.leaders += block.amount();
        } else {
            *sums.held.entry(reported_site(block, context)).or_default() += block.amount();
        }
        sums.births.insert(block.born);
    }

    let mut definitely_lost = Amount::default();
    // The youngest leader of each site shows whether its structures are cycles.
    let mut examples: FxHashMap<SiteId, u32> = FxHashMap::default();
    for &index in leaders.definitely_lost() {
        let block = blocks.get(index);
        definitely_lost += block.amount();
        if leaders.leader_of(index) == index {
            examples.insert(reported_site(block, context), index);
        }
    }

    let mut by_site = Vec::new();
    for (site, sums) in sites {
        let cycle = cycle::shortest(graph, reach, examples[&site]).into_iter();
        let cycle = cycle.map(|block| interior::object(memory, blocks.get(block), context));
        by_site.push(Loss {
            site,
            direct: sums.leaders,
            held: sums.held.into_iter().collect(),
            generations: sums.births.len() as u32,
            cycle: cycle.collect(),
        });
    }
    Losses {
        definitely_lost,
        by_site,
    }
}

/// The unreachable blocks. In this order the oldest block of a cycle becomes its leader, so that
/// the result does not depend on where the allocator put things.
fn oldest_first(blocks: &Blocks, reach: &[Reach], context: &impl Context) -> Vec<u32> {
    let is_lost = |index: &u32| reach[*index as usize] == Reach::None;
    let mut lost: Vec<u32> = blocks.indices().filter(is_lost).collect();
    lost.sort_by_cached_key(|index| {
        let block = blocks.get(*index);
        let exact_order = context.order(block.address).unwrap_or(u32::MAX);
        (exact_order, block.born, block.group())
    });
    lost
}
