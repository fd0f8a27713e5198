//! Everything that the agent knows while it tracks one process.

use crate::arena::{Allowance, Arena};
use crate::lists::Lists;
use crate::memory::Slot;
use crate::modules::Modules;
use crate::os;
use crate::pools::Pools;
use crate::sampling::{Samples, Sieve};
use crate::shared::Shared;
use crate::stacks::Stacks;
use crate::table::Table;
use crate::thread::Threads;
use crate::unwind::RuleCache;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use ledger::{EVENTS, Header, Offset, Patch, Record, Role};

/// How long a tracker that is retired waits for threads to leave the allocator.
const RETIRE_MILLISECONDS: u32 = 3000;
/// How long a trace waits for a recorder that is busy, before the program goes on without it.
const TRACE_NANOSECONDS: u64 = 5_000_000_000;

const _: () = assert!(size_of::<Tracker>() < os::PAGE / 2);

pub struct Tracker {
    pub shared: Shared,
    pub table: Table,
    /// The sieve of `samples`, for as long as no block is in `table`.
    pub sieve: Slot<Sieve>,
    pub samples: Option<Samples>,
    pub pools: Option<Pools>,
    /// The pages of each of jemalloc's arenas that the program has named, once there is any.
    pub arenas: Slot<Lists>,
    pub modules: Modules,
    /// Set while each call has more to do: keep a single event, or check its stack.
    pub careful: AtomicBool,
    pub check_stacks: bool,
    pub rules: RuleCache,
    pub arena: Arena,
    pub stacks: Stacks,
    pub threads: Threads,
    /// The bytes that the threads' memos hold together.
    pub memo_bytes: AtomicUsize,
    /// Set once it is no longer current. Unlike the slot, a child can still read this.
    pub is_retired: AtomicBool,
    /// The ledger's copy can be scribbled on, and a `vfork` child must be told from its parent.
    pub pid: u32,
}

