//! The cells and references that the agent's zeroed memory is made of. [`super::Arena`] hands that
//! out.

use crate::os;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use ledger::Zeroable;

/// Declares a struct as [`Zeroable`], and checks at compile time that its fields are.
macro_rules! zeroable {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {
            $($(#[$doc:meta])* $field_vis:vis $field:ident: $type:ty,)*
        }
    ) => {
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
        self.0
            .compare_exchange(Self::raw(old), Self::raw(Some(new)), AcqRel, Acquire)
            .is_ok()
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
        value.map_or(core::ptr::null_mut(), |value| {
            core::ptr::from_ref(value).cast_mut()
        })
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
