//! One process's heap events, replayed into a timeline.

use super::images::Images;
use super::{Action, HeapEvent, Life, Moment, Trace};
use crate::limits;
use crate::stacks::Stacks;
use recording::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// A timeline has about this many ticks.
const TICKS: u64 = 256;
/// So many events are also kept singly.
const SINGLE_EVENTS: usize = 100_000;
/// An exit makes at most one in this many of a process's allocations.
const EXIT_SHARE: usize = 20;

#[derive(Clone, Copy)]
struct Block {
    site: SiteId,
    size: u64,
    born: u32,
    /// Its place among the single events.
    event: usize,
    /// Whether a reallocation announced it, and its own event may still come.
    is_moved: bool,
}

struct Heap {
    index: u32,
    blocks: FxHashMap<u64, Block>,
}

#[derive(Default)]
struct Books {
    names: Vec<String>,
    /// The updates that must follow the sites.
    updates: Vec<Update>,
    heaps: FxHashMap<u64, Heap>,
    sites: Vec<Site>,
    site_ids: FxHashMap<Site, SiteId>,
    /// The stacks whose blocks the program releases by destroying their heap, as with an arena.
    arenas: FxHashSet<Stack>,
    tick: u32,
    rows: FxHashMap<(SiteId, u32), Totals>,
    unknown_frees: u64,
    events: Vec<Event>,
    /// The time now, and that of the last single event.
    now: u64,
    before: u64,
}

impl Books {
    fn heap(&mut self, handle: u64) -> &mut Heap {
        self.heaps.entry(handle).or_insert_with(|| {
            self.names.push(format!("heap {handle:#x}"));
            Heap {
                index: self.names.len() as u32 - 1,
                blocks: FxHashMap::default(),
            }
        })
    }

