//! Scans the process that a recorder is recording.

use super::Recorder;
use super::events::Events;
use super::mappings::Owner;
use super::stacks::{Stacks, in_allocators_module, is_inherited, modules};
use super::usage::FEW_ALLOCATIONS;
use crate::scan_error::ScanError;
use crate::tables::{self, Allocation, Tables};
use crate::{blind, headroom};
use ledger::{Ledger, Patch, Request, Role, root};
use process::{Frozen, Stopped, ThisMachine};
use rangemap::RangeMap;
use recording::{Entry, Frame, FrameId, Identity, Profile, Scan, SiteId, Update, Writer};
use scan::{Blocks, Context, Target};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

/// How long a scan waits for threads to come out of `realloc`. One that is still in it makes more memory a root.
const SETTLE_TIME: Duration = Duration::from_secs(2);
/// A thread that is dying of a signal may be in it for good, or hold a lock that another waits for there.
const SETTLE_TIME_AT_DEATH: Duration = Duration::from_millis(50);
/// An allocator's library with more live blocks of its own than this is not only an allocator.
const ALLOCATOR_OWN_BLOCKS: usize = 256;
const LONGEST_SUPPRESSIONS: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// This thread is waiting to end the process.
    Exit {
        thread: u32,
        with_holders: bool,
    },
    Live,
}

/// What the ledger said while the threads were stopped. It goes on changing while a copy is scanned.
struct Moment {
    time: u64,
    moving: Vec<u64>,
    holds: Vec<process::Hold>,
}

fn holds(header: &ledger::Header) -> Vec<process::Hold> {
    let copy = |hold: &ledger::Hold| {
        let thread = Some(hold.thread.load(Relaxed)).filter(|thread| *thread != 0);
        process::Hold {
            thread,
            pointers: hold
                .pointers
                .each_ref()
                .map(|pointer| pointer.load(Relaxed)),
        }
    };
    header.holds.iter().map(copy).collect()
}

struct Names<'a> {
    ledger: Ledger<'a>,
    writer: &'a mut Writer,
    stacks: &'a mut Stacks,
    events: &'a Events,
    modules: RangeMap<u64, u16>,
}

impl Context for Names<'_> {
    fn site_for_size(&mut self, _size: u64) -> SiteId {
        self.stacks.site(self.ledger, self.writer, root::BROKEN)
    }

    fn order(&self, block: u64) -> Option<u32> {
        self.events.order(block)
    }

    fn in_module(&self, address: u64) -> bool {
        self.modules.contains_key(&address)
    }

    fn frame(&mut self, address: u64) -> Option<FrameId> {
        Some(self.stacks.data(
            self.ledger,
            self.writer,
            *self.modules.get(&address)?,
            address,
        ))
    }

    fn call_site(&self, site: SiteId) -> Option<Frame> {
        let recording = self.writer.recording();
        let innermost = recording
            .frames_of(recording.processes[self.stacks.process].stack(site))
            .next()?;
        Some(recording.frames[innermost.index()])
    }
}

impl Recorder {
    pub fn scan(&mut self, when: When, writer: &mut Writer) -> Result<(), ScanError> {
        let result = self.scan_after(Self::end_tick_at, when, writer);
        // A program that was paused catches up. In a tick of its own, that would read as a burst after a plateau.
        self.schedule_tick();
        result
    }

    /// Whether a signal is ending the process, which then has not tidied up.
    fn is_dying(&self) -> bool {
        self.shared.ledger().header().exit.signal.load(Relaxed) != 0
    }

    /// Whether a scan finds nothing to report. It leaves no trace, so the process need not have begun.
    pub fn is_clean(&self, when: When) -> bool {
        let mut scratch = Writer::default();
        let mut trial = Recorder {
            mappings: self.mappings.clone(),
            ..Recorder::new(self.shared.clone(), self.pid, false, None)
        };
        trial.stacks.libraries = self.stacks.libraries.clone();
        trial.begin(Identity::default(), &mut scratch);
        trial.allocations = FEW_ALLOCATIONS;
        let has_losses = |profile: &Profile| !profile.losses().is_empty();
        trial.scan_after(|_, _, _| {}, when, &mut scratch).is_ok()
            && trial.blind_spots().next().is_none()
            && !scratch
                .recording()
                .processes
                .iter()
                .any(|own| own.profiles().any(has_losses))
    }

