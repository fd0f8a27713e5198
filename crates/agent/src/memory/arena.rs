//! The agent's private memory: zeroed, mapped lazily, and never reused.
//!
//! So a `&'static` to it is sound for as long as any thread can reach it. A platform gives it back
//! only when it has made sure that none does. What a thread reads before it knows whether it is
//! still tracked is therefore kept apart, as *lasting* memory, where zeros are left in its place.

use super::cells::Slot;
use crate::os;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Layout, Zeroable};

/// Processors fetch lines of 64 bytes in pairs, so threads must keep this far apart.
pub const CACHE_LINE: usize = 128;
/// What is at least this large begins on a page, so that all of it can be given back.
const LARGE: usize = 16 * os::PAGE;
const FIRST_REGION: usize = 4 << 20;
/// These regions stay mapped for good, so they begin with room for only a few threads.
const FIRST_LASTING_REGION: usize = 128 << 10;
/// What is left of the last region is wasted, which matters where addresses have 32 bits.
const LARGEST_REGION: usize = if usize::BITS > 32 {
    256 << 20
} else {
    FIRST_REGION
};
/// Regions double in size with every second one, so many times at most.
const MOST_DOUBLINGS: usize = 8;

/// The start of a mapping.
struct Region {
    /// The first address that is not handed out.
    next: AtomicUsize,
    end: usize,
    previous: Option<&'static Region>,
}

/// How much more memory the agent may take. Untouched pages count too, so it errs on the safe side.
pub struct Allowance {
    limit: usize,
    spent: AtomicUsize,
}

impl Allowance {
    /// A limit of zero is none.
    pub fn new(limit: u64) -> Self {
        let limit = usize::try_from(limit)
            .ok()
            .filter(|limit| *limit != 0)
            .unwrap_or(usize::MAX);
        Allowance {
            limit,
            spent: AtomicUsize::new(0),
        }
    }

    pub fn spend(&self, bytes: usize) -> Option<()> {
        let add = |spent: usize| spent.checked_add(bytes).filter(|sum| *sum <= self.limit);
        self.spent.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(())
    }

    pub fn spent(&self) -> usize {
        self.spent.load(Relaxed)
    }
}

/// A lock-free bump allocator. It lists its regions in the ledger, so that the scanner skips them.
pub struct Regions {
    newest: Slot<Region>,
    first_len: usize,
    layout: &'static Layout,
}

impl Regions {
    fn new(layout: &'static Layout, first_len: usize) -> Self {
        Regions {
            newest: Slot::empty(),
            first_len,
            layout,
        }
    }

    /// Those of a forked child. It keeps these, and begins a new one.
    fn fork(&self, layout: &'static Layout) -> Option<Self> {
        let child = Regions::new(layout, self.first_len);
        for region in self.regions() {
            child.list(region)?;
        }
        let own = child.map(self.first_len, self.newest.get())?;
        child.newest.set(Some(own));
        Some(child)
    }

    fn list(&self, region: Range<usize>) -> Option<()> {
        let index = self.layout.region_count.fetch_add(1, Relaxed) as usize;
        let span = self.layout.regions.get(index)?;
        span.set(region.start as u64..region.end as u64);
        Some(())
    }

    /// The address ranges, newest first. Each may be unmapped as soon as it is returned.
    pub fn regions(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        core::iter::successors(self.newest.get(), |region| region.previous)
            .map(|region| core::ptr::from_ref(region) as usize..region.end)
    }

    /// The address of `size` unused bytes.
    fn take(&self, size: usize) -> Option<usize> {
        // Starting every table on a page would make their first lines compete for one cache set.
        let align = if size >= LARGE { os::PAGE } else { CACHE_LINE };
        loop {
            let current = self.newest.get();
            if let Some(region) = current {
                let bump = |next: usize| {
                    let end = next.next_multiple_of(align) + size;
                    (end <= region.end).then_some(end)
                };
                if let Ok(next) = region.next.fetch_update(Relaxed, Relaxed, bump) {
                    let start = next.next_multiple_of(align);
                    // SAFETY: the bytes are in a region, which came from `os::map`.
                    return unsafe { os::prepare(start..start + size) }.then_some(start);
                }
            }
            // If another thread wins, this region stays untouched and costs only addresses.
            let new = self.map(size + os::PAGE, current)?;
            self.newest.replace(current, new);
        }
    }

