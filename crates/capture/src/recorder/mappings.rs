//! Who made each mapping, from the ledger's ring of events.

use ledger::{Ledger, MAP_EVENTS, Owner};
use rangemap::RangeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

#[derive(Default)]
pub struct Mappings {
    owners: RangeMap<u64, Owner>,
    next: u64,
}

impl Mappings {
    pub fn drain(&mut self, ledger: Ledger) {
        let header = ledger.header();
        let count = header.map_count.load(Acquire);
        if count.wrapping_sub(self.next) > MAP_EVENTS as u64 {
            // Events were overwritten. Memory without an owner is scanned, which is the safe side.
            self.owners.clear();
            self.next = count.saturating_sub(MAP_EVENTS as u64 / 2);
        }
        while self.next < count {
            let event = &header.map_events[self.next as usize % MAP_EVENTS];
            let written = || event.number.load(Acquire) == self.next + 1;
            let Some((range, owner)) =
                written().then(|| (event.span.get(), event.owner.load(Relaxed))).filter(|_| written())
            else {
                return;
            };
            match [Owner::Program, Owner::Allocator].into_iter().find(|known| *known as u32 == owner) {
                _ if range.is_empty() => {}
                Some(owner) => self.owners.insert(range, owner),
                None => self.owners.remove(range),
            }
            self.next += 1;
        }
    }

    #[allow(dead_code, reason = "only some platforms hook mappings")]
    pub fn owned_by(&self, owner: Owner) -> impl Iterator<Item = Range<u64>> + '_ {
        self.owners.iter().filter(move |(_, found)| **found == owner).map(|(range, _)| range.clone())
    }
}
