//! Reads the ledger's ring of mapping events, which the agent overwrites without waiting.

use super::Mappings;
use ledger::{Ledger, MAP_EVENTS, MapChange, MapEvent};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

/// A copy of an event, as the ledger has it.
struct Event {
    range: Range<u64>,
    change: u32,
    stack: u32,
}

/// The event with this `number`, unless its slot is not written yet or has been written again.
fn read_slot(slot: &MapEvent, number: u64) -> Option<Event> {
    let stamp = (number + 1) as u32;
    if slot.number.load(Acquire) != stamp {
        return None;
    }
    let event = Event {
        range: slot.span.get(),
        change: slot.change.load(Relaxed),
        stack: slot.stack.load(Relaxed),
    };
    // As with a sequence lock, the copy is whole if the stamp is still the same after it.
    fence(Acquire);
    (slot.number.load(Acquire) == stamp).then_some(event)
}

impl Mappings {
    /// Applies the new events, as made in `tick`.
    pub fn drain(&mut self, ledger: Ledger, tick: u32) {
        self.read_ring(ledger, |slot| {
            // A later recorder learns the tick from there, where zero stands for none.
            slot.read_in.store(tick.saturating_add(1), Relaxed);
            Some(tick)
        });
    }

    /// Goes on after a recorder that had counted all events up to the end of tick `recorded`.
    pub fn resume(&mut self, ledger: Ledger, recorded: u32) {
        self.read_ring(ledger, |slot| {
            let tick = slot.read_in.load(Relaxed).checked_sub(1)?;
            (tick <= recorded).then_some(tick)
        });
        self.tallies.clear();
    }

    /// Applies the next events, up to the first that has no `tick_of` its own.
    fn read_ring(&mut self, ledger: Ledger, tick_of: impl Fn(&MapEvent) -> Option<u32>) {
        let header = ledger.header();
        let count = header.map_count.load(Acquire);
        let was_overtaken = count.wrapping_sub(self.next_event) > MAP_EVENTS as u64;
        if was_overtaken {
            // Memory without an owner is scanned and never accused, which is the safe side.
            self.unmap(&(0..u64::MAX));
            // The older half of the ring is what the agent overwrites next.
            self.next_event = count.saturating_sub(MAP_EVENTS as u64 / 2);
            self.has_gap = true;
        }
        while self.next_event < count {
            let slot = &header.map_events[self.next_event as usize % MAP_EVENTS];
            let Some(event) = read_slot(slot, self.next_event) else {
                return;
            };
            let Some(tick) = tick_of(slot) else {
                return;
            };
            // An event that the program has scribbled on is passed over.
            if let Some(change) = MapChange::from_number(event.change)
                && event.range.start <= event.range.end
            {
                self.apply(event.range, change, event.stack, tick);
            }
            self.next_event += 1;
        }
    }
}
