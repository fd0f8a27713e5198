//! What a scan shows of where memory is in use, and of the memory that unbury cannot see into.

use super::{Recorder, stacks};
use crate::blind;
use process::interfaces;
use recording::{Breakdown, Entry, Filling, Resource, SiteId, Update, Usage, Writer};
use rustc_hash::FxHashMap;
use scan::{Blocks, Target, Uses};
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Private mappings are worth a note from this size on, and rule out "clean" for a program that
/// made fewer allocations than this.
const NOTABLE_MAPPED_BYTES: u64 = 4 << 20;
pub const FEW_ALLOCATIONS: u64 = 100;
/// Of the sites whose blocks or mappings have at least this size, so many are kept.
const LEAST_FILLING: u64 = 4 << 20;
const MOST_FILLINGS: usize = 8;
/// An allocator maps at least this much at a time. An interpreter's pools are smaller.
const LEAST_ARENA: u64 = 2 << 20;
/// An allocator that is only set up, and not used, writes less than this.
const LEAST_USE: u64 = 256 << 10;
/// A module's constants are searched in steps of this many bytes, and up to this many.
const SEARCH_STEP: u64 = 64 << 10;
const LONGEST_SEARCH: u64 = 1 << 30;

/// The allocator whose text is in the module at `span`.
fn marked_allocator(memory: &impl Target, span: Range<u64>) -> Option<&'static str> {
    let steps = (span.start..span.end.min(span.start.saturating_add(LONGEST_SEARCH)))
        .step_by(SEARCH_STEP as usize);
    let is_data =
        |start: &u64| !(memory.is_code(*start) && memory.is_code(start + SEARCH_STEP - 1));
    // An older linker puts constants among the code, and variables are then all the rest.
    let has_apart = !memory.is_code(span.start);
    // A mark may begin at the end of a step.
    let mut words = vec![0; SEARCH_STEP as usize / 8 + 2];
    steps
        .filter(|start| !has_apart || is_data(start))
        .find_map(|start| {
            words.truncate((span.end - start) as usize / 8);
            memory.read(start, &mut words);
            let has = |mark: &str| {
                memchr::memmem::find(bytemuck::cast_slice(&words), mark.as_bytes()).is_some()
            };
            interfaces::MARKS
                .into_iter()
                .find(|(mark, _)| has(mark))
                .map(|(_, name)| name)
        })
}

impl Recorder {
    /// Records what a scan at `time` saw of the process's memory as a whole.
    pub(super) fn note_usage(
        &mut self,
        memory: &impl Target,
        (uses, blocks): (&Uses, &Blocks),
        time: u64,
        has_unknown_blocks: bool,
        writer: &mut Writer,
    ) {
        let parts = Breakdown {
            time,
            has_unknown_blocks,
            ..scan::split(uses, blocks)
        };
        let fillings = self.fillings(uses, blocks, writer);
        writer.update(self.process, Update::Breakdown(parts));
        writer.update(self.process, Update::Usage(Usage { parts, fillings }));
        self.note_pools(parts, writer);
        self.note_stripped_allocators(memory, uses, writer);
    }

    fn fillings(&mut self, uses: &Uses, blocks: &Blocks, writer: &mut Writer) -> Vec<Filling> {
        let mut sites: FxHashMap<(Option<Resource>, SiteId), Filling> = FxHashMap::default();
        let mut add = |resource, site, range: Range<u64>| {
            let filling = sites.entry((resource, site)).or_insert(Filling {
                resource,
                site,
                size: 0,
                used: 0,
            });
            filling.size += range.end - range.start;
            filling.used += uses.used(&range);
        };
        for block in blocks.large().filter(|block| block.size >= LEAST_FILLING) {
            if let Some(site) = block.site {
                add(None, site, block.range());
            }
        }
        let mapped = self
            .mappings
            .usable()
            .filter(|(range, _)| range.end - range.start >= LEAST_FILLING);
        for (range, origin) in mapped.collect::<Vec<_>>() {
            add(
                Some(Resource::Mapping),
                self.mapping_site(origin, writer),
                range,
            );
        }
        let mut fillings = Vec::from_iter(sites.into_values());
        fillings.sort_by_key(|filling| (Reverse(filling.used), filling.resource, filling.site));
        fillings.truncate(MOST_FILLINGS);
        fillings
    }

    /// Says so if much of the program's memory may be in pools that are not hooked.
    fn note_pools(
        &self,
        Breakdown {
            heap,
            mappings,
            has_unknown_blocks,
            ..
        }: Breakdown,
        writer: &mut Writer,
    ) {
        let has_pool = self.shared.ledger().header().layout.pool_tables[0].load(Relaxed) != 0;
        let is_noted = writer
            .recording()
            .blind_spots
            .iter()
            .any(|spot| spot.code == "own_mappings");
        let spot = process::pool_switch(self.pid)
            .map(blind::runtime_pools)
            .or_else(|| {
                (!(has_unknown_blocks || has_pool || is_noted)
                    && mappings >= NOTABLE_MAPPED_BYTES.max(heap))
                .then(|| blind::own_mappings(self.allocations < FEW_ALLOCATIONS))
            });
        spot.into_iter()
            .for_each(|spot| writer.push(Entry::BlindSpot(spot)));
    }

    /// Says so if a module uses an allocator that has no symbols to hook it by.
    fn note_stripped_allocators(&mut self, memory: &impl Target, uses: &Uses, writer: &mut Writer) {
        let shared = self.shared.clone();
        let (ledger, header) = (shared.ledger(), shared.ledger().header());
        let mut modules: FxHashMap<u16, (Range<u64>, u64)> = FxHashMap::default();
        for (range, origin) in self
            .mappings
            .usable()
            .filter(|(range, _)| range.end - range.start >= LEAST_ARENA)
        {
            // Where an allocator was found by its symbols, it is hooked, or has a note of its own.
            if let Some((id, module)) = stacks::innermost_module(ledger, origin.stack)
                && stacks::in_allocators_module(ledger, origin.stack).is_none()
                && !module
                    .span
                    .get()
                    .contains(&header.layout.unhooked.load(Relaxed))
            {
                modules.entry(id).or_insert((module.span.get(), 0)).1 += uses.used(&range);
            }
        }
        for (id, (span, used)) in modules {
            if used < LEAST_USE || !self.searched_modules.insert(id) {
                continue;
            }
            if let Some((allocator, module)) =
                marked_allocator(memory, span).zip(self.stacks.module(ledger, writer, id))
            {
                let spot = blind::stripped_allocator(
                    &writer.recording().modules[module.index()].name(),
                    allocator,
                );
                writer.push(Entry::BlindSpot(spot));
            }
        }
    }
}
