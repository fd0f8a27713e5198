//! Advances the ledger's clock, and turns what the threads did in a tick into the recording's rows.

use super::journals::Delta;
use super::{Recorder, ledger_stacks};
use ledger::root;
use ledger::table::MAX_TICK;
use recording::{Amount, Counter, Resource, Row, SiteId, Tick, Update, Writer};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// A tick lasts this fraction of the time so far, within these bounds.
const TICKS_PER_AGE: u32 = 32;
pub const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// Sampled allocations are too few for the shortest tick.
const SHORTEST_SAMPLED_TICK: Duration = Duration::from_millis(150);
/// The longest tick doubles after every so many, so that their numbers last for years.
const TICKS_PER_DOUBLING: u32 = 1 << 21;
/// The memory limit is read in one tick of this many.
const TICKS_PER_LIMIT: u32 = 8;
/// What the process has read and written is looked at once in this many ticks. Only seconds matter
/// there.
const TICKS_PER_INPUT: u32 = 3;

/// What the journals had for a tick, apart from the heap's rows.
#[derive(Default)]
struct BesideHeap {
    /// Frees of blocks that this process was not seen to allocate.
    unknown_frees: Amount,
    /// The rows of threads and handles.
    resources: Vec<(Resource, Row)>,
}

impl Recorder {
    /// Sets the end of the tick that has just begun.
    pub(super) fn schedule_tick(&mut self) {
        let longest = LONGEST_TICK * (1 << (self.tick / TICKS_PER_DOUBLING));
        let shortest = if self.is_sampled() {
            SHORTEST_SAMPLED_TICK
        } else {
            SHORTEST_TICK
        };
        let age = self.elapsed();
        self.tick_due = age + (age / TICKS_PER_AGE).clamp(shortest, longest);
    }

    /// Starts a new tick, and records the one before.
    pub fn end_tick(&mut self, writer: &mut Writer) {
        self.end_tick_at(self.now(), writer);
    }

    /// The same, with `end` as the time at which the tick ended.
    pub(super) fn end_tick_at(&mut self, end: u64, writer: &mut Writer) {
        self.drain_mappings();
        let number = self.advance_clock();
        let beside_heap = self.drain_journals(number, writer);
        self.pace(end, writer);
        self.end_resource_ticks(number, end, beside_heap.resources, writer);
        self.drain_events(writer);

        let sample = self.sample_counters(end);
        let private_bytes = match &sample {
            Some(sample) => sample.values[Counter::PrivateBytes as usize],
            None => self.counters.private_bytes(self.pid),
        };
        let tick = Tick {
            unknown_frees: beside_heap.unknown_frees,
            private_bytes,
            ..Tick::new(number, end, &mut self.rows)
        };
        writer.update(self.process, Update::Tick(tick));

        let mut updates = Vec::new();
        let thread_names = self.thread_names.take_new();
        if !thread_names.is_empty() {
            updates.push(Update::Threads(thread_names));
        }
        updates.extend(sample.map(Update::Sample));
        if number % TICKS_PER_LIMIT == 1 {
            updates.extend(self.counters.limit(self.pid));
        }
        if number % TICKS_PER_INPUT == TICKS_PER_INPUT - 1 {
            updates.extend(self.inputs.poll(self.pid, end));
            self.outputs.poll(self.pid, end);
        }
        for update in updates {
            writer.update(self.process, update);
        }
    }

    /// Has the agent count in the next tick. Returns the number of the one that has ended.
    fn advance_clock(&mut self) -> u32 {
        let ended = self.tick;
        self.tick += 1;
        // A block's cell has no room for a later birth tick, so the agent's clock stops there.
        let step = u64::from(self.tick <= MAX_TICK);
        self.header().clock.fetch_add(step, SeqCst);
        ended
    }

    /// Reads the journals to the end of tick `number`, and leaves the heap's part in `self.rows`.
    fn drain_journals(&mut self, number: u32, writer: &mut Writer) -> BesideHeap {
        let ledger = self.shared.ledger();
        let mut beside_heap = BesideHeap::default();
        self.rows.clear();
        self.journals.drain(ledger, number, |delta| {
            let stack = delta.stack;
            if stack == root::COMPLETE || ledger_stacks::is_inherited(ledger, stack) {
                beside_heap.unknown_frees += delta.freed;
                return;
            }
            if let Some((resource, site)) = self.stacks.marked_site(ledger, writer, stack) {
                beside_heap
                    .resources
                    .push((resource, row(site, number, &delta)));
                return;
            }
            if self.stacks.feeds_a_pool(ledger, stack) {
                return;
            }
            let site = self.stacks.site(ledger, writer, stack);
            self.allocations = self.allocations.saturating_add(delta.allocated.blocks);
            self.frees = self.frees.saturating_add(delta.freed.blocks);
            let keeps_blocks = delta.allocated.blocks > delta.freed.blocks;
            // The main thread has the program's name, which says nothing.
            if keeps_blocks && delta.thread != self.pid {
                self.thread_names.note(self.pid, delta.thread, site);
            }
            self.rows.push(row(site, number, &delta));
        });
        beside_heap
    }
}

/// A row of tick `number`. No block in it was born later, whatever the ledger says.
fn row(site: SiteId, number: u32, delta: &Delta) -> Row {
    Row {
        site,
        born: delta.born.min(number),
        allocated: delta.allocated,
        freed: delta.freed,
    }
}
