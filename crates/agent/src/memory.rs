//! The agent's private memory: zeroed, mapped lazily, and never reused.
//!
//! So a `&'static` to it is sound for as long as any thread can reach it. A platform gives it back
//! only when it has made sure that none does, or leaves zeros in its place.

use crate::os;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use ledger::{Layout, Zeroable};

const FIRST_REGION: usize = 4 << 20;
/// What is left of the last region is wasted, which matters where addresses have 32 bits.
const LARGEST_REGION: usize = if usize::BITS > 32 { 256 << 20 } else { FIRST_REGION };

/// Declares a struct as [`Zeroable`], and checks at compile time that its fields are.
macro_rules! zeroable {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field_vis:vis $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        $vis struct $name { $($(#[$doc])* $field_vis $field: $type,)* }
        // SAFETY: the assertion below proves that every field is zeroable.
        unsafe impl ledger::Zeroable for $name {}
        const _: () = { $($crate::memory::assert_zeroable::<$type>();)* };
    };
}
pub(crate) use zeroable;

pub const fn assert_zeroable<T: Zeroable>() {}

/// A value that only the owning thread touches.
#[repr(transparent)]
pub struct Local<T>(core::cell::Cell<T>);

impl<T> core::ops::Deref for Local<T> {
    type Target = core::cell::Cell<T>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

// SAFETY: zero is an integer.
unsafe impl Zeroable for Local<u64> {}
// SAFETY: zero is an integer.
unsafe impl Zeroable for Local<u32> {}
// SAFETY: zero is an integer.
unsafe impl Zeroable for Local<usize> {}
// SAFETY: a null reference is guaranteed to be `None`.
unsafe impl<T> Zeroable for Local<Option<&'static T>> {}

/// A slice that only the owning thread touches. It starts empty.
pub struct LocalSlice<T: 'static> {
    start: core::cell::Cell<*const T>,
    len: Local<usize>,
}

// SAFETY: zero is a null pointer and an empty length.
unsafe impl<T> Zeroable for LocalSlice<T> {}

impl<T: Zeroable> LocalSlice<T> {
    #[inline(always)]
    pub fn get(&self) -> &'static [T] {
        match self.len.get() {
            0 => &[],
            // SAFETY: `replace` stored the start and the length of one static slice.
            len => unsafe { core::slice::from_raw_parts(self.start.get(), len) },
        }
    }

    /// One item. This is shorter than going through [`LocalSlice::get`], where that counts.
    #[inline(always)]
    pub fn at(&self, index: usize) -> Option<&'static T> {
        // SAFETY: as above, and the index is in range.
        (index < self.len.get()).then(|| unsafe { &*self.start.get().add(index) })
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.get()
    }

    /// Switches to `new`, and gives the old slice's pages back to the system.
    pub fn replace(&self, new: &'static [T]) {
        discard(self.get());
        self.start.set(new.as_ptr());
        self.len.set(new.len());
    }
}

/// A reference that any thread may set. It starts empty.
#[repr(transparent)]
pub struct Slot<T>(AtomicPtr<T>);

// SAFETY: zero is the null pointer.
unsafe impl<T> Zeroable for Slot<T> {}

impl<T> Slot<T> {
    pub const fn empty() -> Self {
        Slot(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the slot only ever holds null or a static reference.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        self.0.store(Self::raw(value), Release);
    }

    /// Replaces `old` with `new`, unless another thread got there first.
    pub fn replace(&self, old: Option<&'static T>, new: &'static T) -> bool {
        self.0.compare_exchange(Self::raw(old), Self::raw(Some(new)), AcqRel, Acquire).is_ok()
    }

    /// Makes `item` the head of the list that starts here, given its link to the next.
    pub fn push(&self, item: &'static T, next: &Slot<T>) {
        loop {
            let head = self.get();
            next.set(head);
            if self.replace(head, item) {
                return;
            }
        }
    }

    fn raw(value: Option<&'static T>) -> *mut T {
        value.map_or(core::ptr::null_mut(), |value| core::ptr::from_ref(value).cast_mut())
    }
}

impl<T: Zeroable> Slot<T> {
    /// The value, which is made zeroed on first use.
    #[cold]
    pub fn fill(&self, arena: &Arena) -> Option<&'static T> {
        if self.get().is_none() {
            self.replace(None, arena.one()?);
        }
        self.get()
    }
}

/// Gives the whole pages of `items` back to the system. They then read as zero, or as before.
pub fn discard<T: Zeroable>(items: &'static [T]) {
    let start = (items.as_ptr() as usize).next_multiple_of(os::PAGE);
    let end = (items.as_ptr() as usize + size_of_val(items)) & !(os::PAGE - 1);
    if start < end {
        // SAFETY: the pages hold only zeroable values, which are shared and so interior-mutable.
        unsafe { os::discard(start..end) };
    }
}

struct Region {
    next: AtomicUsize,
    end: usize,
    previous: Option<&'static Region>,
}

