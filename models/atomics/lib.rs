//! Stands in for `core`, so that unchanged code runs under loom.
//!
//! The agent lays atomics over zeroed pages, which loom's own types do not allow. These have the
//! real size, and are plain integers until [`race`] is called. From then on each gets one of loom's
//! atomics at its first use, and its memory holds only that one's number.

pub use core::*;
use std::cell::RefCell;
use std::rc::Rc;

/// The high bits of a word that holds a number. No test uses such a value.
const MARK: u64 = 0xa70e;

#[derive(Default)]
struct Pool {
    /// Made in advance, because loom takes an atomic's making for a write by that thread.
    cells: Vec<Rc<loom::sync::atomic::AtomicU64>>,
    /// For each that is in use, the value that its zero stands for.
    first_values: Vec<u64>,
}

// All of loom's threads run on one of the system's.
std::thread_local!(static POOL: RefCell<Pool> = RefCell::default());

/// Runs `work` with up to `atomics` of them in loom's hands. What it touched is of no use
/// afterwards.
pub fn race(atomics: usize, work: impl FnOnce()) {
    POOL.set(Pool {
        cells: (0..atomics).map(|_| Rc::default()).collect(),
        first_values: Vec::new(),
    });
    work();
    POOL.take();
}

/// Loom's atomic for the word that holds `bits`, which this replaces, and what its values are XORed
/// with.
fn cell(bits: &mut u64) -> Option<(Rc<loom::sync::atomic::AtomicU64>, u64)> {
    POOL.with_borrow_mut(|pool| {
        if pool.cells.is_empty() {
            return None;
        }
        if *bits >> 16 != MARK {
            pool.first_values.push(*bits);
            *bits = MARK << 16 | (pool.first_values.len() as u64 - 1);
        }
        let number = *bits as u16 as usize;
        Some((
            pool.cells
                .get(number)
                .expect("the race has too few atomics")
                .clone(),
            pool.first_values[number],
        ))
    })
}

pub mod sync {
    pub mod atomic {
        use core::sync::atomic as real;
        pub use real::{AtomicBool, AtomicU8, Ordering, compiler_fence};

        macro_rules! integers {
            ($($name:ident $type:ty;)*) => {$(
                #[repr(transparent)]
                pub struct $name(real::$name);

                impl From<$type> for $name {
                    fn from(value: $type) -> Self {
                        Self::new(value)
                    }
                }

                #[allow(clippy::unnecessary_cast, reason = "one of the types is u64")]
                impl $name {
                    pub const fn new(value: $type) -> Self {
                        Self(real::$name::new(value))
                    }

                    fn cell(&self) -> Option<(std::rc::Rc<loom::sync::atomic::AtomicU64>, u64)> {
                        let mut bits = self.0.load(Ordering::Relaxed) as u64;
                        let cell = crate::cell(&mut bits)?;
                        self.0.store(bits as $type, Ordering::Relaxed);
                        Some(cell)
                    }

                    pub fn load(&self, order: Ordering) -> $type {
                        match self.cell() {
                            Some((cell, key)) => (cell.load(order) ^ key) as $type,
                            None => self.0.load(order),
                        }
                    }

                    pub fn store(&self, value: $type, order: Ordering) {
                        match self.cell() {
                            Some((cell, key)) => cell.store(value as u64 ^ key, order),
                            None => self.0.store(value, order),
                        }
                    }

                    pub fn compare_exchange(
                        &self,
                        old: $type,
                        new: $type,
                        set: Ordering,
                        get: Ordering,
                    ) -> Result<$type, $type> {
                        let Some((cell, key)) = self.cell() else {
                            return self.0.compare_exchange(old, new, set, get);
                        };
                        let plain = |value| (value ^ key) as $type;
                        cell.compare_exchange(old as u64 ^ key, new as u64 ^ key, set, get)
                            .map(plain)
                            .map_err(plain)
                    }

                    pub fn fetch_update(
                        &self,
                        set: Ordering,
                        get: Ordering,
                        mut step: impl FnMut($type) -> Option<$type>,
                    ) -> Result<$type, $type> {
                        let mut old = self.load(get);
                        loop {
                            match self.compare_exchange(old, step(old).ok_or(old)?, set, get) {
                                Err(found) => old = found,
                                done => return done,
                            }
                        }
                    }

                    fn change(&self, order: Ordering, step: impl Fn($type) -> $type) -> $type {
                        self.fetch_update(order, Ordering::Relaxed, |old| Some(step(old)))
                            .expect("the step never declines")
                    }

                    pub fn fetch_add(&self, value: $type, order: Ordering) -> $type {
                        self.change(order, |old| old.wrapping_add(value))
                    }

                    pub fn fetch_sub(&self, value: $type, order: Ordering) -> $type {
                        self.change(order, |old| old.wrapping_sub(value))
                    }

                    pub fn fetch_max(&self, value: $type, order: Ordering) -> $type {
                        self.change(order, |old| old.max(value))
                    }

                    pub fn swap(&self, value: $type, order: Ordering) -> $type {
                        self.change(order, |_| value)
                    }
                }
            )*};
        }
        integers!(AtomicU32 u32; AtomicU64 u64; AtomicUsize usize;);

        #[repr(transparent)]
        pub struct AtomicPtr<T>(AtomicUsize, core::marker::PhantomData<real::AtomicPtr<T>>);

        impl<T> AtomicPtr<T> {
            /// A constant cannot turn any other pointer into a number.
            pub const fn new(null: *mut T) -> Self {
                assert!(null.is_null());
                Self(AtomicUsize::new(0), core::marker::PhantomData)
            }

            pub fn load(&self, order: Ordering) -> *mut T {
                self.0.load(order) as _
            }

            pub fn store(&self, value: *mut T, order: Ordering) {
                self.0.store(value as _, order);
            }

            pub fn compare_exchange(
                &self,
                old: *mut T,
                new: *mut T,
                set: Ordering,
                get: Ordering,
            ) -> Result<*mut T, *mut T> {
                self.0
                    .compare_exchange(old as _, new as _, set, get)
                    .map(|old| old as _)
                    .map_err(|old| old as _)
            }
        }
    }
}
