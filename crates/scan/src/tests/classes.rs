//! Classes, losses and holders of heaps that are made for one case each.

use super::heap::{Heap, MIDDLE, Memory, registers, set_of, slot, with_own_sites};
use crate::large_roots::without_large;
use crate::{Block, Options, Roots};
use recording::{Holder, SiteId};

#[test]
fn a_number_that_leads_into_a_held_block_is_not_taken_for_its_holder() {
    let head = slot(0);
    let tail = slot(1);
    let memory = Memory::with([(head, tail)]);
    let roots = registers([tail + MIDDLE, head]);
    let heap = Heap::new(memory, with_own_sites([head, tail]), roots);

    let holdings = heap.scan_with_holders().holdings.into_iter();

    let holders = holdings.map(|holding| (holding.object.site.index(), holding.holder));
    assert_eq!(
        Vec::from_iter(holders),
        [(0, Holder::Runtime), (1, Holder::Blocks(0))]
    );
}

#[test]
fn every_site_gets_a_holder_however_many_there_are() {
    let scan = Heap::chain(20_000, 1).scan_with_holders();
    assert_eq!(scan.holdings.len(), 20_000);
}

#[test]
fn a_block_that_only_a_large_root_holds_is_reached() {
    let heap = Heap::chain(100, 1);
    let trial = without_large(&heap.roots, &heap.memory, &heap.blocks);
    assert!(trial.is_some_and(|roots| roots.ranges.is_empty()));

    let scan = heap.classify(Options::default()).scan;

    assert_eq!(scan.classes.still_reachable.blocks, 100);
}

#[test]
fn blocks_without_a_stack_have_classes_losses_and_holders() {
    // At a low address, a pointer could pass for the distance to another block.
    const HEAP: u64 = 1 << 36;
    // A register holds a table, and that a list of three nodes.
    let table = Block::new(HEAP + 0x1000, 5000);
    let nodes = [0x3000, 0x3100, 0x3200].map(|address| Block::new(HEAP + address, 24));
    // Nothing holds this record, which has a buffer.
    let record = Block::new(HEAP + 0x4000, 40);
    let buffer = Block::new(HEAP + 0x5000, 100);
    // A register points into the middle of this one.
    let doubtful = Block::new(HEAP + 0x6000, 64);
    let memory = Memory::with([
        (table.address, nodes[0].address),
        (nodes[0].address, nodes[1].address),
        (nodes[1].address, nodes[2].address),
        (record.address, buffer.address),
    ]);
    let blocks = [table, record, buffer, doubtful].into_iter().chain(nodes);
    let roots = registers([table.address, doubtful.address + MIDDLE]);

    let scan = Heap::new(memory, blocks, roots).scan_with_holders();

    assert_eq!(scan.classes.still_reachable.bytes, 5000 + 3 * 24);
    assert_eq!(scan.classes.possibly_lost, doubtful.amount());
    assert_eq!(scan.classes.definitely_lost, record.amount());
    assert_eq!(scan.classes.indirectly_lost, buffer.amount());

    assert_eq!(scan.losses.len(), 1);
    assert_eq!(scan.losses[0].site, SiteId(40));
    assert_eq!(scan.losses[0].direct, record.amount());
    assert_eq!(scan.losses[0].held, [(SiteId(100), buffer.amount())]);
    assert_eq!(scan.losses[0].generations, 1);

    let holdings = scan.holdings.iter().map(|one| {
        (
            one.object.site,
            one.holder.clone(),
            one.amount.blocks,
            one.linked,
        )
    });
    assert_eq!(
        Vec::from_iter(holdings),
        [
            (SiteId(4096), Holder::Runtime, 1, 0),
            (SiteId(24), Holder::Blocks(0), 3, 2),
            (SiteId(64), Holder::Runtime, 1, 0),
        ]
    );
}

/// Where a read is a round trip through other processes, one for each block stops the program for
/// seconds.
#[test]
fn the_gaps_between_blocks_are_roots_without_a_read_for_each() {
    const HEAP: u64 = 1 << 36;
    const BLOCKS: u64 = 13_000;
    const SIZE: u64 = 408;
    const STRIDE: u64 = SIZE + 8;
    // After an attach, all of the heap that is no known block is a root. Here the word after each
    // block holds it, so that no gap can be left out.
    let starts = (0..BLOCKS).map(|index| HEAP + index * STRIDE);
    let memory = Memory::with(starts.clone().map(|start| (start + SIZE, start)));
    let roots = Roots {
        ranges: set_of(HEAP..HEAP + BLOCKS * STRIDE),
        ..Roots::default()
    };
    let mut heap = Heap::new(memory, starts.map(|start| Block::new(start, SIZE)), roots);
    heap.blocks.remove_from(&mut heap.roots.ranges);

    let scan = heap.scan_with_holders();

    assert_eq!(scan.classes.still_reachable.blocks, BLOCKS);
    // The heap is 21 of the reader's windows, and is read once as blocks and once as roots.
    let reads = heap.memory.reads.into_inner();
    assert!(reads <= 50, "{reads} reads");
}
