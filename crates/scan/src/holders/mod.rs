//! Finds what holds the reachable blocks.
//!
//! A breadth-first `search` gives each block its shortest path from a root. Blocks whose paths run
//! through the same sites are summed in one node of a `tree`, and a path that comes back to a site
//! folds into that site's node. So a list of a million blocks is one step. Blocks without a site go
//! by their size instead: see [`Group`](crate::block::Group).
//!
//! The largest nodes of each site, and those above them, become the recording's holdings. Where a
//! path starts in a block from before tracking began, `older` looks for the global that has it.

mod older;
mod search;
mod tree;

use crate::blocks::Blocks;
use crate::context::Context;
use crate::graph::Graph;
use crate::interior;
use crate::roots::Roots;
use crate::target::Target;
use older::GlobalsToOlder;
use recording::{Holder, Holding};
use tree::Parent;

/// The paths from the roots to each site's blocks. Each holding comes after the one that holds it.
pub fn find(
    memory: &impl Target,
    blocks: &Blocks,
    graph: &Graph,
    roots: &Roots,
    context: &mut impl Context,
) -> Vec<Holding> {
    let paths = search::shortest_paths(blocks, graph, roots, context);
    // This reads every global, so it is done only if it can name something.
    let globals = if paths.in_older_blocks.is_empty() {
        GlobalsToOlder::default()
    } else {
        GlobalsToOlder::read(memory, roots, context)
    };

    let is_kept = paths.tree.worth_keeping();
    let mut holding_of_node = vec![0; is_kept.len()];
    let mut holdings = Vec::new();
    for (index, node) in paths.tree.into_nodes().into_iter().enumerate() {
        if !is_kept[index] {
            continue;
        }
        let holder = match node.parent {
            Parent::Node(parent) => Holder::Blocks(holding_of_node[parent as usize]),
            Parent::Global(address) => {
                let frame = context.frame(address);
                frame.map_or(Holder::Runtime, Holder::Global)
            }
            Parent::Other(holder) => {
                let inside = paths.in_older_blocks.get(&(index as u32));
                let global = inside.and_then(|inside| globals.holder_of(*inside, memory));
                let frame = global.and_then(|global| context.frame(global));
                frame.map_or(holder, Holder::OlderBlockOf)
            }
        };
        holding_of_node[index] = holdings.len() as u32;
        holdings.push(Holding {
            holder,
            object: interior::object(memory, blocks.get(node.example), context),
            amount: node.amount,
            linked: node.linked,
            depth: node.depth.into(),
        });
    }
    holdings
}
