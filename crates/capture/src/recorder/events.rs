//! Reads a program's first allocations and frees, and pairs them up.

use ledger::Ledger;
use recording::{Change, Event, SiteId};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

#[derive(Default)]
pub struct Events {
    /// How many of the ledger's events were read, and how many of those were kept.
    read: usize,
    kept: u32,
    time: u64,
    /// The event that allocated each block that is still live.
    live: FxHashMap<u64, u32>,
}

impl Events {
    /// The events since the last call. `began` is the clock's value at the recording's time zero.
    pub fn drain(&mut self, ledger: Ledger, began: u64, mut site: impl FnMut(u32) -> SiteId) -> Vec<Event> {
        let mut events = Vec::new();
        let claimed = ledger.header().events.iter().take(ledger.header().event_count.load(Relaxed) as usize);
        for event in claimed.skip(self.read).take_while(|event| event.time.load(Acquire) != 0) {
            self.read += 1;
            let address = event.address.load(Relaxed);
            let change = if event.freed.load(Relaxed) == 0 {
                self.live.insert(address, self.kept);
                Change::Allocated { site: site(event.stack.load(Relaxed)), size: event.size.load(Relaxed) }
            } else {
                let Some(allocation) = self.live.remove(&address) else { continue };
                Change::Freed { back: self.kept - allocation }
            };
            let time = event.time.load(Relaxed).saturating_sub(began).max(self.time);
            events.push(Event { delay: time - self.time, change });
            (self.time, self.kept) = (time, self.kept + 1);
        }
        events
    }

    /// The place in time of the block at `address`, if it was among the first.
    pub fn order(&self, address: u64) -> Option<u32> {
        self.live.get(&address).copied()
    }
}