/// How much more memory the agent may take. Untouched pages count too, so it errs on the safe side.
pub struct Allowance(AtomicUsize);

impl Allowance {
    /// A limit of zero is none.
    pub fn new(limit: u64) -> Self {
        Allowance(usize::try_from(limit).ok().filter(|limit| *limit != 0).unwrap_or(usize::MAX).into())
    }

    pub fn spend(&self, bytes: usize) -> Option<()> {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).ok().map(drop)
    }
}

/// A lock-free bump allocator. It lists its regions in the ledger, so that the scanner skips them.
pub struct Arena {
    region: Slot<Region>,
    layout: &'static Layout,
    pub allowance: Allowance,
}

impl Arena {
    pub fn new(layout: &'static Layout, allowance: Allowance) -> Self {
        Arena { region: Slot::empty(), layout, allowance }
    }

    /// The arena of a forked child. It keeps this one's regions, and begins a new one.
    pub fn fork(&self, layout: &'static Layout) -> Option<Self> {
        let child = Arena::new(layout, Allowance(self.allowance.0.load(Relaxed).into()));
        self.regions().try_for_each(|region| child.list(region))?;
        child.region.set(Some(child.map_region(FIRST_REGION, self.region.get())?));
        Some(child)
    }

    fn list(&self, region: Range<usize>) -> Option<()> {
        let span = self.layout.regions.get(self.layout.region_count.fetch_add(1, Relaxed) as usize)?;
        span.set(region.start as u64..region.end as u64);
        Some(())
    }

    pub fn one<T: Zeroable>(&self) -> Option<&'static T> {
        self.slice(1)?.first()
    }

    pub fn slice<T: Zeroable>(&self, len: usize) -> Option<&'static [T]> {
        let start = self.take(size_of::<T>().checked_mul(len)?)?;
        // SAFETY: the memory is fresh, zeroed, aligned to a cache line and never unmapped.
        Some(unsafe { core::slice::from_raw_parts(start as *const T, len) })
    }

    /// Moves `value` into the arena.
    pub fn hold<T>(&self, value: T) -> Option<&'static T> {
        // SAFETY: `take` returned the place, and nothing else has it.
        Some(unsafe { Self::put(self.take(size_of::<T>())?, value) })
    }

    /// Moves the value that `make` builds around this arena into the arena's own memory.
    pub fn settle<T>(self, make: impl FnOnce(Arena) -> Option<T>) -> Option<&'static T> {
        let place = self.take(size_of::<T>())?;
        // SAFETY: `take` returned the place, and nothing else has it.
        Some(unsafe { Self::put(place, make(self)?) })
    }

    /// # Safety
    /// `place` must be unused memory of this arena, with room for a `T`.
    unsafe fn put<T>(place: usize, value: T) -> &'static T {
        // SAFETY: arena memory is writable, aligned to a cache line and never unmapped.
        unsafe {
            (place as *mut T).write(value);
            &*(place as *const T)
        }
    }

    /// The address ranges, newest first. The arena's owner is in the first page of one. Each may
    /// be unmapped as soon as it is returned.
    pub fn regions(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        core::iter::successors(self.region.get(), |region| region.previous)
            .map(|region| core::ptr::from_ref(region) as usize..region.end)
    }

    fn take(&self, size: usize) -> Option<usize> {
        self.allowance.spend(size)?;
        // Starting every table on a page would make their first lines compete for one cache set.
        let align = if size >= 16 * os::PAGE { os::PAGE } else { 128 };
        loop {
            let current = self.region.get();
            if let Some(region) = current {
                let fit =
                    |next: usize| Some(next.next_multiple_of(align) + size).filter(|end| *end <= region.end);
                if let Ok(next) = region.next.fetch_update(Relaxed, Relaxed, fit) {
                    let start = next.next_multiple_of(align);
                    return os::prepare(start..start + size).then_some(start);
                }
            }
            // If another thread wins, this region stays untouched and costs only addresses.
            self.region.replace(current, self.map_region(size + os::PAGE, current)?);
        }
    }

    fn map_region(&self, at_least: usize, previous: Option<&'static Region>) -> Option<&'static Region> {
        let count = self.layout.region_count.load(Relaxed);
        let at_least = at_least.next_multiple_of(os::PAGE);
        let wanted = (FIRST_REGION << (count / 2).min(8)).min(LARGEST_REGION).max(at_least);
        if count as usize >= self.layout.regions.len() {
            return None;
        }
        let (start, len) = [wanted, at_least].into_iter().find_map(|len| Some((os::map(len)?, len)))?;
        os::prepare(start..start + os::PAGE).then_some(())?;
        self.list(start..start + len)?;
        let region =
            Region { next: AtomicUsize::new(start + size_of::<Region>()), end: start + len, previous };
        // SAFETY: the mapping is fresh, and `next` keeps its start from being handed out.
        Some(unsafe { Self::put(start, region) })
    }
}
