//! Reads a program's first allocations and frees, or all of them in a trace, and pairs them up.

use super::Recorder;
use crate::blind;
use ledger::{EVENTS, Header, Ledger};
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
    /// The time of the last event that was kept.
    time: u64,
    /// The event that allocated each block that is still live.
    live: FxHashMap<u64, u32>,
}

fn is_tracing(header: &Header) -> bool {
    header.trace.load(Relaxed) != 0
}

impl Events {
    /// The events since the last call. `began` is the clock's value at the recording's time zero.
    /// An allocation whose stack has no `site` is left out.
    fn drain(
        &mut self,
        header: &Header,
        began: u64,
        mut site: impl FnMut(u32) -> Option<SiteId>,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        let claimed = header.event_count.load(Relaxed) as usize;
        let with_a_slot = claimed.min(self.released + EVENTS);
        for number in self.read..with_a_slot {
            let slot = &header.events[number % EVENTS];
            let is_written = slot.time.load(Acquire) != 0;
            if !is_written {
                break;
            }
            self.read += 1;
            let Some(change) = self.pair_up(slot, &mut site) else {
                continue;
            };
            // Threads do not claim their slots in the order of their times.
            let time = slot.time.load(Relaxed).saturating_sub(began).max(self.time);
            events.push(Event {
                delay: time - self.time,
                change,
            });
            self.time = time;
            self.kept += 1;
        }
        if self.read >= LONGEST_TRACE {
            header.events_ended.store(1, Relaxed);
        } else if is_tracing(header) {
            self.release(header);
        }
        events
    }

    /// What an event means. `None` for one that is left out, as is the free of an unknown block.
    fn pair_up(
        &mut self,
        slot: &ledger::Event,
        site: impl FnOnce(u32) -> Option<SiteId>,
    ) -> Option<Change> {
        let address = slot.address.load(Relaxed);
        if slot.freed.load(Relaxed) != 0 {
            let allocation = self.live.remove(&address)?;
            let back = self.kept - allocation;
            return Some(Change::Freed { back });
        }
        let site = site(slot.stack.load(Relaxed))?;
        self.live.insert(address, self.kept);
        let size = slot.size.load(Relaxed);
        Some(Change::Allocated { site, size })
    }

    /// Gives the slots that were read back to the agent.
    fn release(&mut self, header: &Header) {
        for number in self.released..self.read {
            header.events[number % EVENTS].time.store(0, Relaxed);
        }
        self.released = self.read;
        header.events_released.store(self.read as u32, Release);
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
            if self.stacks.feeds_a_pool(ledger, stack) {
                return None;
            }
            Some(self.stacks.site(ledger, writer, stack))
        };
        let events = self.events.drain(ledger.header(), self.began, site);
        self.stacks.flush(writer);
        if events.is_empty() {
            return;
        }
        let were_the_last = self.events.read == EVENTS && !is_tracing(ledger.header());
        if were_the_last {
            self.shared.discard_events();
            self.events.live.shrink_to_fit();
        }
        writer.update(self.process, Update::Events(events));
    }

    /// Makes room in a trace's ring, which fills long before a tick ends.
    pub fn drain_trace(&mut self, writer: &mut Writer) {
        if is_tracing(self.header()) {
            self.drain_events(writer);
        }
    }

    /// Says so if a trace lacks events.
    pub fn trace_gap(&self) -> Option<BlindSpot> {
        let header = self.header();
        if !is_tracing(header) || header.events_ended.load(Relaxed) == 0 {
            return None;
        }
        let is_full = self.events.read >= LONGEST_TRACE;
        Some(blind::trace_incomplete(self.events.kept, is_full))
    }
}
