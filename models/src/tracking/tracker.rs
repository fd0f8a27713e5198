//! The parts of a tracker that the structures use.

use super::thread::{Thread, Threads};
use crate::memory::{Allowance, Arena, LedgerMap, Storage};
use crate::os;
use crate::tables::Stacks;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Ledger;

pub struct Tracker {
    /// The recorder's view of the ledger.
    pub ledger: Ledger<'static>,
    pub storage: Storage,
    pub stacks: Stacks,
    pub threads: Threads,
    pub pid: u32,
    /// Only the sampler uses these two.
    pub sampling: (),
    pub blocks: (),
}

impl Tracker {
    pub fn new() -> Option<&'static Tracker> {
        let base = os::map(Ledger::MIN_LEN)?;
        // SAFETY: the memory is zeroed, and lasts as long as the execution.
        let ledger = unsafe { Ledger::new(base as _, Ledger::MIN_LEN) }?;
        ledger.header().magic.store(ledger::MAGIC, Relaxed);
        // SAFETY: as above.
        let map = unsafe { LedgerMap::claim(base, Ledger::MIN_LEN) }?;
        Arena::new(&ledger.header().layout, Allowance::new(0)).settle(|arena| {
            Some(Tracker {
                ledger,
                stacks: Stacks::new(&arena, None)?,
                storage: Storage { ledger: map, arena },
                threads: Threads::new(),
                pid: os::process_id(),
                sampling: (),
                blocks: (),
            })
        })
    }

    /// Gives the calling thread its state.
    pub fn join(&'static self) -> Option<&'static Thread> {
        self.threads.as_visitor(|| self.threads.assign(self))
    }
}
