//! The two kinds of memory that a table is made of, and the ledger's clock.

use super::arena::Arena;
use super::ledger_map::LedgerMap;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use ledger::table::MAX_TICK;
use ledger::{Header, Offset, Record};

/// All the memory of one tracking of one process.
pub struct Storage {
    pub ledger: LedgerMap,
    pub arena: Arena,
}

impl Storage {
    /// A new, zeroed record of the ledger.
    pub fn new_record<T: Record>(&self) -> Option<(Offset, &'static T)> {
        self.ledger.allocate(&self.arena.allowance)
    }

    #[inline(always)]
    pub fn header(&self) -> &'static Header {
        self.ledger.header()
    }

    /// The ledger's clock: the tick in the low half, and the number of the last [`Storage::alert`]
    /// in the high half. It is never zero, and never what another ledger has had.
    #[inline(always)]
    pub fn stamp(&self) -> u64 {
        self.header().clock.load(Acquire)
    }

    /// The current interval of the recording. The recorder advances it.
    #[inline(always)]
    pub fn tick(&self) -> u32 {
        self.stamp() as u32 & MAX_TICK
    }

    /// Changes the stamp, which takes every thread off the fast path until it has caught up.
    pub fn alert(&self) {
        static ALERTS: AtomicU32 = AtomicU32::new(1);
        let high_half = u64::from(ALERTS.fetch_add(1, Relaxed)) << 32;
        let with_alert = |clock: u64| Some(high_half | u64::from(clock as u32));
        let _ = self
            .header()
            .clock
            .fetch_update(SeqCst, Relaxed, with_alert);
    }
}
