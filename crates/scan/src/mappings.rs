//! Finds the mappings that nothing points into.
//!
//! This is a second pass, which ends as soon as every mapping is found. All mappings stay roots for
//! the heap, so a wrong verdict on one invents no other leak.

use crate::blocks::Blocks;
use crate::mark::Reach;
use crate::ranges::remove;
use crate::reader::Reader;
use crate::roots::Roots;
use crate::target::{ADDRESS, Target};
use std::ops::Range;

struct Search {
    /// Sorted, each with the index of its mapping.
    pieces: Vec<(Range<u64>, usize)>,
    is_found: Vec<bool>,
    /// In the order in which they were found.
    found: Vec<usize>,
}

impl Search {
    fn is_done(&self) -> bool {
        self.found.len() == self.is_found.len()
    }

    /// A pointer to the end counts too, as a stack's is. Where mappings touch, it counts for the
    /// upper one only, or a row of lost ones would hide behind one that is in use.
    fn look(&mut self, words: &[u64]) {
        let bounds = self.pieces[0].0.start..=self.pieces[self.pieces.len() - 1].0.end;
        for word in words
            .iter()
            .map(|word| word & ADDRESS)
            .filter(|word| bounds.contains(word))
        {
            let (range, index) = &self.pieces[self
                .pieces
                .partition_point(|(range, _)| range.start <= word)
                - 1];
            if word <= range.end && !std::mem::replace(&mut self.is_found[*index], true) {
                self.found.push(*index);
            }
        }
    }
}

/// For each of the roots' mappings, whether it is reached.
pub fn reached(memory: &impl Target, blocks: &Blocks, reach: &[Reach], roots: &Roots) -> Vec<bool> {
    let pieces = roots
        .mappings
        .iter()
        .zip(0..)
        .flat_map(|(ranges, index)| ranges.iter().map(move |range| (range.clone(), index)));
    let mut search = Search {
        pieces: pieces.collect(),
        is_found: vec![false; roots.mappings.len()],
        found: Vec::new(),
    };
    if search.pieces.is_empty() {
        return search.is_found;
    }
    search.pieces.sort_by_key(|(range, _)| range.start);
    search.look(
        &roots
            .values
            .iter()
            .map(|(_, value)| *value)
            .collect::<Vec<_>>(),
    );
    let (mut others, mut reader, mut next) = (roots.ranges.clone(), Reader::new(memory), 0);
    remove(
        &mut others,
        search.pieces.iter().map(|(range, _)| range.clone()),
    );
    let live = blocks
        .iter()
        .zip(reach)
        .filter(|(_, reach)| **reach != Reach::None)
        .map(|(block, _)| block.range());
    let mut sources = others.into_iter().chain(live);
    while !search.is_done() {
        if let Some(range) = sources.next() {
            reader.visit(range, |_, words| search.look(words));
        } else if let Some(index) = search.found.get(next).copied() {
            next += 1;
            for range in &roots.mappings[index] {
                for part in roots.ranges.overlapping(range) {
                    reader.visit(
                        part.start.max(range.start)..part.end.min(range.end),
                        |_, words| search.look(words),
                    );
                }
            }
        } else {
            break;
        }
    }
    search.is_found
}
