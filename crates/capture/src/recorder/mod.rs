//! Records one program image from its ledger.

mod events;
mod heaps;
mod inputs;
mod journals;
mod known;
mod mappings;
mod outputs;
mod pacing;
mod questions;
mod resources;
mod resuming;
mod scanning;
mod stacks;
mod threads;
mod usage;

pub use known::Known;
pub use questions::{Questions, ReadFrameData};
pub use scanning::When;

use crate::blind;
use events::Events;
use journals::Journals;
use ledger::root;
use ledger::table::MAX_TICK;
use mappings::Mappings;
use process::SharedLedger;
use recording::{
    Amount, BlindSpot, Counter, Entry, Identity, Row, Sample, Tick, Totals, Update, Writer,
};
use rustc_hash::FxHashSet;
use stacks::Stacks;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use threads::Threads;

/// A tick lasts this fraction of the time so far, within these bounds. Samples are too few for the shortest.
const TICKS_PER_AGE: u32 = 32;
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// Counters are sampled at most this often, and in about this fraction of the time.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(100);
const SAMPLE_SHARE: u32 = 200;
/// The memory limit is read in one tick of this many.
const TICKS_PER_LIMIT: u32 = 8;
/// What it has read and written is looked at once in this many ticks. Only seconds matter there.
const TICKS_PER_INPUT: u32 = 3;
/// Fewer live bytes than this are not worth a slow scan.
const LITTLE: u64 = 1 << 20;

pub struct Recorder {
    shared: SharedLedger,
    /// The index of the process in the recording.
    pub process: usize,
    pid: u32,
    began: u64,
    tick: u32,
    tick_due: Duration,
    sample_due: Duration,
    inputs: inputs::Inputs,
    outputs: outputs::Outputs,
    is_child: bool,
    allocations: u64,
    frees: u64,
    threads: Threads,
    rows: Vec<Row>,
    journals: Journals,
    stacks: Stacks,
    events: Events,
    mappings: Mappings,
    pacing: pacing::Pacing,
    gauge: process::Gauge,
    overhead: process::Overhead,
    /// The agent's part of the counters, when they were last sampled.
    own: process::Own,
    /// The modules that were searched for an allocator without symbols.
    searched_modules: FxHashSet<u16>,
}

impl Recorder {
    /// `known` are the stacks that it has in common with other processes.
    pub fn new(shared: SharedLedger, pid: u32, is_child: bool, known: Option<Known>) -> Self {
        let (rows, journals, events, mappings, process) = Default::default();
        let (began, stacks) = (shared.created(), Stacks::new(pid, known));
        Recorder {
            shared,
            process,
            pid,
            began,
            tick: 0,
            tick_due: SHORTEST_TICK,
            sample_due: Duration::ZERO,
            inputs: Default::default(),
            outputs: Default::default(),
            is_child,
            allocations: 0,
            frees: 0,
            threads: Threads::default(),
            rows,
            journals,
            stacks,
            events,
            mappings,
            pacing: Default::default(),
            gauge: Default::default(),
            overhead: Default::default(),
            own: Default::default(),
            searched_modules: Default::default(),
        }
    }

    /// Adds the process to the recording. Until then only its mappings can be drained.
    pub fn begin(&mut self, identity: Identity, writer: &mut Writer) {
        self.process = writer.recording().processes.len();
        self.stacks.process = self.process;
        let succession = &self.shared.ledger().header().succession;
        succession.time_zero.store(self.began, Relaxed);
        succession.began.store(identity.began, Relaxed);
        writer.push(Entry::Process(identity));
    }

    /// Takes over what a forked child has from its `parent`.
    pub fn inherit(&mut self, parent: &mut Recorder) {
        parent.drain_mappings();
        self.mappings = parent.mappings.inherit();
        self.stacks.libraries = parent.stacks.libraries.clone();
    }

    /// The files that the process has mapped as code.
    pub fn libraries(&mut self) -> &mut process::Libraries {
        &mut self.stacks.libraries
    }

