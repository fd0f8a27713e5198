//! The parts of a tracker that the structures use.

use crate::arena::{Allowance, Arena};
use crate::os;
use crate::shared::Shared;
use crate::stacks::Stacks;
use crate::thread::Threads;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Header, Ledger, Offset, Record};

pub struct Tracker {
    pub ledger: Ledger<'static>,
    pub shared: Shared,
    pub arena: Arena,
    pub stacks: Stacks,
    pub threads: Threads,
    pub pid: u32,
}

impl Tracker {
    pub fn new() -> Option<&'static Tracker> {
        let base = os::map(Ledger::MIN_LEN)?;
        // SAFETY: the memory is zeroed, and lasts as long as the execution.
        let (ledger, shared) = unsafe {
            let ledger = Ledger::new(base as _, Ledger::MIN_LEN)?;
            ledger.header().magic.store(ledger::MAGIC, Relaxed);
            (ledger, Shared::claim(base, Ledger::MIN_LEN)?)
        };
        Arena::new(&ledger.header().layout, Allowance::new(0)).settle(|arena| {
            let stacks = Stacks::new(&arena, None)?;
            Some(Tracker {
                ledger,
                shared,
                arena,
                stacks,
                threads: Threads::new(),
                pid: os::process_id(),
            })
        })
    }

    pub fn record<T: Record>(&self) -> Option<(Offset, &'static T)> {
        self.shared.allocate(&self.arena.allowance)
    }

    pub fn header(&self) -> &'static Header {
        self.shared.header()
    }

    pub fn is_current(&self) -> bool {
        true
    }
}