    /// `tick` gets the time at which the process was stopped.
    fn scan_after(
        &mut self,
        tick: fn(&mut Self, u64, &mut Writer),
        when: When,
        writer: &mut Writer,
    ) -> Result<(), ScanError> {
        let shared = self.shared.clone();
        let header = shared.ledger().header();
        let open_gate = || {
            header.scan_gate.store(0, Release);
            process::wake(&header.scan_gate);
        };
        let work = || {
            // So that a scan which cannot be afforded pauses nothing.
            self.room_for_pointers(when)?;
            if when == When::Live {
                // Pages that the copy shares cannot be told from those that were never written.
                self.measure_own();
            }
            let copier = if when == When::Live {
                Some(process::Copier::prepare(self.pid, self.is_child))
            } else {
                None
            };
            header.scan_gate.store(1, SeqCst);
            let stopped = self.stop(when)?;
            if header.counts.sandboxed.load(SeqCst) != 0 {
                return Err(ScanError::Sandboxed);
            }
            if header.limits.shed().is_some() {
                return Err(ScanError::Shed);
            }
            self.drain_mappings();
            let time = self.elapsed().as_nanos() as u64;
            let moment = Moment {
                time,
                moving: self.journals.moving(shared.ledger()),
                holds: holds(header),
            };
            open_gate();
            let frozen = Frozen::new(stopped, copier)?;
            if let Some(why) = &frozen.in_place_because {
                writer.push(Entry::BlindSpot(blind::scanned_in_place(why)));
            } else if when == When::Live {
                // The copy has all that an agent which is shedding would give up.
                header.mailbox.finish(Request::Shedding);
                process::wake(&header.mailbox.request);
            }
            // The time for which the program is paused must not read as a levelling off.
            tick(self, time, writer);
            self.examine(&frozen, when, &moment, writer)
        };
        let result = process::as_tracer(work);
        open_gate();
        result.map_err(ScanError::Tracer)?
    }

    fn room_for_pointers(&self, when: When) -> Result<Option<u64>, ScanError> {
        headroom::for_pointers(self.pid, self.live_blocks(), when == When::Live)
    }