    fn single(&mut self, change: Change) {
        if self.events.len() < SINGLE_EVENTS {
            self.events.push(Event {
                delay: self.now - std::mem::replace(&mut self.before, self.now),
                change,
            });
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
        self.single(Change::Allocated { site, size });
    }

    fn release(&mut self, block: Block) {
        self.rows.entry((block.site, block.born)).or_default().freed += Amount::block(block.size);
        self.single(Change::Freed {
            back: (self.events.len() - block.event) as u32,
        });
    }

    fn free(&mut self, handle: u64, address: u64) -> Option<Block> {
        let block = self
            .heaps
            .get_mut(&handle)
            .and_then(|heap| heap.blocks.remove(&address));
        self.unknown_frees += u64::from(block.is_none());
        block.inspect(|block| self.release(*block))
    }

    /// What only an exit releases is what leaked.
    fn destroy(&mut self, handle: u64, at_exit: bool) {
        let mut blocks = Vec::from_iter(
            self.heaps
                .remove(&handle)
                .into_iter()
                .flat_map(|heap| heap.blocks.into_values()),
        );
        blocks.sort_unstable_by_key(|block| block.event);
        for block in blocks {
            let stack = self.sites[block.site.index()].stack;
            if !at_exit || self.arenas.contains(&stack) {
                self.arenas.insert(stack);
                self.release(block);
            }
        }
    }

    fn apply(&mut self, event: &HeapEvent, stack: Stack, at_exit: bool) {
        let heap = event.heap;
        let live = |books: &Self, address| books.heaps.get(&heap)?.blocks.get(&address).copied();
        match event.action {
            Action::Create => {
                self.destroy(heap, false);
                let index = self.heap(heap).index;
                self.updates.extend(
                    event
                        .stack
                        .map(|_| Update::HeapOrigin(index, HeapOrigin::Created(stack))),
                );
            }
            Action::Alloc { address, size }
                if live(self, address)
                    .is_some_and(|block| block.is_moved && block.size == size) => {}
            Action::Alloc { address, size } => self.allocate(heap, address, size, stack, false),
            // One that moves its block also has events for the allocation and the free.
            Action::Realloc { address, old, .. }
                if address != old && live(self, address).is_some() => {}
            Action::Realloc { address, old, size } => {
                let was = self.free(heap, old).filter(|_| event.stack.is_none());
                let stack = was.map_or(stack, |block| self.sites[block.site.index()].stack);
                self.allocate(heap, address, size, stack, address != old);
            }
            Action::Free { address } => _ = self.free(heap, address),
            Action::Destroy => self.destroy(heap, at_exit),
        }
    }

    fn end_tick(&mut self, end: u64) {
        let rows = self
            .rows
            .drain()
            .map(|((site, born), Totals { allocated, freed })| Row {
                site,
                born,
                allocated,
                freed,
            });
        let tick = Tick::new(self.tick, end, &mut rows.collect::<Vec<_>>());
        let unknown_frees = Amount {
            bytes: 0,
            blocks: std::mem::take(&mut self.unknown_frees),
        };
        self.updates.push(Update::Tick(Tick {
            unknown_frees,
            ..tick
        }));
        self.tick += 1;
    }
}

/// The place from which the events are the process's exit, unless it ran on.
fn exit(lives: &[Life], events: &[HeapEvent]) -> Option<usize> {
    let allocations = || {
        (0..events.len())
            .rev()
            .filter(|index| events[*index].action.allocates())
    };
    if lives
        .iter()
        .any(|life| matches!(life.moment, Moment::Ended(_)))
    {
        return Some(allocations().nth(allocations().count() / EXIT_SHARE)? + 1);
    }
    // With no news of the process, heaps that are destroyed after its last allocation show its end.
    let idle = allocations().next()? + 1;
    let has_outlived = lives.iter().any(|life| life.moment == Moment::Outlived);
    (!has_outlived
        && events[idle..]
            .iter()
            .any(|event| event.action == Action::Destroy))
    .then_some(idle)
}

/// `events` are in order, and some of them allocate.
pub fn replay(
    trace: &Trace,
    lives: &[Life],
    events: &[HeapEvent],
    stacks: &mut Stacks,
) -> Result<(), String> {
    let (first, last, exit) = (&events[0], &events[events.len() - 1], exit(lives, events));
    let (mut books, mut images) = (Books::default(), Images::new(trace, first.pid));
    let (length, mut has_strangers) = (last.time - first.time, false);
    let step = length / TICKS + 1;
    for (index, event) in events.iter().enumerate() {
        books.now = event.time - first.time;
        while books.now / step > books.tick.into() {
            has_strangers |= books.unknown_frees > 0;
            books.end_tick(u64::from(books.tick + 1) * step);
        }
        images.advance(event.time);
        let needs_stack = event.action.allocates() || event.action == Action::Create;
        let stack = images.stack(event.stack.filter(|_| needs_stack), stacks)?;
        books.apply(event, stack, exit.is_some_and(|exit| index >= exit));
        limits::STACKS.check(books.sites.len())?;
    }
    books.end_tick(length);

    let name = lives
        .iter()
        .map(|life| life.name.as_str())
        .find(|name| !name.is_empty());
    let status = lives.iter().find_map(|life| {
        if let Moment::Ended(status) = life.moment {
            status
        } else {
            None
        }
    });
    let end = status.map_or(
        if exit.is_some() {
            End::Vanished
        } else {
            End::Running
        },
        |status| End::Exited(status.into()),
    );
    let index = stacks.recording.processes.len() as u32;
    stacks.add(Entry::Process(Identity {
        pid: first.pid,
        command: Vec::from_iter(images.program().or(name).map(Into::into)),
        began: trace.began.saturating_add(first.time),
        is_shell: false,
        attached: has_strangers && lives.iter().all(|life| life.moment != Moment::Started),
    }));
    (books.names.into_iter().map(Update::Heap))
        .chain([
            Update::Source(Source::Trace),
            Update::Sites(books.sites),
            Update::Events(books.events),
            Update::End(end),
        ])
        .chain(books.updates)
        .for_each(|update| stacks.add(Entry::Update(index, update)));
    Ok(())
}