impl Tracker {
    /// `packed` says that the allocator may put two blocks less than 32 bytes apart.
    pub fn new(shared: Shared, packed: bool) -> Option<&'static Tracker> {
        let header = shared.header();
        let arena = Arena::new(
            &header.layout,
            Allowance::new(header.max_memory.load(Relaxed)),
        );
        let has = |role: Role| {
            header
                .patches
                .iter()
                .map_while(Patch::role)
                .any(|other| other == role)
        };
        Self::build(shared, Some(arena), None, |arena| {
            let pools = match has(Role::PoolAllocate) {
                true => Some(Pools::new(arena, has(Role::PoolReset))?),
                false => None,
            };
            let samples = if header.interval.load(Relaxed) == 0 {
                None
            } else {
                Some(Samples::new(arena)?)
            };
            Some((Table::new(arena, packed)?, samples, pools))
        })
    }

    /// The tracker of a forked child. It goes on with its copy of the tables, so that the scan knows
    /// every block, and counts from nothing.
    #[cfg_attr(windows, allow(dead_code, reason = "Windows does not fork"))]
    pub fn fork(&'static self, shared: Shared) -> Option<&'static Tracker> {
        let arena = self.arena.fork(&shared.header().layout);
        let child = Self::build(shared, arena, Some(&self.stacks), |_| {
            Some((self.table.clone(), self.samples, self.pools.clone()))
        })?;
        child.sieve.set(self.sieve.get());
        child.arenas.set(self.arenas.get());
        child.modules.inherit(child, &self.modules);
        Some(child)
    }

    fn build(
        shared: Shared,
        arena: Option<Arena>,
        parent: Option<&Stacks>,
        tables: impl FnOnce(&Arena) -> Option<(Table, Option<Samples>, Option<Pools>)>,
    ) -> Option<&'static Tracker> {
        let header = shared.header();
        let make = |arena| {
            let (table, samples, pools) = tables(&arena)?;
            Some(Tracker {
                shared,
                table,
                sieve: Slot::empty(),
                samples,
                pools,
                arenas: Slot::empty(),
                modules: Modules::new(),
                careful: AtomicBool::new(samples.is_none()),
                check_stacks: header.check_stacks.load(Relaxed) != 0,
                rules: RuleCache::new(&arena)?,
                stacks: Stacks::new(&arena, parent)?,
                threads: Threads::new(),
                memo_bytes: AtomicUsize::new(0),
                is_retired: AtomicBool::new(false),
                pid: os::process_id(),
                arena,
            })
        };
        let Some(tracker) = arena.and_then(|arena| arena.settle(make)) else {
            header.counts.drop_one();
            return None;
        };
        tracker.alert();
        tracker
            .sieve
            .set(tracker.samples.map(|samples| samples.sieve));
        let layout = &header.layout;
        layout
            .samples
            .store(tracker.samples.map_or(0, |samples| samples.root()), Relaxed);
        layout.first_stack.store(tracker.stacks.first(), Relaxed);
        let roots = tracker
            .pools
            .as_ref()
            .map_or([0; 2], |pools| pools.blocks.roots())
            .into_iter();
        (layout.pool_tables.iter().chain(&layout.tables))
            .zip(roots.chain(tracker.table.roots()))
            .for_each(|(slot, root)| slot.store(root, Release));
        Some(tracker)
    }

    /// A new, zeroed record of the ledger.
    pub fn record<T: Record>(&self) -> Option<(Offset, &'static T)> {
        self.shared.allocate(&self.arena.allowance)
    }

    #[inline(always)]
    pub fn header(&self) -> &'static Header {
        self.shared.header()
    }

    /// Changes with every tick and every [`Tracker::alert`]. Never zero, and never another tracker's.
    #[inline(always)]
    pub fn stamp(&self) -> u64 {
        self.header().clock.load(Acquire)
    }

    #[inline(always)]
    pub fn tick(&self) -> u32 {
        self.stamp() as u32 & ledger::table::MAX_TICK
    }

    /// Takes every thread off the hot path until it has caught up with what changed.
    pub fn alert(&self) {
        static ALERTS: AtomicU32 = AtomicU32::new(1);
        let high = u64::from(ALERTS.fetch_add(1, Relaxed)) << 32;
        let _ = self.header().clock.fetch_update(SeqCst, Relaxed, |clock| {
            Some(high | u64::from(clock as u32))
        });
    }

    #[inline(always)]
    pub fn is_current(&self) -> bool {
        os::tracker()
            .get()
            .is_some_and(|current| core::ptr::eq(current, self))
    }

    /// Does `work` from outside any hook, unless tracking has stopped. Its memory stays valid meanwhile.
    pub fn visit<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.threads.visit(self, work)
    }

    /// Stops tracking, and waits until no thread is inside a hook. False if one stays there, or another
    /// thread has done this.
    ///
    /// A thread marks itself as inside before it checks that the tracker is still current. The
    /// pause lets such a mark become visible, which spares the hot path a fence.
    pub fn retire(&self) -> bool {
        if self.is_retired.swap(true, SeqCst) {
            return false;
        }
        os::tracker().set(None);
        self.alert();
        let quiet = |_| {
            os::pause();
            self.threads.are_outside(self.pid)
        };
        !crate::call::Call::is_under_way() && (0..RETIRE_MILLISECONDS).any(quiet)
    }

    /// The number of the next event, once the ring has room. Only a trace waits for that.
    fn claim_event(&self) -> Option<usize> {
        let (header, mut since) = (self.header(), None);
        while header.events_ended.load(Relaxed) == 0 {
            let (released, is_traced) = (
                header.events_released.load(Acquire),
                header.trace.load(Relaxed) != 0,
            );
            let step = |count: u32| {
                (count.wrapping_sub(released) < EVENTS as u32).then_some(count.wrapping_add(1))
            };
            if let Ok(number) = header.event_count.fetch_update(Relaxed, Relaxed, step) {
                if is_traced && number.is_multiple_of(EVENTS as u32 / 4) {
                    os::ring(&header.mailbox);
                }
                return Some(number as usize);
            }
            if !self.is_current() {
                break;
            }
            let start = *since.get_or_insert_with(os::now);
            let is_late = || os::now().saturating_sub(start) > TRACE_NANOSECONDS;
            let is_over = || {
                header.events_released.load(Relaxed) != released || !self.is_current() || is_late()
            };
            if is_traced {
                os::ring(&header.mailbox);
            }
            if !is_traced || !os::wait(header, is_over) || is_late() {
                header.events_ended.store(1, Relaxed);
                break;
            }
        }
        None
    }

    /// Keeps one event, or notes that there is no more room for them.
    #[cold]
    pub fn keep_event(&self, address: u64, size: u64, stack: u32, freed: bool) {
        let Some(number) = self.claim_event() else {
            return self.careful.store(self.check_stacks, Relaxed);
        };
        let event = &self.header().events[number % EVENTS];
        event.address.store(address, Relaxed);
        event.size.store(size, Relaxed);
        event.stack.store(stack, Relaxed);
        event.freed.store(freed.into(), Relaxed);
        event.time.store(os::now(), Release);
    }
}
