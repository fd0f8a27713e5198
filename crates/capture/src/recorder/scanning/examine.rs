//! Finds which blocks and mappings of a frozen process are lost, and records that.

use super::blocks::LiveBlocks;
use super::context::ScanContext;
use super::{LedgerAtStop, When};
use crate::recorder::mappings::Owner;
use crate::recorder::{Recorder, ledger_stacks};
use crate::scan_error::ScanError;
use process::{Frozen, ThisMachine};
use recording::{Scan, Update, Writer};
use scan::{Roots, Target};
use std::sync::atomic::Ordering::Relaxed;

/// The program's own suppressions are read in pieces of so many words, and up to so many bytes.
const SUPPRESSIONS_PIECE: usize = 64;
const LONGEST_SUPPRESSIONS: u64 = 1 << 20;

impl Recorder {
    pub(super) fn examine(
        &mut self,
        frozen: &Frozen,
        when: When,
        at_stop: &LedgerAtStop,
        writer: &mut Writer,
    ) -> Result<(), ScanError> {
        let at_exit = when != When::Live;
        let has_tidied_up = at_exit && !self.is_dying();
        let memory = &frozen.memory;
        let room = self.room_for_pointers(when)?;
        let live = self.read_blocks(memory, has_tidied_up, writer)?;

        let has_unknown_blocks = self.has_unknown_blocks(writer);
        let mut roots = self.roots(frozen, at_stop, &live, has_unknown_blocks, writer);
        let mappings = self.mappings.that_can_be_lost();
        roots.mappings = Vec::from_iter(mappings.iter().map(|mapping| mapping.ranges.clone()));

        let options = scan::Options {
            with_holders: self.finds_holders(when),
            with_reached: at_exit,
            room,
        };
        let ledger = self.shared.ledger();
        let mut context = ScanContext {
            ledger,
            writer,
            stacks: &mut self.stacks,
            events: &self.events,
            modules: ledger_stacks::modules_by_address(ledger),
        };
        let blocks = &live.blocks;
        let classified =
            scan::classify(memory, blocks, &roots, options, &ThisMachine, &mut context);
        self.stacks.flush(writer);
        // If the process died meanwhile, that is the reason for whatever the scan made of it.
        frozen.check_valid()?;
        let classified = classified?;

        if let Some(reached) = classified.reached {
            writer.update(self.process, Update::Reached(reached));
        }
        let scan = Scan {
            time: at_stop.time,
            at_exit,
            ..classified.scan
        };
        let lost_mappings: Vec<_> = std::iter::zip(&mappings, classified.mappings)
            .filter(|(_, is_reached)| !is_reached)
            .map(|(mapping, _)| mapping)
            .collect();
        // Until it has tidied up, the program may yet join a thread that has ended.
        let running = has_tidied_up.then_some(roots.threads.as_slice());
        self.note_lost_resources(&scan, &lost_mappings, &live.resources, running, writer);
        writer.update(self.process, Update::Scan(scan));
        if classified.weakly_held != writer.recording().processes[self.process].weakly_held {
            writer.update(self.process, Update::WeaklyHeld(classified.weakly_held));
        }
        self.note_usage(
            &roots.uses,
            blocks,
            at_stop.time,
            has_unknown_blocks,
            writer,
        );
        self.note_stripped_allocators(memory, &roots.uses, writer);
        self.note_suppressions(memory, writer);
        Ok(())
    }

    /// Whether the process has blocks that the agent did not see, or had no room for.
    fn has_unknown_blocks(&self, writer: &Writer) -> bool {
        let header = self.header();
        writer.recording().processes[self.process].identity.attached
            || header.layout.late.load(Relaxed) != 0
            || header.counts.dropped.load(Relaxed) != 0
    }

    fn finds_holders(&self, when: When) -> bool {
        let is_wanted = match when {
            When::Exit { with_holders, .. } => with_holders,
            When::Live => true,
        };
        // A block that is not in the tables may be lost itself, so what it points to is not surely
        // held.
        is_wanted && !self.is_sampling()
    }

    /// What the system says the scan must start from, and what only the recorder knows is held.
    fn roots(
        &self,
        frozen: &Frozen,
        at_stop: &LedgerAtStop,
        live: &LiveBlocks,
        has_unknown_blocks: bool,
        writer: &Writer,
    ) -> Roots {
        let header = self.header();
        let recording = writer.recording();
        let allocators_blocks = self.allocators_blocks(&live.blocks, writer);
        let joinable = Vec::from_iter(live.resources.iter().map(|resource| resource.address));
        let hints = process::RootHints {
            moving: &at_stop.moving,
            holds: &at_stop.holds,
            joinable: (!has_unknown_blocks).then_some(&joinable),
            recording,
            process: &recording.processes[self.process],
            heaps: &header.heaps,
            layout: &header.layout,
            program_mappings: self.mappings.owned_by(Owner::Program).collect(),
            allocator_mappings: self.mappings.owned_by(Owner::Allocator).collect(),
            blocks: &live.blocks,
            dedicated_allocator: allocators_blocks.is_some(),
            all_blocks_known: !has_unknown_blocks && !self.is_sampled(),
        };
        let mut roots = process::roots(frozen, &hints);

        let held = allocators_blocks
            .unwrap_or_default()
            .into_iter()
            .chain(live.awaiting_reset.iter().copied())
            .chain(self.excused_blocks(&live.blocks));
        // These pointers are nowhere in the process, so they have no address of their own.
        roots.values.extend(held.map(|block| (0, block)));
        roots.ranges.extend(live.pool_memory.iter().cloned());
        roots.inherited = live.inherited_site;
        roots
    }

    /// Copies the suppressions that the program supplies into the recording, once.
    fn note_suppressions(&self, memory: &impl Target, writer: &mut Writer) {
        let start = self.header().layout.suppressions.load(Relaxed);
        let process = &writer.recording().processes[self.process];
        if start == 0 || !process.suppressions.is_empty() {
            return;
        }
        let text: Vec<u8> = (0..LONGEST_SUPPRESSIONS)
            .step_by(SUPPRESSIONS_PIECE * size_of::<u64>())
            .flat_map(|offset| memory.words::<SUPPRESSIONS_PIECE>(start.wrapping_add(offset)))
            .flat_map(u64::to_ne_bytes)
            .take_while(|byte| *byte != 0)
            .collect();
        let text = String::from_utf8_lossy(&text).into_owned();
        writer.update(self.process, Update::Suppressions(text));
    }
}
