//! A whole scan: from blocks and roots to classes, losses and holders.

use crate::blocks::Blocks;
use crate::context::Context;
use crate::error::Error;
use crate::graph::Graph;
use crate::host::Host;
use crate::mark::{self, Reach};
use crate::roots::Roots;
use crate::target::Target;
use crate::{holders, large_roots, losses, mappings, totals, weak};
use recording::{Amount, Reached, Scan};

/// The memory that a scan takes for each block, besides the pointers between them.
pub const BYTES_PER_BLOCK: u64 = 44;

/// What a scan finds besides the classes and the losses, and what it may cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether to find what holds the reachable blocks.
    pub with_holders: bool,
    /// Whether to count the blocks that are not lost, by site.
    pub with_reached: bool,
    /// How many bytes the pointers between blocks may take, if there is a limit.
    pub room: Option<u64>,
}

/// What a scan found.
pub struct Classified {
    /// The classes, losses and holders. Its time is the caller's to fill in.
    pub scan: Scan,
    /// The blocks that are not lost, by site, if they were asked for.
    pub reached: Option<Vec<Reached>>,
    /// For each of the roots' mappings, whether it is reached.
    pub mappings: Vec<bool>,
    /// The blocks that would be lost but for pointers in unusual forms.
    pub weakly_held: Amount,
}

/// Puts each block in one of the four classes, and groups the lost ones under those that hold them.
pub fn classify(
    target: &impl Target,
    blocks: &Blocks,
    roots: &Roots,
    options: Options,
    host: &impl Host,
    context: &mut impl Context,
) -> Result<Classified, Error> {
    let (graph, mut reach) = build_and_mark(target, blocks, roots, options, host)?;
    let weakly_held =
        weak::mark_weakly_held(target, blocks, &graph, roots, &mut reach, host, context);
    let mappings = mappings::reached(target, blocks, &reach, roots);
    let losses = losses::group(target, blocks, &graph, &reach, context);
    let reached = if options.with_reached {
        Some(totals::reached(blocks, roots, &reach, context))
    } else {
        None
    };
    let classes = totals::classes(blocks, roots, &reach, losses.definitely_lost);
    // The search for holders needs the memory that the marks take.
    drop(reach);
    let holdings = if options.with_holders {
        holders::find(target, blocks, &graph, roots, context)
    } else {
        Vec::new()
    };
    Ok(Classified {
        scan: Scan {
            classes,
            losses: losses.by_site,
            holdings,
            ..Scan::default()
        },
        reached,
        mappings,
        weakly_held,
    })
}

/// The graph, and how each block is reached. Large roots are not read if no block needs them.
fn build_and_mark(
    target: &impl Target,
    blocks: &Blocks,
    roots: &Roots,
    options: Options,
    host: &impl Host,
) -> Result<(Graph, Vec<Reach>), Error> {
    // Any root may be a holder, so a search for those needs them all.
    if !options.with_holders
        && let Some(few) = large_roots::without_large(roots, target, blocks)
    {
        let graph = Graph::build(target, blocks, &few, options.room, host)?;
        let reach = mark_own(target, blocks, &few, &graph, host);
        if reach.iter().all(|reach| *reach == Reach::Definite) {
            return Ok((graph, reach));
        }
    }
    let graph = Graph::build(target, blocks, roots, options.room, host)?;
    let reach = mark_own(target, blocks, roots, &graph, host);
    Ok((graph, reach))
}

/// How each block is reached. One that a forked child has from its parent is never its loss.
fn mark_own(
    target: &impl Target,
    blocks: &Blocks,
    roots: &Roots,
    graph: &Graph,
    host: &impl Host,
) -> Vec<Reach> {
    let mut reach = mark::mark(target, blocks, graph, host);
    if roots.inherited.is_some() {
        for (block, reach) in blocks.iter().zip(&mut reach) {
            if roots.is_inherited(block) {
                *reach = Reach::Definite;
            }
        }
    }
    reach
}