    /// Stops the threads at a moment when every block is in the table.
    fn stop(&mut self, when: When) -> Result<Stopped, ScanError> {
        let (ledger, start) = (self.shared.ledger(), Instant::now());
        let exiting = if let When::Exit { thread, .. } = when {
            Some(thread)
        } else {
            None
        };
        let limit = if self.is_dying() {
            SETTLE_TIME_AT_DEATH
        } else {
            SETTLE_TIME
        };
        loop {
            let is_late = start.elapsed() >= limit;
            if is_late || self.journals.moving(ledger).is_empty() {
                let stopped = Stopped::new(self.pid, &self.shared, exiting)?;
                if is_late || self.journals.moving(ledger).is_empty() {
                    return Ok(stopped);
                }
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// The heap's blocks, the pools', and the threads and handles.
    fn read_blocks(
        &mut self,
        frozen: &Frozen,
        writer: &mut Writer,
    ) -> Result<(Blocks, Blocks, Vec<Allocation>), ScanError> {
        let memory = &frozen.memory;
        let ledger = self.shared.ledger();
        let layout = &ledger.header().layout;
        let expected = self.live_blocks();
        let mut site_of = |stack| {
            // All that a forked child has from its parent goes under one site.
            let is_inherited = is_inherited(ledger, stack);
            let stack = if is_inherited { root::COMPLETE } else { stack };
            self.stacks.site(ledger, writer, stack)
        };
        let mut heap_tables = Tables::of_heap(layout, expected, &mut site_of);
        let heap = Blocks::read(memory, &mut heap_tables, &ThisMachine);
        let resources = heap_tables.resources;
        let pooled = Blocks::read(memory, &mut Tables::of_pools(layout, site_of), &ThisMachine);
        // A table that turned out to be damaged may have added sites too.
        self.stacks.flush(writer);
        Ok((heap?.unwrapped(memory), pooled?, resources))
    }

    fn examine(
        &mut self,
        frozen: &Frozen,
        when: When,
        &Moment {
            time,
            ref moving,
            ref holds,
        }: &Moment,
        writer: &mut Writer,
    ) -> Result<(), ScanError> {
        let has_tidied_up = when != When::Live && !self.is_dying();
        let (shared, memory) = (self.shared.clone(), &frozen.memory);
        let (ledger, header) = (shared.ledger(), shared.ledger().header());
        let room = self.room_for_pointers(when)?;
        let (heap, pooled, resources) = self.read_blocks(frozen, writer)?;
        let has_blocks = |range: &std::ops::Range<u64>| heap.within(range.clone()).next().is_some();
        self.mappings
            .find_arenas(has_blocks, |stack| in_allocators_module(ledger, stack));
        // A pool that frees in bulk is meant to hold blocks that nothing points to, until it does.
        let frees_in_bulk = header
            .patches
            .iter()
            .map_while(Patch::role)
            .any(|role| role == Role::PoolReset);
        let awaiting: Vec<u64> = pooled
            .iter()
            .filter(|_| frees_in_bulk && !has_tidied_up)
            .map(|block| block.address)
            .collect();
        let (mut blocks, carved) = heap.with_pools(pooled);
        blocks.tags = tables::tags(&header.layout);
        let inherited = header
            .layout
            .is_fork()
            .then(|| self.stacks.site(ledger, writer, root::COMPLETE));
        self.stacks.flush(writer);

        let own = self.allocators_own(&blocks, writer);
        let (recording, process) = (
            writer.recording(),
            &writer.recording().processes[self.process],
        );
        let attached = process.identity.attached || header.layout.late.load(Relaxed) != 0;
        let has_unknown_blocks = attached || header.counts.dropped.load(Relaxed) != 0;
        let joinable: Vec<u64> = resources.iter().map(|block| block.address).collect();
        let knowledge = process::Knowledge {
            moving,
            holds,
            joinable: (!has_unknown_blocks).then_some(&joinable),
            recording,
            process,
            heaps: &header.heaps,
            layout: &header.layout,
            program_mappings: self.mappings.owned_by(Owner::Program).collect(),
            allocator_mappings: self.mappings.owned_by(Owner::Allocator).collect(),
            blocks: &blocks,
            dedicated_allocator: own.is_some(),
            all_blocks_known: !has_unknown_blocks && !self.is_sampled(),
        };
        let mut roots = process::roots(frozen, &knowledge);
        // A later block at the same address is not excused.
        let excused = self.mappings.excused.iter().filter_map(|(address, tick)| {
            Some(blocks.get(blocks.find(*address)?.0))
                .filter(|block| block.born <= Some(*tick))
                .map(|block| block.address)
        });
        roots.values.extend(
            own.into_iter()
                .flatten()
                .chain(awaiting)
                .chain(excused)
                .map(|block| (0, block)),
        );
        let mut carved = carved.into_iter().collect();
        blocks.remove_from(&mut carved);
        roots.ranges.extend(carved);
        let units = self.mappings.units();
        (roots.inherited, roots.mappings) = (
            inherited,
            units.iter().map(|unit| unit.ranges.clone()).collect(),
        );
        // A block that is not in the tables may be lost itself, so what it points to is not surely held.
        let is_sampling = self.is_sampled() && header.interval.load(Relaxed) != 0;
        let with_holders = !is_sampling
            && !matches!(
                when,
                When::Exit {
                    with_holders: false,
                    ..
                }
            );
        let mut names = Names {
            ledger,
            writer,
            stacks: &mut self.stacks,
            events: &self.events,
            modules: modules(ledger),
        };
        let options = scan::Options {
            with_holders,
            with_reached: when != When::Live,
            room,
        };
        let found = scan::classify(memory, &blocks, &roots, options, &ThisMachine, &mut names);
        self.stacks.flush(writer);
        frozen.check_valid()?;
        let scan::Classified {
            scan: found,
            reached,
            mappings: reached_mappings,
            weakly_held,
        } = found?;
        if let Some(reached) = reached {
            writer.update(self.process, Update::Reached(reached));
        }
        let found = Scan {
            time,
            at_exit: when != When::Live,
            ..found
        };
        let lost: Vec<_> = units
            .iter()
            .zip(reached_mappings)
            .filter(|(_, is_reached)| !is_reached)
            .map(|(unit, _)| unit)
            .collect();
        // Until it has tidied up, the program may yet join a thread that has ended.
        self.note_lost_resources(
            &found,
            &lost,
            &resources,
            has_tidied_up.then_some(&roots.threads),
            writer,
        );
        writer.update(self.process, Update::Scan(found));
        if weakly_held != writer.recording().processes[self.process].weakly_held {
            writer.update(self.process, Update::WeaklyHeld(weakly_held));
        }
        self.note_usage(
            memory,
            (&roots.uses, &blocks),
            time,
            has_unknown_blocks,
            writer,
        );
        self.note_suppressions(memory, writer);
        Ok(())
    }

    fn note_suppressions(&self, memory: &impl Target, writer: &mut Writer) {
        let start = self
            .shared
            .ledger()
            .header()
            .layout
            .suppressions
            .load(Relaxed);
        if start != 0
            && writer.recording().processes[self.process]
                .suppressions
                .is_empty()
        {
            let pieces = (0..LONGEST_SUPPRESSIONS)
                .step_by(512)
                .map(|offset| memory.words::<64>(start.wrapping_add(offset)));
            let text: Vec<u8> = pieces
                .flatten()
                .flat_map(u64::to_ne_bytes)
                .take_while(|byte| *byte != 0)
                .collect();
            writer.update(
                self.process,
                Update::Suppressions(String::from_utf8_lossy(&text).into()),
            );
        }
    }

    /// What a dedicated allocator allocated for itself. Only its globals hold that, and they are
    /// not roots. `None` if its library is more than an allocator.
    fn allocators_own(&self, blocks: &Blocks, writer: &Writer) -> Option<Vec<u64>> {
        let (ledger, recording) = (self.shared.ledger(), writer.recording());
        let Some(allocator) = self
            .stacks
            .allocator(ledger)
            .filter(|_| !ledger.header().layout.allocator.get().is_empty())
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
        let own: Vec<u64> = blocks
            .iter()
            .filter(|block| block.site.is_some_and(|site| sites[site.index()]))
            .map(|block| block.address)
            .collect();
        (own.len() <= ALLOCATOR_OWN_BLOCKS).then_some(own)
    }
}
