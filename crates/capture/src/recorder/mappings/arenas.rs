//! Finds the mappings that an allocator made outside any hook, by the blocks that lie in them.

use super::{GrantId, Mappings, within};
use std::ops::Range;

/// An allocator starts with fewer events than this. To align one mapping takes it five.
const STARTING_EVENTS: u64 = 16;
/// Calls that are within this many bytes are taken to be in one function.
const ONE_FUNCTION: u64 = 1024;

impl Mappings {
    /// Gives the allocator the mappings that have blocks in them. `call_site` gives a stack's
    /// innermost address, if that is in a module with an allocator.
    pub fn find_arenas(
        &mut self,
        has_blocks: impl Fn(&Range<u64>) -> bool,
        call_site: impl Fn(u32) -> Option<u64>,
    ) {
        let granted = self.reserved.iter().chain(self.usable.iter());
        let arenas: Vec<_> = granted
            .map(|(range, _)| range)
            .chain(self.lent.iter())
            .filter(|range| has_blocks(range))
            .cloned()
            .collect();
        for arena in arenas {
            for metadata in self.metadata_of(&arena, &call_site) {
                self.give_to_allocator(metadata);
            }
            // What is committed there and has no block may be another pool's.
            let without_blocks: Vec<_> = within(&self.usable, &arena)
                .into_iter()
                .map(|(piece, _)| piece)
                .filter(|piece| !has_blocks(piece))
                .collect();
            self.give_to_allocator(arena);
            for piece in without_blocks {
                self.lend(piece);
            }
        }
    }

    /// What the code that mapped the `arena` had mapped just before. An allocator that starts in
    /// its constructor keeps its records there, which have the address of every large block.
    fn metadata_of(
        &self,
        arena: &Range<u64>,
        call_site: impl Fn(u32) -> Option<u64>,
    ) -> Vec<Range<u64>> {
        let site_of = |id: GrantId| call_site(self.grants[&id].origin.stack);
        let Some(&arena_id) = self.usable.get(&arena.start) else {
            return Vec::new();
        };
        let Some(arena_site) = site_of(arena_id) else {
            return Vec::new();
        };
        let just_before = arena_id.saturating_sub(STARTING_EVENTS)..arena_id;
        let is_from_same_function =
            |id| site_of(id).is_some_and(|site| site.abs_diff(arena_site) <= ONE_FUNCTION);
        self.usable
            .iter()
            .filter(|(_, id)| just_before.contains(id) && is_from_same_function(**id))
            .map(|(range, _)| range.clone())
            .collect()
    }
}
