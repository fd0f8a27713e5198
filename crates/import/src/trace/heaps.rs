//! The live blocks of one process's heaps, and what each tick changed.

use super::{Action, HeapEvent};
use recording::{
    Amount, Change, Event, HeapOrigin, Row, Site, SiteId, Source, Stack, Tick, Totals, Update,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// So many events are also kept singly.
const SINGLE_EVENTS: usize = 100_000;

#[derive(Clone, Copy)]
struct Block {
    site: SiteId,
    size: u64,
    /// The tick of its allocation.
    born: u32,
    /// Its place among the single events.
    event: usize,
    /// Whether a reallocation announced it, and its own event may still come.
    is_moved: bool,
}

struct Heap {
    index: u32,
    /// By address.
    blocks: FxHashMap<u64, Block>,
}

#[derive(Default)]
pub struct Heaps {
    /// The time of the event that is applied.
    pub now: u64,
    pub tick: u32,
    /// Whether a tick so far has freed a block that the trace never saw.
    pub has_unknown_frees: bool,
    /// By handle. A handle that is reused is another heap.
    heaps: FxHashMap<u64, Heap>,
    names: Vec<String>,
    sites: Vec<Site>,
    site_ids: FxHashMap<Site, SiteId>,
    /// The stacks whose blocks the program releases by destroying their heap, as with an arena.
    arenas: FxHashSet<Stack>,
    /// This tick's changes, by site and tick of birth.
    rows: FxHashMap<(SiteId, u32), Totals>,
    unknown_frees: u64,
    /// The single events, and the time of the last one.
    events: Vec<Event>,
    last_event: u64,
    /// The updates that must follow the sites.
    later_updates: Vec<Update>,
}

impl Heaps {
    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    /// `at_exit` says that the event is part of the process's exit.
    pub fn apply(&mut self, event: &HeapEvent, stack: Stack, at_exit: bool) {
        let handle = event.heap;
        match event.action {
            Action::Create => {
                self.destroy(handle, false);
                let index = self.heap(handle).index;
                if event.stack.is_some() {
                    let origin = HeapOrigin::Created(stack);
                    self.later_updates.push(Update::HeapOrigin(index, origin));
                }
            }
            Action::Alloc { address, size } => {
                let block = self.live_block(handle, address);
                let was_announced = block.is_some_and(|block| block.is_moved && block.size == size);
                if !was_announced {
                    self.allocate(handle, address, size, stack, false);
                }
            }
            Action::Realloc { address, old, size } => {
                // One that moves its block also has events for the allocation and the free.
                let moves = address != old;
                if moves && self.live_block(handle, address).is_some() {
                    return;
                }
                let stack = match self.free(handle, old) {
                    Some(block) if event.stack.is_none() => self.stack_of(block),
                    _ => stack,
                };
                self.allocate(handle, address, size, stack, moves);
            }
            Action::Free { address } => {
                self.free(handle, address);
            }
            Action::Destroy => self.destroy(handle, at_exit),
        }
    }

    pub fn end_tick(&mut self, end: u64) {
        let mut rows = Vec::new();
        for ((site, born), Totals { allocated, freed }) in self.rows.drain() {
            rows.push(Row {
                site,
                born,
                allocated,
                freed,
            });
        }
        self.has_unknown_frees |= self.unknown_frees > 0;
        let unknown_frees = Amount {
            bytes: 0,
            blocks: std::mem::take(&mut self.unknown_frees),
        };
        let tick = Tick {
            unknown_frees,
            ..Tick::new(self.tick, end, &mut rows)
        };
        self.later_updates.push(Update::Tick(tick));
        self.tick += 1;
    }

    /// All that a recording needs of the process, in the order in which it takes that.
    pub fn into_updates(self, end: recording::End) -> impl Iterator<Item = Update> {
        let whole = [
            Update::Source(Source::Trace),
            Update::Sites(self.sites),
            Update::Events(self.events),
            Update::End(end),
        ];
        let heaps = self.names.into_iter().map(Update::Heap);
        heaps.chain(whole).chain(self.later_updates)
    }

    fn heap(&mut self, handle: u64) -> &mut Heap {
        self.heaps.entry(handle).or_insert_with(|| {
            self.names.push(format!("heap {handle:#x}"));
            Heap {
                index: self.names.len() as u32 - 1,
                blocks: FxHashMap::default(),
            }
        })
    }

    fn live_block(&self, handle: u64, address: u64) -> Option<Block> {
        self.heaps.get(&handle)?.blocks.get(&address).copied()
    }

    fn stack_of(&self, block: Block) -> Stack {
        self.sites[block.site.index()].stack
    }

    fn keep_singly(&mut self, change: Change) {
        if self.events.len() < SINGLE_EVENTS {
            let delay = self.now - self.last_event;
            self.last_event = self.now;
            self.events.push(Event { delay, change });
        }
    }

    fn allocate(&mut self, handle: u64, address: u64, size: u64, stack: Stack, is_moved: bool) {
        let site = Site {
            stack,
            heap: self.heap(handle).index,
        };
        let site = *self.site_ids.entry(site).or_insert_with(|| {
            self.sites.push(site);
            SiteId(self.sites.len() as u32 - 1)
        });
        // If the address is taken, the trace lost a free.
        if let Some(old) = self.heap(handle).blocks.remove(&address) {
            self.release(old);
        }
        let block = Block {
            site,
            size,
            born: self.tick,
            event: self.events.len(),
            is_moved,
        };
        self.heap(handle).blocks.insert(address, block);
        self.rows.entry((site, self.tick)).or_default().allocated += Amount::block(size);
        self.keep_singly(Change::Allocated { site, size });
    }

    fn release(&mut self, block: Block) {
        self.rows.entry((block.site, block.born)).or_default().freed += Amount::block(block.size);
        let back = (self.events.len() - block.event) as u32;
        self.keep_singly(Change::Freed { back });
    }

    fn free(&mut self, handle: u64, address: u64) -> Option<Block> {
        let heap = self.heaps.get_mut(&handle);
        let block = heap.and_then(|heap| heap.blocks.remove(&address));
        match block {
            Some(block) => self.release(block),
            None => self.unknown_frees += 1,
        }
        block
    }

    /// What only an exit releases is what leaked.
    fn destroy(&mut self, handle: u64, at_exit: bool) {
        let Some(heap) = self.heaps.remove(&handle) else {
            return;
        };
        let mut blocks: Vec<Block> = heap.blocks.into_values().collect();
        blocks.sort_unstable_by_key(|block| block.event);
        for block in blocks {
            let stack = self.stack_of(block);
            if !at_exit || self.arenas.contains(&stack) {
                self.arenas.insert(stack);
                self.release(block);
            }
        }
    }
}
