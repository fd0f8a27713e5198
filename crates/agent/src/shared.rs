//! Hands out records of the ledger.

use crate::arena::Allowance;
use crate::os;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use ledger::{Header, Ledger, Offset, Record};

/// The ledger is made usable in steps of this size, so that the rest counts against no limit.
const COMMIT_STEP: usize = 1 << 20;
/// How much of it is usable at first.
pub const FIRST_LEN: usize = size_of::<Header>().next_multiple_of(COMMIT_STEP);
/// How long a thread that could not make more usable waits to see whether another has.
const GROWTH_MILLISECONDS: u32 = 200;

/// The agent's side of a ledger.
pub struct Shared {
    ledger: Ledger<'static>,
    len: usize,
    next: AtomicUsize,
    committed: AtomicUsize,
}

impl Shared {
    /// Takes over a ledger that is reserved at `base`, unless it is not one or has an owner.
    ///
    /// # Safety
    /// `base` must be the start of a shared mapping of a file of `len` bytes, which nothing else unmaps.
    pub unsafe fn claim(base: usize, len: usize) -> Option<Self> {
        let committed = FIRST_LEN;
        if len < committed || !os::commit(base..base + committed) {
            return None;
        }
        // SAFETY: the header is usable now, and `get` returns only records that are.
        let ledger = unsafe { Ledger::new(base as *const u8, len) }?;
        let header = ledger.header();
        let ours = header.magic.load(Acquire) == ledger::MAGIC
            && header
                .pid
                .compare_exchange(0, os::process_id(), AcqRel, Acquire)
                .is_ok();
        if ours {
            header
                .layout
                .ledger
                .set(base as u64..(base + committed) as u64);
        }
        ours.then(|| Shared {
            ledger,
            len,
            next: size_of::<Header>().into(),
            committed: committed.into(),
        })
    }

    #[inline(always)]
    pub fn header(&self) -> &'static Header {
        self.ledger.header()
    }

    /// The record at an offset that was read from the ledger, and so cannot be trusted.
    pub fn get<T: Record>(&self, offset: Offset) -> Option<&'static T> {
        (offset as usize + size_of::<T>() <= self.committed.load(Acquire))
            .then(|| self.ledger.get(offset))?
    }

    /// The part that is usable.
    pub fn mapping(&self) -> Range<usize> {
        let base = core::ptr::from_ref(self.header()) as usize;
        base..base + self.committed.load(Acquire)
    }

    /// Hands out no more records.
    pub fn close(&self) {
        self.next.store(self.len, Relaxed);
    }

    /// Makes the ledger usable up to `end`.
    #[cold]
    fn reach(&self, end: usize) -> Option<()> {
        let end = end.next_multiple_of(COMMIT_STEP).min(self.len);
        for _ in 0..GROWTH_MILLISECONDS {
            let mapping = self.mapping();
            if mapping.len() >= end || os::extend(mapping.end..mapping.start + end) {
                self.committed.fetch_max(end, AcqRel);
                self.header()
                    .layout
                    .ledger
                    .end
                    .fetch_max((mapping.start + end) as u64, Relaxed);
                return Some(());
            }
            os::pause();
        }
        // Or else every later call would wait as long.
        self.close();
        None
    }

    /// A new, zeroed record.
    pub fn allocate<T: Record>(&self, allowance: &Allowance) -> Option<(Offset, &'static T)> {
        allowance.spend(size_of::<T>())?;
        let fit = |next: usize| {
            Some(next.next_multiple_of(128) + size_of::<T>()).filter(|end| *end <= self.len)
        };
        let start = self
            .next
            .fetch_update(Relaxed, Relaxed, fit)
            .ok()?
            .next_multiple_of(128);
        if start + size_of::<T>() > self.committed.load(Acquire) {
            self.reach(start + size_of::<T>())?;
        }
        Some((start as Offset, self.get(start as Offset)?))
    }
}