    fn map(&self, at_least: usize, previous: Option<&'static Region>) -> Option<&'static Region> {
        let at_least = at_least.next_multiple_of(os::PAGE);
        let doublings = self.regions().take(2 * MOST_DOUBLINGS).count() / 2;
        let wanted = (self.first_len << doublings)
            .min(LARGEST_REGION)
            .max(at_least);
        // The scan would take a region that is not listed for the program's.
        if self.layout.region_count.load(Relaxed) as usize >= self.layout.regions.len() {
            return None;
        }
        // Under a limit there may be room only for the smaller.
        let (start, len) = [wanted, at_least]
            .into_iter()
            .find_map(|len| Some((os::map(len)?, len)))?;
        // SAFETY: the page was just mapped.
        if !unsafe { os::prepare(start..start + os::PAGE) } {
            return None;
        }
        self.list(start..start + len)?;
        let region = Region {
            next: AtomicUsize::new(start + size_of::<Region>()),
            end: start + len,
            previous,
        };
        // SAFETY: the mapping is fresh, and `next` keeps its start from being handed out.
        Some(unsafe { put(start, region) })
    }
}

/// # Safety
/// `place` must be unused memory of a region, with room for a `T`.
unsafe fn put<T>(place: usize, value: T) -> &'static T {
    // SAFETY: such memory is writable, aligned to a cache line, and mapped while it can be reached.
    unsafe {
        (place as *mut T).write(value);
        &*(place as *const T)
    }
}

/// All of a tracker's private memory.
pub struct Arena {
    /// What only a thread inside the agent uses.
    pub tables: Regions,
    /// What any thread may read at any time. The arena's owner is in the first page of one.
    pub lasting: Regions,
    pub allowance: Allowance,
}

impl Arena {
    pub fn new(layout: &'static Layout, allowance: Allowance) -> Self {
        let tables = Regions::new(layout, FIRST_REGION);
        Arena {
            tables,
            lasting: Regions::new(layout, FIRST_LASTING_REGION),
            allowance,
        }
    }

    /// The arena of a forked child.
    pub fn fork(&self, layout: &'static Layout) -> Option<Self> {
        let allowance = Allowance {
            limit: self.allowance.limit,
            spent: self.allowance.spent().into(),
        };
        Some(Arena {
            tables: self.tables.fork(layout)?,
            lasting: self.lasting.fork(layout)?,
            allowance,
        })
    }

    fn take(&self, regions: &Regions, size: usize) -> Option<usize> {
        self.allowance.spend(size)?;
        regions.take(size)
    }

    fn zeroed<T: Zeroable>(&self, regions: &Regions, len: usize) -> Option<&'static [T]> {
        let start = self.take(regions, size_of::<T>().checked_mul(len)?)?;
        // SAFETY: the memory is fresh, zeroed, aligned to a cache line, and mapped while it can be
        // reached.
        Some(unsafe { core::slice::from_raw_parts(start as *const T, len) })
    }

    pub fn one<T: Zeroable>(&self) -> Option<&'static T> {
        self.slice(1)?.first()
    }

    pub fn one_lasting<T: Zeroable>(&self) -> Option<&'static T> {
        self.zeroed(&self.lasting, 1)?.first()
    }

    pub fn slice<T: Zeroable>(&self, len: usize) -> Option<&'static [T]> {
        self.zeroed(&self.tables, len)
    }

    /// The value in a `slot`, which is made zeroed on first use.
    #[cold]
    pub fn fill<T: Zeroable>(&self, slot: &Slot<T>) -> Option<&'static T> {
        if slot.get().is_none() {
            slot.replace(None, self.one()?);
        }
        slot.get()
    }

    /// Moves `value` into the arena.
    pub fn hold<T>(&self, value: T) -> Option<&'static T> {
        // SAFETY: `take` returned the place, and nothing else has it.
        Some(unsafe { put(self.take(&self.tables, size_of::<T>())?, value) })
    }

    /// Moves the value that `make` builds around this arena into the arena's lasting memory.
    pub fn settle<T>(self, make: impl FnOnce(Arena) -> Option<T>) -> Option<&'static T> {
        let place = self.take(&self.lasting, size_of::<T>())?;
        // SAFETY: `take` returned the place, and nothing else has it.
        Some(unsafe { put(place, make(self)?) })
    }
}
