//! Scans the process that a recorder is recording.

use super::Recorder;
use super::events::Events;
use super::stacks::{Stacks, modules};
use crate::blind;
use crate::os::{self, Frozen, Stopped};
use crate::scan::{self, Blocks, Context, ScanError};
use ledger::Ledger;
use rangemap::RangeMap;
use recording::{Entry, FrameId, Reached, Scan, SiteId, Update, Writer};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

/// How long a scan waits for threads to come out of `realloc`.
const SETTLE_TIME: Duration = Duration::from_secs(2);
/// An allocator's library with more live blocks of its own than this is not only an allocator.
const ALLOCATOR_OWN_BLOCKS: usize = 256;
/// Private mappings are worth a note from this size on, and rule out "clean" for a program that
/// made fewer allocations than this.
const NOTABLE_MAPPED_BYTES: u64 = 4 << 20;
const FEW_ALLOCATIONS: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// This thread is waiting to end the process.
    Exit {
        thread: u32,
        with_holders: bool,
    },
    Live,
}

struct Names<'a> {
    ledger: Ledger<'a>,
    writer: &'a mut Writer,
    stacks: &'a mut Stacks,
    events: &'a Events,
    modules: RangeMap<u64, u16>,
    /// The process, if it is about to end.
    exiting: Option<usize>,
}

impl Context for Names<'_> {
    fn order(&self, block: u64) -> Option<u32> {
        self.events.order(block)
    }

    fn in_module(&self, address: u64) -> bool {
        self.modules.contains_key(&address)
    }

    fn frame(&mut self, address: u64) -> Option<FrameId> {
        Some(self.stacks.data(self.ledger, self.writer, *self.modules.get(&address)?, address))
    }

    fn reached(&mut self, count: impl FnOnce() -> Vec<Reached>) {
        if let Some(process) = self.exiting {
            self.writer.update(process, Update::Reached(count()));
        }
    }
}

impl Recorder {
    pub fn scan(&mut self, when: When, writer: &mut Writer) -> Result<(), ScanError> {
        let shared = self.shared.clone();
        let header = shared.ledger().header();
        let open_gate = || {
            header.scan_gate.store(0, Release);
            os::wake(&header.scan_gate);
        };
        let work = || {
            let copier =
                if when == When::Live { Some(os::Copier::prepare(self.pid, self.is_child)) } else { None };
            header.scan_gate.store(1, SeqCst);
            let stopped = self.stop(when)?;
            self.mappings.drain(shared.ledger());
            let time = self.elapsed().as_nanos() as u64;
            open_gate();
            let frozen = Frozen::new(stopped, copier)?;
            if let Some(why) = &frozen.in_place_because {
                writer.push(Entry::BlindSpot(blind::scanned_in_place(why)));
            }
            // The time for which the program is paused must not read as a levelling off.
            self.end_tick_at(time, writer);
            let found = self.examine(&frozen, when, writer)?;
            writer.update(self.process, Update::Scan(Scan { time, at_exit: when != When::Live, ..found }));
            Ok(())
        };
        let result = os::as_tracer(work, || _ = header.mailbox.heartbeat.fetch_add(1, Relaxed));
        open_gate();
        result.unwrap_or_else(|why| Err(ScanError(why)))
    }

    /// Stops the threads at a moment when every block is in the table.
    fn stop(&mut self, when: When) -> Result<Stopped, ScanError> {
        let (ledger, start) = (self.shared.ledger(), Instant::now());
        let exiting = if let When::Exit { thread, .. } = when { Some(thread) } else { None };
        loop {
            let patient = start.elapsed() < SETTLE_TIME;
            if !(patient && self.journals.any_moving(ledger)) {
                let stopped = Stopped::new(self.pid, &self.shared, exiting)?;
                if !(patient && self.journals.any_moving(ledger)) {
                    return Ok(stopped);
                }
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn examine(&mut self, frozen: &Frozen, when: When, writer: &mut Writer) -> Result<Scan, ScanError> {
        let (ledger, memory) = (self.shared.ledger(), &frozen.memory);
        let header = ledger.header();
        let mut blocks = Blocks::read(
            memory,
            header.layout.tables.each_ref().map(|root| root.load(Acquire)),
            self.live_blocks(),
        )?;
        blocks.rename_stacks(|stack| self.stacks.site(ledger, writer, stack));
        self.stacks.flush(writer);
        let blocks = blocks.unwrapped(memory);

        let own = self.allocators_own(&blocks, writer);
        let (recording, process) = (writer.recording(), &writer.recording().processes[self.process]);
        let attached = process.identity.attached || header.layout.late.load(Relaxed) != 0;
        let knowledge = os::Knowledge {
            recording,
            process,
            heaps: &header.heaps,
            layout: &header.layout,
            mappings: &self.mappings,
            blocks: &blocks,
            dedicated_allocator: own.is_some(),
            all_blocks_known: !attached && header.counts.dropped.load(Relaxed) == 0,
        };
        let mut roots = os::roots(frozen, &knowledge);
        roots.values.extend(own.into_iter().flatten().map(|block| (0, block)));
        let with_holders = !matches!(when, When::Exit { with_holders: false, .. });
        let mut names = Names {
            ledger,
            writer,
            stacks: &mut self.stacks,
            events: &self.events,
            modules: modules(ledger),
            exiting: (when != When::Live).then_some(self.process),
        };
        let found = scan::classify(memory, &blocks, &roots, with_holders, &mut names);
        self.stacks.flush(writer);
        frozen.check_valid()?;

        let heap: u64 = blocks.iter().map(|block| block.size).sum();
        let noted = writer.recording().blind_spots.iter().any(|spot| spot.code == "own_mappings");
        if !attached && !noted && roots.program_mapped >= NOTABLE_MAPPED_BYTES.max(heap) {
            writer.push(Entry::BlindSpot(blind::own_mappings(
                roots.program_mapped >> 20,
                self.allocations < FEW_ALLOCATIONS,
            )));
        }
        found
    }

    /// What a dedicated allocator allocated for itself. Only its globals hold that, and they are
    /// not roots. `None` if its library is more than an allocator.
    fn allocators_own(&self, blocks: &Blocks, writer: &Writer) -> Option<Vec<u64>> {
        let (ledger, recording) = (self.shared.ledger(), writer.recording());
        let Some(allocator) =
            self.stacks.allocator(ledger).filter(|_| !ledger.header().layout.allocator.get().is_empty())
        else {
            return Some(Vec::new());
        };
        let process = &recording.processes[self.process];
        let is_own = |site: SiteId| {
            recording
                .frames_of(process.stack(site))
                .any(|frame| recording.frames[frame.index()].module == Some(allocator))
        };
        let sites: Vec<bool> = process.site_ids().map(is_own).collect();
        let own: Vec<u64> =
            blocks.iter().filter(|block| sites[block.site.index()]).map(|block| block.address).collect();
        (own.len() <= ALLOCATOR_OWN_BLOCKS).then_some(own)
    }
}
