//! Reads a program's first allocations and frees, or all of them in a trace, and pairs them up.

use super::Recorder;
use ledger::{EVENTS, Ledger};
use recording::{BlindSpot, Change, Event, SiteId, Update, Writer};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A trace is held in memory, so it ends at about this many events.
const LONGEST_TRACE: usize = 1 << 25;

#[derive(Default)]
pub struct Events {
    /// How many of the ledger's events were read, and how many of those were kept.
    read: usize,
    kept: u32,
    /// How many slots were given back.
    released: usize,
    time: u64,
    /// The event that allocated each block that is still live.
    live: FxHashMap<u64, u32>,
}

impl Events {
    /// The events since the last call. `began` is the clock's value at the recording's time zero.
    pub fn drain(
        &mut self,
        ledger: Ledger,
        began: u64,
        mut site: impl FnMut(u32) -> Option<SiteId>,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        let (header, first) = (ledger.header(), self.read);
        let claimed = (header.event_count.load(Relaxed) as usize).min(self.released + EVENTS);
        let slots = (first..claimed).map(|number| &header.events[number % EVENTS]);
        for event in slots.take_while(|event| event.time.load(Acquire) != 0) {
            self.read += 1;
            let address = event.address.load(Relaxed);
            let change = if event.freed.load(Relaxed) == 0 {
                let Some(site) = site(event.stack.load(Relaxed)) else {
                    continue;
                };
                self.live.insert(address, self.kept);
                Change::Allocated {
                    site,
                    size: event.size.load(Relaxed),
                }
            } else {
                let Some(allocation) = self.live.remove(&address) else {
                    continue;
                };
                Change::Freed {
                    back: self.kept - allocation,
                }
            };
            let time = event
                .time
                .load(Relaxed)
                .saturating_sub(began)
                .max(self.time);
            events.push(Event {
                delay: time - self.time,
                change,
            });
            (self.time, self.kept) = (time, self.kept + 1);
        }
        if header.trace.load(Relaxed) != 0 && self.read < LONGEST_TRACE {
            (self.released..self.read)
                .for_each(|number| header.events[number % EVENTS].time.store(0, Relaxed));
            self.released = self.read;
            header.events_released.store(self.read as u32, Release);
        } else if self.read >= LONGEST_TRACE {
            header.events_ended.store(1, Relaxed);
        }
        events
    }

    /// Keeps no further event. Those that another recorder read cannot be paired with them.
    pub fn end(&mut self, ledger: Ledger) {
        self.read = EVENTS;
        ledger.header().events_ended.store(1, Relaxed);
    }

    /// The place in time of the block at `address`, if it was among the first.
    pub fn order(&self, address: u64) -> Option<u32> {
        self.live.get(&address).copied()
    }
}

impl Recorder {
    /// Records the new events, and the stacks that were met so far.
    pub(super) fn drain_events(&mut self, writer: &mut Writer) {
        let ledger = self.shared.ledger();
        let site = |stack| {
            (!self.stacks.feeds_a_pool(ledger, stack))
                .then(|| self.stacks.site(ledger, writer, stack))
        };
        let events = self.events.drain(ledger, self.began, site);
        self.stacks.flush(writer);
        if !events.is_empty() {
            if self.events.read == EVENTS && ledger.header().trace.load(Relaxed) == 0 {
                self.shared.discard_events();
                self.events.live.shrink_to_fit();
            }
            writer.update(self.process, Update::Events(events));
        }
    }

    /// Makes room in a trace's ring, which fills long before a tick ends.
    pub fn drain_trace(&mut self, writer: &mut Writer) {
        if self.shared.ledger().header().trace.load(Relaxed) != 0 {
            self.drain_events(writer);
        }
    }

    /// Says so if a trace lacks events.
    pub fn trace_gap(&self) -> Option<BlindSpot> {
        let (header, events) = (self.shared.ledger().header(), self.events.kept);
        let why = match self.events.read {
            LONGEST_TRACE.. => "which is the most that a trace holds",
            _ => "because unbury did not read them in time",
        };
        let message = format!(
            "The trace lost every event after the first {events}, {why}. Totals and findings are whole, but ranges grow to whole ticks. Trace a shorter run for exact ones."
        );
        (header.trace.load(Relaxed) != 0 && header.events_ended.load(Relaxed) != 0)
            .then(|| BlindSpot::minor("trace_incomplete", message))
    }
}
