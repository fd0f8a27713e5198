//! A whole scan: from blocks and roots to classes, losses and holders.

use crate::block::Block;
use crate::blocks::Blocks;
use crate::context::Context;
use crate::error::Error;
use crate::graph::Graph;
use crate::host::Host;
use crate::mark::{self, Reach};
use crate::roots::Roots;
use crate::target::Target;
use crate::{holders, losses, mappings, weak};
use recording::{Amount, Classes, Reached, Scan};
use std::ops::Range;

/// The memory that a scan takes for each block, besides the pointers between them.
pub const BYTES_PER_BLOCK: u64 = 44;

/// A root of this size is left out of a first trial, which may cost this fraction of reading those.
const LARGE_ROOT: u64 = 1 << 20;
const TRIAL_SHARE: u64 = 8;
/// A block costs as much as this many bytes besides its own.
const BLOCK_WORK: u64 = 256;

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
    let weakly_held = weak::excuse(target, blocks, &graph, roots, &mut reach, host, context);
    let mappings = mappings::reached(target, blocks, &reach, roots);
    let (definitely_lost, losses) = losses::group(target, blocks, &graph, &reach, context);
    let mut reached = None;
    if options.with_reached {
        let mut sites = losses::reached(blocks, &reach, context);
        sites.retain(|one| Some(one.site) != roots.inherited);
        reached = Some(sites);
    }
    // This frees the marks, whose memory the search for holders needs.
    let classes = count_classes(blocks, roots, reach, definitely_lost);
    let holdings = if options.with_holders {
        holders::find(target, blocks, &graph, roots, context)
    } else {
        Vec::new()
    };
    Ok(Classified {
        scan: Scan {
            classes,
            losses,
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
    // Any root may be a holder. But more roots cannot change that every block is reached.
    if !options.with_holders
        && let Some(few) = without_large(roots, target, blocks)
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
            if is_inherited(block, roots) {
                *reach = Reach::Definite;
            }
        }
    }
    reach
}

fn is_inherited(block: Block, roots: &Roots) -> bool {
    block.site.is_some() && block.site == roots.inherited
}

fn count_classes(
    blocks: &Blocks,
    roots: &Roots,
    reach: Vec<Reach>,
    definitely_lost: Amount,
) -> Classes {
    let mut classes = Classes {
        definitely_lost,
        ..Classes::default()
    };
    let mut lost = Amount::default();
    for (block, reach) in blocks.iter().zip(reach) {
        if is_inherited(block, roots) {
            continue;
        }
        match reach {
            Reach::Definite => classes.still_reachable += block.amount(),
            Reach::Possible => classes.possibly_lost += block.amount(),
            Reach::None => lost += block.amount(),
        }
    }
    classes.indirectly_lost = lost - definitely_lost;
    classes
}

/// The globals, stacks and other small roots, if reading them and the blocks is a small part of a
/// scan.
pub fn without_large(roots: &Roots, target: &impl Target, blocks: &Blocks) -> Option<Roots> {
    let (large, small): (Vec<_>, Vec<_>) = roots
        .ranges
        .iter()
        .cloned()
        .partition(|range| written_len(target, range) >= LARGE_ROOT);
    let large_bytes: u64 = large.iter().map(|range| written_len(target, range)).sum();
    let mut budget = large_bytes / TRIAL_SHARE;
    for range in &small {
        budget = budget.checked_sub(written_len(target, range))?;
    }
    for block in blocks.iter() {
        budget = budget.checked_sub(block.size + BLOCK_WORK)?;
    }
    Some(Roots {
        ranges: small.into_iter().collect(),
        values: roots.values.clone(),
        dead: roots.dead.clone(),
        inherited: roots.inherited,
        ..Roots::default()
    })
}

fn written_len(target: &impl Target, range: &Range<u64>) -> u64 {
    let parts = target.written_in(range.clone());
    parts.iter().map(|part| part.end - part.start).sum()
}
