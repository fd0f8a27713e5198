//! Records one program image from its ledger.

use crate::events::Events;
use crate::journals::Journals;
use crate::mappings::Mappings;
use crate::os::{self, SharedLedger};
use crate::scan::{self, Blocks, ScanError};
use crate::stacks::Stacks;
use crate::{Progress, blind};
use ledger::root;
use ledger::table::MAX_TICK;
use recording::{Amount, Entry, Identity, Row, SiteId, Tick, Update, Writer};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

/// A tick lasts this fraction of the time so far, within these bounds.
const TICKS_PER_AGE: u32 = 32;
const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// How long a scan waits for threads to come out of `realloc`.
const SETTLE_TIME: Duration = Duration::from_secs(2);
/// An allocator's library with more live blocks of its own than this is not only an allocator.
const ALLOCATOR_OWN_BLOCKS: usize = 256;
/// Private mappings are worth a note from this size on, and rule out "clean" for a program that
/// made fewer allocations than this.
const NOTABLE_MAPPED_BYTES: u64 = 4 << 20;
const FEW_ALLOCATIONS: u64 = 100;

pub struct Recorder {
    pub shared: SharedLedger,
    /// The index of the process in the recording.
    pub process: usize,
    pid: u32,
    began: u64,
    tick: u32,
    tick_due: Duration,
    allocations: u64,
    rows: Vec<Row>,
    journals: Journals,
    stacks: Stacks,
    events: Events,
    mappings: Mappings,
}

impl Recorder {
    /// Adds the process to the recording.
    pub fn new(shared: SharedLedger, identity: Identity, writer: &mut Writer) -> Self {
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
            allocations: 0,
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

    fn end_tick(&mut self, writer: &mut Writer) {
        let (ledger, number, end) = (self.shared.ledger(), self.tick, self.elapsed().as_nanos() as u64);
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
                self.rows.push(Row {
                    site,
                    born: gain.born.min(number),
                    allocated: gain.allocated,
                    freed: gain.freed,
                });
            }
        });
        let events = self.events.drain(ledger, self.began, |stack| self.stacks.site(ledger, writer, stack));
        self.stacks.flush(writer);
        writer.update(
            self.process,
            Update::Tick(Tick { unknown_frees, ..Tick::new(number, end, &mut self.rows) }),
        );
        if !events.is_empty() {
            writer.update(self.process, Update::Events(events));
        }
    }

    /// Scans the process, whose thread `exiting` is waiting for that.
    pub fn scan_at_exit(
        &mut self,
        exiting: u32,
        writer: &mut Writer,
        progress: Progress,
    ) -> Result<(), ScanError> {
        progress(Some("scanning memory"));
        let shared = self.shared.clone();
        let header = shared.ledger().header();
        header.scan_gate.store(1, SeqCst);
        let beat = || _ = header.mailbox.heartbeat.fetch_add(1, Relaxed);
        let result =
            os::as_tracer(|| self.stop(exiting).and_then(|stopped| self.scan(&stopped, writer)), beat);
        header.scan_gate.store(0, Release);
        os::wake(&header.scan_gate);
        progress(None);
        result
    }

    /// Stops the threads at a moment when every block is in the table.
    fn stop(&mut self, exiting: u32) -> Result<os::Stopped, ScanError> {
        let (ledger, start) = (self.shared.ledger(), Instant::now());
        loop {
            let patient = start.elapsed() < SETTLE_TIME;
            if !(patient && self.journals.any_moving(ledger)) {
                let stopped = os::Stopped::at_exit(self.pid, exiting, &ledger.header().exit)?;
                if !(patient && self.journals.any_moving(ledger)) {
                    return Ok(stopped);
                }
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn scan(&mut self, stopped: &os::Stopped, writer: &mut Writer) -> Result<(), ScanError> {
        self.end_tick(writer);
        let (ledger, time) = (self.shared.ledger(), self.elapsed().as_nanos() as u64);
        let header = ledger.header();
        self.mappings.drain(ledger);
        let memory = stopped.memory()?;
        let mut blocks =
            Blocks::read(&memory, header.layout.tables.each_ref().map(|root| root.load(Acquire)))?;
        blocks.rename_stacks(|stack| self.stacks.site(ledger, writer, stack));
        self.stacks.flush(writer);

        // What a dedicated allocator allocates for itself is held only by its globals, which are not roots.
        let recording = writer.recording();
        let process = &recording.processes[self.process];
        let allocator = self.stacks.allocator(ledger).filter(|_| !header.layout.allocator.get().is_empty());
        let in_allocator = |site: SiteId| {
            recording
                .frames_of(process.stack(site))
                .any(|frame| recording.frames[frame.index()].module == allocator)
        };
        let own_sites: Vec<bool> =
            process.site_ids().map(|site| allocator.is_some() && in_allocator(site)).collect();
        let own: Vec<u64> =
            blocks.iter().filter(|block| own_sites[block.site.index()]).map(|block| block.address).collect();
        let dedicated = own.len() <= ALLOCATOR_OWN_BLOCKS;

        let knowledge = os::Knowledge {
            layout: &header.layout,
            mappings: &self.mappings,
            blocks: &blocks,
            dedicated_allocator: dedicated,
            all_blocks_known: header.counts.dropped.load(Relaxed) == 0,
        };
        let mut roots = os::roots(stopped, &memory, &knowledge);
        roots.values.extend(own.into_iter().filter(|_| dedicated));
        let found = scan::classify(&memory, &blocks, &roots, time, |address| self.events.order(address))?;
        memory.check_alive()?;

        let heap: u64 = blocks.iter().map(|block| block.size).sum();
        if roots.program_mapped >= NOTABLE_MAPPED_BYTES.max(heap) {
            let spot = blind::own_mappings(roots.program_mapped >> 20, self.allocations < FEW_ALLOCATIONS);
            writer.push(Entry::BlindSpot(spot));
        }
        writer.update(self.process, Update::Scan(found));
        Ok(())
    }

    /// Takes what is left in the ledger, and notes what the agent missed.
    pub fn finish(&mut self, writer: &mut Writer) {
        self.end_tick(writer);
        let header = self.shared.ledger().header();
        let dropped = header.counts.dropped.load(Relaxed);
        let damaged =
            self.journals.damaged || self.stacks.damaged || header.magic.load(Relaxed) != ledger::MAGIC;
        let spots =
            [(dropped > 0 && !damaged).then(|| blind::dropped(dropped)), damaged.then(blind::damaged_ledger)];
        spots.into_iter().flatten().for_each(|spot| writer.push(Entry::BlindSpot(spot)));
    }
}
