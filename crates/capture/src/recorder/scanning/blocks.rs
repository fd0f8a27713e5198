//! Lists a frozen process's live blocks, and those among them that need no pointer to be held.

use crate::recorder::{Recorder, ledger_stacks};
use crate::scan_error::ScanError;
use crate::tables::{self, Allocation, Tables};
use ledger::{Patch, Role, root};
use process::{ProcessMemory, ThisMachine};
use rangemap::RangeSet;
use recording::{SiteId, Writer};
use scan::Blocks;
use std::ops::Range;

/// An allocator's library with more live blocks of its own than this is not only an allocator.
const ALLOCATOR_OWN_BLOCKS: usize = 256;

/// All that the agent's tables had.
pub struct LiveBlocks {
    /// The blocks of the heap and of the program's pools.
    pub blocks: Blocks,
    /// The heap's blocks that pools have cut their own from, without those.
    pub pool_memory: RangeSet<u64>,
    /// The addresses of the pools' blocks that may yet be freed in bulk.
    pub awaiting_reset: Vec<u64>,
    /// The threads and handles.
    pub resources: Vec<Allocation>,
    /// In a forked child, the site of all blocks that it has from its parent.
    pub inherited_site: Option<SiteId>,
}

impl Recorder {
    /// Reads the tables, and learns from the blocks which mappings are the allocator's.
    pub(super) fn read_blocks(
        &mut self,
        memory: &ProcessMemory,
        has_tidied_up: bool,
        writer: &mut Writer,
    ) -> Result<LiveBlocks, ScanError> {
        let ledger = self.shared.ledger();
        let header = ledger.header();
        let layout = &header.layout;
        let expected = self.live_blocks();
        let mut site_of = |stack| {
            // All that a forked child has from its parent goes under one site.
            let is_inherited = ledger_stacks::is_inherited(ledger, stack);
            let stack = if is_inherited { root::COMPLETE } else { stack };
            self.stacks.site(ledger, writer, stack)
        };
        let mut heap_tables = Tables::of_heap(layout, expected, &mut site_of);
        let heap = Blocks::read(memory, &mut heap_tables, &ThisMachine);
        let resources = heap_tables.resources;
        let pooled = Blocks::read(memory, &mut Tables::of_pools(layout, site_of), &ThisMachine);
        // A table that turned out to be damaged may have added sites too.
        self.stacks.flush(writer);
        let heap = heap?.unwrapped(memory);
        let pooled = pooled?;

        self.mappings.find_arenas(
            |range: &Range<u64>| heap.within(range.clone()).next().is_some(),
            |stack| ledger_stacks::call_site_in_allocator(ledger, stack),
        );

        // A pool that frees in bulk is meant to hold blocks that nothing points to, until it does.
        let mut roles = header.patches.iter().map_while(Patch::role);
        let frees_in_bulk = roles.any(|role| role == Role::PoolReset);
        let mut awaiting_reset = Vec::new();
        if frees_in_bulk && !has_tidied_up {
            awaiting_reset.extend(pooled.iter().map(|block| block.address));
        }

        let (mut blocks, carved) = heap.with_pools(pooled);
        blocks.tags = tables::tags(layout);
        let mut pool_memory = carved.into_iter().collect();
        blocks.remove_from(&mut pool_memory);

        let mut inherited_site = None;
        if layout.is_fork() {
            inherited_site = Some(self.stacks.site(ledger, writer, root::COMPLETE));
        }
        self.stacks.flush(writer);
        Ok(LiveBlocks {
            blocks,
            pool_memory,
            awaiting_reset,
            resources,
            inherited_site,
        })
    }

    /// The addresses of the blocks that the program has said are no leaks.
    pub(super) fn excused_blocks(&self, blocks: &Blocks) -> impl Iterator<Item = u64> {
        self.mappings.excused.iter().filter_map(|(address, tick)| {
            let (index, _) = blocks.find(*address)?;
            let block = blocks.get(index);
            // A later block at the same address is not excused.
            (block.born <= Some(*tick)).then_some(block.address)
        })
    }

    /// What a dedicated allocator allocated for itself. Only its globals hold that, and they are
    /// not roots. `None` if its library is more than an allocator.
    pub(super) fn allocators_blocks(&self, blocks: &Blocks, writer: &Writer) -> Option<Vec<u64>> {
        let Some(allocator) = self.stacks.allocator(self.shared.ledger()) else {
            return Some(Vec::new());
        };
        let is_c_library = self.header().layout.allocator.get().is_empty();
        if is_c_library {
            return Some(Vec::new());
        }
        let recording = writer.recording();
        let process = &recording.processes[self.process];
        let runs_through_allocator = |site: SiteId| {
            let mut frames = recording.frames_of(process.heap.stack(site));
            frames.any(|frame| recording.frames[frame.index()].module == Some(allocator))
        };
        let is_allocators: Vec<bool> = process
            .heap
            .site_ids()
            .map(runs_through_allocator)
            .collect();
        let addresses: Vec<u64> = blocks
            .iter()
            .filter(|block| block.site.is_some_and(|site| is_allocators[site.index()]))
            .map(|block| block.address)
            .collect();
        (addresses.len() <= ALLOCATOR_OWN_BLOCKS).then_some(addresses)
    }
}
