//! Everything that the agent knows while it tracks one process.

use super::pool_tables::PoolTables;
use super::sampler::Sampling;
use super::thread::Threads;
use crate::memory::{Allowance, Arena, LedgerMap, Slot, Storage};
use crate::os;
use crate::tables::{BlockTable, Lists, SampleTable};
use crate::unwind::Unwinder;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release};
use ledger::{Header, Patch, Role};

// Only the first page of a lasting region keeps its contents when tracking stops.
const _: () = assert!(size_of::<Tracker>() < os::PAGE / 2);

pub struct Tracker {
    pub storage: Storage,
    pub blocks: BlockTable,
    pub sampling: Sampling,
    /// The blocks of the program's own pools, if the user has named any.
    pub pools: Option<PoolTables>,
    /// The pages of each of jemalloc's arenas that the program has named, once there is any.
    pub arena_pages: Slot<Lists>,
    pub unwinder: Unwinder,
    pub threads: Threads,
    /// Set while each call has more to do: keep a single event, or check its stack.
    pub is_careful: AtomicBool,
    /// Set once it is no longer current. Unlike the slot, a child can still read this.
    pub is_retired: AtomicBool,
    /// The ledger's copy can be scribbled on, and a `vfork` child must be told from its parent.
    pub pid: u32,
}

/// What a forked child takes over from its parent.
#[derive(Clone)]
struct Tables {
    pools: Option<PoolTables>,
    samples: Option<SampleTable>,
    blocks: BlockTable,
}

impl Tables {
    fn new(header: &Header, arena: &Arena, is_packed: bool) -> Option<Self> {
        let has = |role: Role| {
            header
                .patches
                .iter()
                .map_while(Patch::role)
                .any(|other| other == role)
        };
        let mut pools = None;
        if has(Role::PoolAllocate) {
            pools = Some(PoolTables::new(arena, has(Role::PoolReset))?);
        }
        let mut samples = None;
        if header.interval.load(Relaxed) != 0 {
            samples = Some(SampleTable::new(arena)?);
        }
        let blocks = BlockTable::new(arena, is_packed)?;
        Some(Tables {
            pools,
            samples,
            blocks,
        })
    }
}

impl Tracker {
    /// `is_packed` says that the allocator may put two blocks less than 32 bytes apart.
    pub fn new(ledger: LedgerMap, is_packed: bool) -> Option<&'static Tracker> {
        let header = ledger.header();
        let allowance = Allowance::new(header.max_memory.load(Relaxed));
        let arena = Arena::new(&header.layout, allowance);
        Self::build(ledger, Some(arena), None, |arena| {
            Tables::new(header, arena, is_packed)
        })
    }

    /// The tracker of a forked child. It goes on with its copy of the tables, so that the scan
    /// knows every block, and counts from nothing.
    #[cfg_attr(windows, allow(dead_code, reason = "Windows does not fork"))]
    pub fn fork(&'static self, ledger: LedgerMap) -> Option<&'static Tracker> {
        let arena = self.storage.arena.fork(&ledger.header().layout);
        let child = Self::build(ledger, arena, Some(&self.unwinder), |_| {
            Some(Tables {
                pools: self.pools.clone(),
                samples: self.sampling.samples,
                blocks: self.blocks.clone(),
            })
        })?;
        child.sampling.filter.set(self.sampling.filter.get());
        child.arena_pages.set(self.arena_pages.get());
        child
            .unwinder
            .modules()
            .inherit(&child.storage, self.unwinder.modules());
        Some(child)
    }

    /// Puts a tracker in the lasting memory of its own `arena`.
    fn build(
        ledger: LedgerMap,
        arena: Option<Arena>,
        parent: Option<&Unwinder>,
        make_tables: impl FnOnce(&Arena) -> Option<Tables>,
    ) -> Option<&'static Tracker> {
        let header = ledger.header();
        let make = |arena| {
            let Tables {
                pools,
                samples,
                blocks,
            } = make_tables(&arena)?;
            let filter = samples.map(|samples| samples.filter);
            Some(Tracker {
                blocks,
                sampling: Sampling::new(samples),
                pools,
                arena_pages: Slot::empty(),
                unwinder: Unwinder::new(header, &arena, filter, parent)?,
                threads: Threads::new(),
                // The first events are kept singly, unless they would be only samples.
                is_careful: AtomicBool::new(samples.is_none()),
                is_retired: AtomicBool::new(false),
                pid: os::process_id(),
                storage: Storage { ledger, arena },
            })
        };
        let Some(tracker) = arena.and_then(|arena| arena.settle(make)) else {
            header.counts.drop_one();
            return None;
        };
        // The stamp must not be zero, or one that a thread has kept from an earlier tracker.
        tracker.storage.alert();
        tracker.publish_tables();
        Some(tracker)
    }

    /// Tells the scan where the tables are.
    fn publish_tables(&self) {
        let layout = &self.header().layout;
        let samples_root = self.sampling.samples.map_or(0, |samples| samples.root());
        layout.samples.store(samples_root, Relaxed);
        layout
            .first_stack
            .store(self.unwinder.stacks.first_id(), Relaxed);
        let pool_roots = self
            .pools
            .as_ref()
            .map_or([0; 2], |pools| pools.blocks.roots());
        for (slot, root) in layout.pool_tables.iter().zip(pool_roots) {
            slot.store(root, Release);
        }
        for (slot, root) in layout.tables.iter().zip(self.blocks.roots()) {
            slot.store(root, Release);
        }
    }

    #[inline(always)]
    pub fn header(&self) -> &'static Header {
        self.storage.header()
    }

    #[inline(always)]
    pub fn arena(&self) -> &Arena {
        &self.storage.arena
    }
}
