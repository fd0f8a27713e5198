//! Records one program image from its ledger.
//!
//! The recorder cuts time into `ticks`. At the end of each it drains the threads' `journals`,
//! copies the `stacks` that those name into the recording, and writes one row for each call site
//! and birth tick. Mappings, threads and handles are `resources`, with timelines of their own.
//! `scanning` stops the process, and finds which of its blocks are lost and what holds the rest.

mod blind_spots;
mod counters;
mod events;
mod frame_queries;
mod inputs;
mod journals;
mod ledger_stacks;
mod mappings;
mod outputs;
mod pacing;
mod resources;
mod resuming;
mod scanning;
mod stacks;
mod threads;
mod ticks;

pub use frame_queries::FrameQueries;
pub use scanning::When;
pub use stacks::Interner;

use counters::Counters;
use events::Events;
use inputs::Inputs;
use journals::Journals;
use ledger::Header;
use mappings::Mappings;
use outputs::Outputs;
use pacing::Pacing;
use process::{Libraries, SharedLedger};
use recording::{Entry, Identity, Row, Totals, Writer};
use rustc_hash::FxHashSet;
use stacks::Stacks;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use threads::ThreadNames;

/// Fewer live bytes than this are not worth a slow scan.
const LITTLE: u64 = 1 << 20;

pub struct Recorder {
    shared: SharedLedger,
    /// The index of the process in the recording.
    pub process: usize,
    pid: u32,
    /// The value of the agent's clock at the process's time zero.
    began: u64,
    /// The number of the tick that is under way.
    tick: u32,
    /// When that ends.
    tick_due: Duration,
    inputs: Inputs,
    outputs: Outputs,
    /// Whether unbury is the process's parent.
    is_child: bool,
    /// How many blocks were allocated and freed in the ticks that have ended.
    allocations: u64,
    frees: u64,
    thread_names: ThreadNames,
    /// The heap's rows of the last tick. The next one uses their memory again.
    rows: Vec<Row>,
    journals: Journals,
    stacks: Stacks,
    events: Events,
    mappings: Mappings,
    pacing: Pacing,
    counters: Counters,
    /// The modules that were searched for an allocator without symbols.
    searched_modules: FxHashSet<u16>,
}

impl Recorder {
    /// `interner` has the stacks that it may have in common with other processes.
    pub fn new(shared: SharedLedger, pid: u32, is_child: bool, interner: Option<Interner>) -> Self {
        let began = shared.created();
        Recorder {
            shared,
            process: 0,
            pid,
            began,
            tick: 0,
            tick_due: ticks::SHORTEST_TICK,
            inputs: Inputs::default(),
            outputs: Outputs::default(),
            is_child,
            allocations: 0,
            frees: 0,
            thread_names: ThreadNames::default(),
            rows: Vec::new(),
            journals: Journals::default(),
            stacks: Stacks::new(pid, interner),
            events: Events::default(),
            mappings: Mappings::default(),
            pacing: Pacing::default(),
            counters: Counters::default(),
            searched_modules: FxHashSet::default(),
        }
    }

    fn header(&self) -> &Header {
        self.shared.ledger().header()
    }

    /// Adds the process to the recording. Until then only its mappings can be drained.
    pub fn begin(&mut self, identity: Identity, writer: &mut Writer) {
        self.process = writer.recording().processes.len();
        self.stacks.process = self.process;
        let succession = &self.header().succession;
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
    pub fn libraries(&mut self) -> &mut Libraries {
        &mut self.stacks.libraries
    }

    /// Reads the new mapping events, whose ring may fill long before a tick ends.
    pub fn drain_mappings(&mut self) {
        self.mappings.drain(self.shared.ledger(), self.tick);
    }

    /// Whether any stack ran through code that did not come with the system.
    pub fn has_own_code(&self) -> bool {
        ledger_stacks::modules(self.shared.ledger()).any(|(_, module)| {
            let is_agent = module.span.get() == self.header().layout.agent.get();
            !is_agent && !process::is_systems(module)
        })
    }

    /// Ends the tick, and says whether the process's own blocks are too few to matter.
    pub fn holds_little(&mut self, writer: &mut Writer) -> bool {
        self.end_tick(writer);
        let process = &writer.recording().processes[self.process];
        let totals: Totals = process.heap.totals().into_iter().sum();
        totals.live().bytes < LITTLE
    }

    /// How many blocks were allocated in the ticks that have ended.
    pub fn allocations(&self) -> u64 {
        self.allocations
    }

    /// About how many blocks a scan would find in the tables.
    pub fn live_blocks(&self) -> u64 {
        if self.is_sampling() {
            return 0;
        }
        self.allocations.saturating_sub(self.frees)
    }

    /// The time since the process's time zero.
    fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.now())
    }

    /// The same as a time in the recording, in nanoseconds.
    fn now(&self) -> u64 {
        process::now().saturating_sub(self.began)
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(&mut self, writer: &mut Writer) -> Duration {
        self.drain_mappings();
        // No scan is under way, so only a wild write can have shut the gate.
        let was_gate_shut = self.header().scan_gate.swap(0, Relaxed) != 0;
        self.journals.damaged |= was_gate_shut;
        if self.elapsed() >= self.tick_due {
            self.end_tick(writer);
            // In this order, file and ledger together have everything if unbury is killed.
            writer.flush();
            self.journals.release(self.shared.ledger());
            self.schedule_tick();
        }
        self.tick_due.saturating_sub(self.elapsed())
    }

    /// Notes what a process that is about to end has written as its result.
    pub fn note_output(&self, writer: &mut Writer) {
        if let Some(update) = self.outputs.at_exit(self.pid, self.now()) {
            writer.update(self.process, update);
        }
    }
}
