//! Hands out records of the ledger.

use crate::memory::Allowance;
use crate::os;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use ledger::{Header, Ledger, Offset, Record};

/// The ledger is made usable in steps of this size, so that `mlockall` does not fill all of it.
const COMMIT_STEP: usize = 1 << 20;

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
    /// `base..base + len` must be a shared mapping that nothing else unmaps.
    pub unsafe fn claim(base: usize, len: usize) -> Option<Self> {
        let committed = size_of::<Header>().next_multiple_of(COMMIT_STEP);
        if len < committed || !os::commit(base..base + committed) {
            return None;
        }
        // SAFETY: the header is usable now, and `get` returns only records that are.
        let ledger = unsafe { Ledger::new(base as *const u8, len) }?;
        let header = ledger.header();
        let ours = header.magic.load(Acquire) == ledger::MAGIC
            && header.pid.compare_exchange(0, os::process_id(), AcqRel, Acquire).is_ok();
        ours.then(|| Shared { ledger, len, next: size_of::<Header>().into(), committed: committed.into() })
    }

    #[inline(always)]
    pub fn header(&self) -> &'static Header {
        self.ledger.header()
    }

    /// The record at an offset that was read from the ledger, and so cannot be trusted.
    pub fn get<T: Record>(&self, offset: Offset) -> Option<&'static T> {
        (offset as usize + size_of::<T>() <= self.committed.load(Acquire)).then(|| self.ledger.get(offset))?
    }

    /// Hands out no more records. Returns the mapping, and the length of the part that has any.
    pub fn close(&self) -> (Range<usize>, usize) {
        self.next.store(self.len, Relaxed);
        let base = core::ptr::from_ref(self.header()) as usize;
        (base..base + self.len, self.committed.load(Acquire))
    }

    /// A new, zeroed record.
    pub fn allocate<T: Record>(&self, allowance: &Allowance) -> Option<(Offset, &'static T)> {
        allowance.spend(size_of::<T>())?;
        let fit =
            |next: usize| Some(next.next_multiple_of(128) + size_of::<T>()).filter(|end| *end <= self.len);
        let start = self.next.fetch_update(Relaxed, Relaxed, fit).ok()?.next_multiple_of(128);
        let committed = self.committed.load(Acquire);
        if start + size_of::<T>() > committed {
            let end = (start + size_of::<T>()).next_multiple_of(COMMIT_STEP).min(self.len);
            let base = core::ptr::from_ref(self.header()) as usize;
            if !os::commit(base + committed..base + end) {
                return None;
            }
            self.committed.fetch_max(end, AcqRel);
        }
        Some((start as Offset, self.get(start as Offset)?))
    }
}
