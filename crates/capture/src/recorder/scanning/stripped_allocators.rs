//! Notices a module that uses an allocator which has no symbols to hook it by.

use crate::blind;
use crate::recorder::{Recorder, ledger_stacks};
use process::interfaces::MARKS;
use recording::{Entry, Writer};
use rustc_hash::FxHashMap;
use scan::{Target, Uses};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// An allocator maps at least this much at a time. An interpreter's pools are smaller.
const LEAST_ARENA: u64 = 2 << 20;
/// An allocator that is only set up, and not used, writes less than this.
const LEAST_USE: u64 = 256 << 10;
/// A module's constants are searched in steps of this many bytes, and up to this many.
const SEARCH_STEP: u64 = 64 << 10;
const LONGEST_SEARCH: u64 = 1 << 30;
/// A mark may begin at the end of a step, so a step reads this many words of the next.
const OVERLAP_WORDS: usize = 2;

/// A module that has mapped memory as an allocator would.
struct Suspect {
    span: Range<u64>,
    /// How many bytes of those mappings are in use.
    used: u64,
}

/// The name of the allocator whose text is in the module at `span`.
fn marked_allocator(memory: &impl Target, span: Range<u64>) -> Option<&'static str> {
    let end = span.end.min(span.start.saturating_add(LONGEST_SEARCH));
    // An older linker puts constants among the code, and variables are then all the rest.
    let has_constants_apart = !memory.is_code(span.start);
    let mut words = vec![0u64; SEARCH_STEP as usize / size_of::<u64>() + OVERLAP_WORDS];
    for start in (span.start..end).step_by(SEARCH_STEP as usize) {
        let last = start + SEARCH_STEP - 1;
        if has_constants_apart && memory.is_code(start) && memory.is_code(last) {
            continue;
        }
        words.truncate((span.end - start) as usize / size_of::<u64>());
        memory.read(start, &mut words);
        for (mark, allocator) in MARKS {
            if memchr::memmem::find(bytemuck::cast_slice(&words), mark.as_bytes()).is_some() {
                return Some(allocator);
            }
        }
    }
    None
}

impl Recorder {
    /// Adds a blind spot for each such module that was not searched before.
    pub(super) fn note_stripped_allocators(
        &mut self,
        memory: &impl Target,
        uses: &Uses,
        writer: &mut Writer,
    ) {
        for (id, suspect) in self.suspects(uses) {
            if suspect.used < LEAST_USE || !self.searched_modules.insert(id) {
                continue;
            }
            let allocator = marked_allocator(memory, suspect.span);
            let module = self.stacks.module(self.shared.ledger(), writer, id);
            if let Some((allocator, module)) = allocator.zip(module) {
                let name = writer.recording().modules[module.index()].name();
                let spot = blind::stripped_allocator(&name, allocator);
                writer.push(Entry::BlindSpot(spot));
            }
        }
    }

    /// The suspects, by the ledger's ids of modules.
    fn suspects(&self, uses: &Uses) -> FxHashMap<u16, Suspect> {
        let ledger = self.shared.ledger();
        let mut suspects = FxHashMap::default();
        for (range, origin) in self.mappings.usable_of_at_least(LEAST_ARENA) {
            let Some((id, module)) = ledger_stacks::innermost_module(ledger, origin.stack) else {
                continue;
            };
            // Where an allocator was found by its symbols, it is hooked, or has a note of its own.
            let is_hooked = ledger_stacks::call_site_in_allocator(ledger, origin.stack).is_some();
            let span = module.span.get();
            let is_noted = span.contains(&ledger.header().layout.unhooked.load(Relaxed));
            if !is_hooked && !is_noted {
                let suspect = suspects.entry(id).or_insert(Suspect { span, used: 0 });
                suspect.used += uses.used(&range);
            }
        }
        suspects
    }
}
