//! Looks again before any block is called lost.
//!
//! A program may keep a pointer where the mark does not follow it: in an unusual form, on a stack
//! that seems dead, or in a request that the kernel is working on. A block that is held so is
//! possibly lost. The steps are these:
//!
//! 1. `sample` chooses the memory to read, and `search` reads each word of it in every `form`.
//! 2. An ordinary integer can pass for most forms, so `fields` decides which places in which blocks
//!    hold pointers. The hits in other fields are dropped.
//! 3. `fibers` and `in_flight` add what suspended frames and the kernel's requests hold.
//! 4. Such evidence is weak, so `excuse` accepts it for a site only if it reaches nearly all of
//!    that site's unreachable blocks. A real leak leaves most of its blocks without any, and stays
//!    lost whole.
//!
//! Where blocks have no site, those of one size stand for one: see [`Group`](crate::block::Group).

mod excuse;
mod fibers;
mod fields;
mod form;
mod found;
mod in_flight;
mod marked;
mod sample;
mod search;

use crate::blocks::Blocks;
use crate::context::Context;
use crate::graph::Graph;
use crate::host::Host;
use crate::mark::Reach;
use crate::roots::Roots;
use crate::target::Target;
use fields::Chances;
use found::Found;
use marked::Marked;
use recording::Amount;
use sample::Leads;
use search::Search;
use std::ops::Range;

/// "Nearly all", of a field's values and of a site's blocks.
const NEARLY_ALL: f64 = 0.9;

/// Marks the unreachable blocks that may be held all the same as possibly lost. Returns their sum.
pub fn mark_weakly_held(
    memory: &impl Target,
    blocks: &Blocks,
    graph: &Graph,
    roots: &Roots,
    reach: &mut [Reach],
    host: &impl Host,
    context: &impl Context,
) -> Amount {
    if !reach.contains(&Reach::None) {
        return Amount::default();
    }
    let heap = Marked { blocks, reach };
    let unreachable_counts = heap.count_by_group(heap.unreachable());

    let dead_stack = fibers::dead_stack_that_matters(memory, heap, roots);
    let found = search_forms(memory, heap, roots, &dead_stack, host, context);
    let suspended = fibers::held(memory, heap, &dead_stack, &found.into_dead_stack);
    let mut hits = found.hits;
    hits.extend(in_flight::hits(heap, &roots.in_flight, &unreachable_counts));

    let held = excuse::held_blocks(heap, graph, &suspended, &hits, &unreachable_counts);
    let mut sum = Amount::default();
    for block in held {
        reach[block as usize] = Reach::Possible;
        sum += blocks.get(block).amount();
    }
    sum
}

/// Searches a sample, and then the rest of whatever had pointers in it. Keeps the hits that count.
fn search_forms(
    memory: &impl Target,
    heap: Marked,
    roots: &Roots,
    dead_stack: &[Range<u64>],
    host: &impl Host,
    context: &impl Context,
) -> Found {
    let search = Search::new(memory, heap, dead_stack);
    let sample = sample::choose(memory, heap.blocks, roots);
    let mut found = Found::default();
    search.run(&sample.pieces, host, &mut found);

    let chances = Chances::measure(&found, sample.blocks);
    let mut fields = fields::with_pointers(&found.tallies, &chances, context);
    let leads = Leads::new(heap.blocks, &fields, &found.hits);
    if !leads.is_empty() {
        let rest = sample::rest(memory, heap.blocks, roots, &leads);
        search.run(&rest, host, &mut found);
        fields = fields::with_pointers(&found.tallies, &chances, context);
    }
    found
        .hits
        .retain(|hit| hit.field.is_none_or(|field| fields.contains(&field)));
    found
}