    pub fn drain_mappings(&mut self) {
        self.mappings.drain(self.shared.ledger(), self.tick);
    }

    /// Whether any stack ran through code that did not come with the system.
    pub fn has_own_code(&self) -> bool {
        stacks::records(self.shared.ledger()).any(|(_, module)| {
            module.span.get() != self.shared.ledger().header().layout.agent.get()
                && !process::is_systems(module)
        })
    }

    /// Whether its own blocks are too few to matter.
    pub fn holds_little(&mut self, writer: &mut Writer) -> bool {
        self.end_tick(writer);
        writer.recording().processes[self.process]
            .totals()
            .into_iter()
            .sum::<Totals>()
            .live()
            .bytes
            < LITTLE
    }

    pub fn allocations(&self) -> u64 {
        self.allocations
    }

    fn elapsed(&self) -> Duration {
        Duration::from_nanos(process::now().saturating_sub(self.began))
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(&mut self, writer: &mut Writer) -> Duration {
        self.drain_mappings();
        // No scan is under way, so only a wild write can have shut the gate.
        self.journals.damaged |= self.shared.ledger().header().scan_gate.swap(0, Relaxed) != 0;
        if self.elapsed() >= self.tick_due {
            self.end_tick(writer);
            writer.flush();
            self.journals.release(self.shared.ledger());
            self.schedule_tick();
        }
        self.tick_due.saturating_sub(self.elapsed())
    }

    fn schedule_tick(&mut self) {
        // Late ticks get longer, so that their numbers last for years.
        let longest = LONGEST_TICK * (1 << (self.tick >> 21));
        let shortest = SHORTEST_TICK * if self.is_sampled() { 3 } else { 1 };
        self.tick_due = self.elapsed() + (self.elapsed() / TICKS_PER_AGE).clamp(shortest, longest);
    }

    /// About how many blocks a scan would find in the tables.
    pub fn live_blocks(&self) -> u64 {
        let is_sampling =
            self.is_sampled() && self.shared.ledger().header().interval.load(Relaxed) != 0;
        if is_sampling {
            0
        } else {
            self.allocations.saturating_sub(self.frees)
        }
    }

    /// Starts a new tick, and records the one before.
    pub fn end_tick(&mut self, writer: &mut Writer) {
        self.end_tick_at(self.elapsed().as_nanos() as u64, writer);
    }

    fn end_tick_at(&mut self, end: u64, writer: &mut Writer) {
        self.drain_mappings();
        let (ledger, number) = (self.shared.ledger(), self.tick);
        self.tick += 1;
        ledger
            .header()
            .clock
            .fetch_add((self.tick <= MAX_TICK).into(), SeqCst);
        let (mut unknown_frees, mut resources) = (Amount::default(), Vec::new());
        self.rows.clear();
        self.journals.drain(ledger, number, |gain| {
            let row = |site| Row {
                site,
                born: gain.born.min(number),
                allocated: gain.allocated,
                freed: gain.freed,
            };
            if gain.stack == root::COMPLETE || stacks::is_inherited(ledger, gain.stack) {
                unknown_frees += gain.freed;
            } else if let Some((resource, site)) =
                self.stacks.marked_site(ledger, writer, gain.stack)
            {
                resources.push((resource, row(site)));
            } else if !self.stacks.feeds_a_pool(ledger, gain.stack) {
                let site = self.stacks.site(ledger, writer, gain.stack);
                self.allocations = self.allocations.saturating_add(gain.allocated.blocks);
                self.frees = self.frees.saturating_add(gain.freed.blocks);
                // The main thread has the program's name, which says nothing.
                if gain.allocated.blocks > gain.freed.blocks && gain.thread != self.pid {
                    self.threads.note(self.pid, gain.thread, site);
                }
                self.rows.push(row(site));
            }
        });
        self.pace(end, writer);
        self.end_resource_ticks((number, end), resources, writer);
        self.drain_events(writer);
        let sample = self.sample(end);
        let private_bytes = sample.map_or_else(
            || Some(process::private_bytes(self.pid)?.saturating_sub(self.own.private)),
            |sample| sample.values[Counter::PrivateBytes as usize],
        );
        writer.update(
            self.process,
            Update::Tick(Tick {
                unknown_frees,
                private_bytes,
                ..Tick::new(number, end, &mut self.rows)
            }),
        );
        let limit = (number % TICKS_PER_LIMIT == 1)
            .then(|| self.gauge.read(self.pid, self.own.private))
            .flatten();
        let threads = Some(self.threads.take())
            .filter(|threads| !threads.is_empty())
            .map(Update::Threads);
        let mut inputs = Vec::new();
        if number % TICKS_PER_INPUT == TICKS_PER_INPUT - 1 {
            inputs = self.inputs.poll(self.pid, end);
            self.outputs.poll(self.pid, end);
        }
        [threads, sample.map(Update::Sample), limit]
            .into_iter()
            .flatten()
            .chain(inputs)
            .for_each(|update| writer.update(self.process, update));
    }

    /// Notes what a process that is about to end has written as its result.
    pub fn note_output(&self, writer: &mut Writer) {
        let output = self
            .outputs
            .at_exit(self.pid, self.elapsed().as_nanos() as u64);
        output
            .into_iter()
            .for_each(|update| writer.update(self.process, update));
    }

    fn measure_own(&mut self) {
        let layout = &self.shared.ledger().header().layout;
        self.own = self.overhead.measure(self.pid, layout).unwrap_or(self.own);
    }

    /// The system's counters without the agent's part, unless they were read a moment ago.
    fn sample(&mut self, time: u64) -> Option<Sample> {
        let start = self.elapsed();
        (start >= self.sample_due).then_some(())?;
        let values = process::Census::take().counters(self.pid);
        if values.is_some() {
            self.measure_own();
        }
        self.sample_due = start + SHORTEST_SAMPLE.max((self.elapsed() - start) * SAMPLE_SHARE);
        let mut values = values?;
        let process::Own {
            private,
            addresses,
            resident,
        } = self.own;
        for (counter, own) in [
            (Counter::PrivateBytes, private),
            (Counter::VirtualBytes, addresses),
            (Counter::WorkingSet, resident),
        ] {
            values[counter as usize] =
                values[counter as usize].map(|value| value.saturating_sub(own));
        }
        Some(Sample { time, values })
    }

    /// What the agent missed so far.
    pub fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> + use<> {
        let header = self.shared.ledger().header();
        let dropped = header.counts.dropped.load(Relaxed);
        let damaged = self.journals.damaged || self.stacks.damaged || !header.is_intact();
        let unhooked = self
            .stacks
            .libraries
            .name_at(header.layout.unhooked.load(Relaxed));
        let spots = [
            (dropped > 0 && !damaged)
                .then(|| blind::dropped(dropped, header.max_memory.load(Relaxed) != 0)),
            damaged.then(blind::damaged_ledger),
            Some(header.counts.stackless.load(Relaxed))
                .filter(|count| *count > 0 && !damaged)
                .map(blind::stackless),
            (header.counts.out_of_descriptors.load(Relaxed) > 0 && !damaged)
                .then(blind::out_of_descriptors),
            unhooked
                .filter(|_| !damaged)
                .map(|library| blind::unhooked_library(&library)),
            (header.counts.unlisted_frees.load(Relaxed) > 0 && !damaged)
                .then(blind::unlisted_frees),
            (self.mappings.has_gap && !damaged).then(blind::mapping_gap),
        ];
        spots.into_iter().flatten()
    }

    pub fn note_blind_spots(&self, writer: &mut Writer) {
        self.blind_spots()
            .for_each(|spot| writer.push(Entry::BlindSpot(spot)));
    }
}
