//! Records one program image from its ledger.

mod events;
mod heaps;
mod journals;
mod mappings;
mod scanning;
mod stacks;
mod threads;

pub use mappings::Mappings;
pub use scanning::When;

use crate::blind;
use crate::os::{self, SharedLedger};
use events::Events;
use journals::Journals;
use ledger::root;
use ledger::table::MAX_TICK;
use recording::{Amount, BlindSpot, Entry, Identity, Row, Sample, Tick, Update, Writer};
use stacks::Stacks;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use threads::Threads;

/// A tick lasts this fraction of the time so far, within these bounds.
const TICKS_PER_AGE: u32 = 32;
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// Counters are sampled at most this often, and in about this fraction of the time.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(100);
const SAMPLE_SHARE: u32 = 200;
/// The memory limit is read in one tick of this many.
const TICKS_PER_LIMIT: u32 = 8;

pub struct Recorder {
    shared: SharedLedger,
    /// The index of the process in the recording.
    pub process: usize,
    pid: u32,
    began: u64,
    tick: u32,
    tick_due: Duration,
    sample_due: Duration,
    is_child: bool,
    allocations: u64,
    frees: u64,
    threads: Threads,
    rows: Vec<Row>,
    journals: Journals,
    stacks: Stacks,
    events: Events,
    mappings: Mappings,
}

impl Recorder {
    /// Adds the process to the recording.
    pub fn new(shared: SharedLedger, identity: Identity, is_child: bool, writer: &mut Writer) -> Self {
        let (pid, process) = (identity.pid, writer.recording().processes.len());
        writer.push(Entry::Process(identity));
        let (rows, journals, events, mappings) = Default::default();
        let (began, stacks) = (shared.created(), Stacks::new(pid, process));
        Recorder {
            shared,
            process,
            pid,
            began,
            tick: 0,
            tick_due: SHORTEST_TICK,
            sample_due: Duration::ZERO,
            is_child,
            allocations: 0,
            frees: 0,
            threads: Threads::default(),
            rows,
            journals,
            stacks,
            events,
            mappings,
        }
    }

    fn elapsed(&self) -> Duration {
        Duration::from_nanos(os::now().saturating_sub(self.began))
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(&mut self, writer: &mut Writer) -> Duration {
        self.shared.ledger().header().mailbox.heartbeat.fetch_add(1, Relaxed);
        self.mappings.drain(self.shared.ledger());
        if self.elapsed() >= self.tick_due {
            self.end_tick(writer);
            writer.flush();
            // Late ticks get longer, so that their numbers last for years.
            let longest = LONGEST_TICK * (1 << (self.tick >> 21));
            self.tick_due = self.elapsed() + (self.elapsed() / TICKS_PER_AGE).clamp(SHORTEST_TICK, longest);
        }
        self.tick_due.saturating_sub(self.elapsed())
    }

    pub fn live_blocks(&self) -> u64 {
        self.allocations.saturating_sub(self.frees)
    }

    /// Starts a new tick, and records the one before.
    pub fn end_tick(&mut self, writer: &mut Writer) {
        self.end_tick_at(self.elapsed().as_nanos() as u64, writer);
    }

    fn end_tick_at(&mut self, end: u64, writer: &mut Writer) {
        let (ledger, number) = (self.shared.ledger(), self.tick);
        self.tick += 1;
        ledger.header().clock.fetch_add((self.tick <= MAX_TICK).into(), SeqCst);
        let mut unknown_frees = Amount::default();
        self.rows.clear();
        self.journals.drain(ledger, number, |gain| {
            self.allocations = self.allocations.saturating_add(gain.allocated.blocks);
            if gain.stack == root::COMPLETE {
                unknown_frees += gain.freed;
            } else {
                let site = self.stacks.site(ledger, writer, gain.stack);
                self.frees = self.frees.saturating_add(gain.freed.blocks);
                // The main thread has the program's name, which says nothing.
                if gain.allocated.blocks > gain.freed.blocks && gain.thread != self.pid {
                    self.threads.note(self.pid, gain.thread, site);
                }
                self.rows.push(Row {
                    site,
                    born: gain.born.min(number),
                    allocated: gain.allocated,
                    freed: gain.freed,
                });
            }
        });
        self.drain_events(writer);
        writer.update(
            self.process,
            Update::Tick(Tick {
                unknown_frees,
                private_bytes: os::private_bytes(self.pid),
                ..Tick::new(number, end, &mut self.rows)
            }),
        );
        let sample = self.sample(end);
        let limit = (number % TICKS_PER_LIMIT == 1).then(|| os::limit(self.pid)).flatten();
        let threads = Some(self.threads.take()).filter(|threads| !threads.is_empty()).map(Update::Threads);
        [threads, sample.map(Update::Sample), limit.map(Update::Limit)]
            .into_iter()
            .flatten()
            .for_each(|update| writer.update(self.process, update));
    }

    /// The system's counters, unless they were read a moment ago.
    fn sample(&mut self, time: u64) -> Option<Sample> {
        let start = self.elapsed();
        (start >= self.sample_due).then_some(())?;
        let values = os::Census::take().counters(self.pid);
        self.sample_due = start + SHORTEST_SAMPLE.max((self.elapsed() - start) * SAMPLE_SHARE);
        Some(Sample { time, values: values? })
    }

    /// What the agent missed so far.
    pub fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> + use<> {
        let header = self.shared.ledger().header();
        let dropped = header.counts.dropped.load(Relaxed);
        let damaged =
            self.journals.damaged || self.stacks.damaged || header.magic.load(Relaxed) != ledger::MAGIC;
        [(dropped > 0 && !damaged).then(|| blind::dropped(dropped)), damaged.then(blind::damaged_ledger)]
            .into_iter()
            .flatten()
    }

    /// Takes what is left in the ledger.
    pub fn finish(&mut self, writer: &mut Writer) {
        self.end_tick(writer);
        self.blind_spots().for_each(|spot| writer.push(Entry::BlindSpot(spot)));
    }
}
