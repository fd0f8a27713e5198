//! The agent's mapping of its ledger, from which it hands out records.

use super::arena::{Allowance, CACHE_LINE};
use crate::os;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use ledger::{Header, Ledger, Offset, Record};

/// The ledger is made usable in steps of this size, so that the rest counts against no limit.
const COMMIT_STEP: usize = 1 << 20;
/// How long a thread that could not make more usable waits to see whether another has.
const GROWTH_MILLISECONDS: u32 = 200;

/// The agent's side of a ledger.
pub struct LedgerMap {
    ledger: Ledger<'static>,
    len: usize,
    /// The offset at which the last record ends.
    used: AtomicUsize,
    /// How many bytes are usable.
    committed: AtomicUsize,
}

impl LedgerMap {
    /// How much of a ledger is usable at first.
    pub const FIRST_LEN: usize = size_of::<Header>().next_multiple_of(COMMIT_STEP);

    /// Takes over a ledger that is reserved at `base`, unless it is not one or has an owner.
    ///
    /// # Safety
    /// `base` must be the start of a shared mapping of a file of `len` bytes, which nothing else
    /// unmaps.
    pub unsafe fn claim(base: usize, len: usize) -> Option<Self> {
        let usable = base..base + Self::FIRST_LEN;
        // SAFETY: the caller vouches that these pages are the ledger's.
        if len < Self::FIRST_LEN || !unsafe { os::commit(usable.clone()) } {
            return None;
        }
        // SAFETY: the header is usable now, and `get` returns only records that are.
        let ledger = unsafe { Ledger::new(base as *const u8, len) }?;
        let header = ledger.header();
        if header.magic.load(Acquire) != ledger::MAGIC {
            return None;
        }
        let owner = &header.pid;
        if owner
            .compare_exchange(0, os::process_id(), AcqRel, Acquire)
            .is_err()
        {
            return None;
        }
        header
            .layout
            .ledger
            .set(usable.start as u64..usable.end as u64);
        Some(LedgerMap {
            ledger,
            len,
            used: size_of::<Header>().into(),
            committed: Self::FIRST_LEN.into(),
        })
    }

    #[inline(always)]
    pub fn header(&self) -> &'static Header {
        self.ledger.header()
    }

    /// The record at an offset that was read from the ledger, and so cannot be trusted.
    pub fn get<T: Record>(&self, offset: Offset) -> Option<&'static T> {
        if offset as usize + size_of::<T>() > self.committed.load(Acquire) {
            return None;
        }
        self.ledger.get(offset)
    }

    /// The addresses of the part that is usable.
    pub fn mapping(&self) -> Range<usize> {
        let base = core::ptr::from_ref(self.header()) as usize;
        base..base + self.committed.load(Acquire)
    }

    /// Hands out no more records.
    pub fn close(&self) {
        self.used.store(self.len, Relaxed);
    }

    /// Makes the ledger usable up to the offset `end`.
    #[cold]
    fn commit_up_to(&self, end: usize) -> Option<()> {
        let end = end.next_multiple_of(COMMIT_STEP).min(self.len);
        for _ in 0..GROWTH_MILLISECONDS {
            let mapping = self.mapping();
            let end_address = mapping.start + end;
            // SAFETY: the pages follow the usable part, and are within the ledger's length.
            if mapping.len() >= end || unsafe { os::extend(mapping.end..end_address) } {
                self.committed.fetch_max(end, AcqRel);
                let published = &self.header().layout.ledger;
                published.end.fetch_max(end_address as u64, Relaxed);
                return Some(());
            }
            os::pause();
        }
        // Or else every later call would wait as long.
        self.close();
        None
    }

    /// A new, zeroed record, on cache lines of its own.
    pub fn allocate<T: Record>(&self, allowance: &Allowance) -> Option<(Offset, &'static T)> {
        allowance.spend(size_of::<T>())?;
        let bump = |used: usize| {
            let end = used.next_multiple_of(CACHE_LINE) + size_of::<T>();
            (end <= self.len).then_some(end)
        };
        let used = self.used.fetch_update(Relaxed, Relaxed, bump).ok()?;
        let start = used.next_multiple_of(CACHE_LINE);
        let end = start + size_of::<T>();
        if end > self.committed.load(Acquire) {
            self.commit_up_to(end)?;
        }
        Some((start as Offset, self.get(start as Offset)?))
    }
}
