//! Finds the mappings that nothing points into.
//!
//! This is a second pass, which ends as soon as every mapping is found. All mappings stay roots for
//! the heap, so a wrong verdict on one invents no other leak.

use crate::blocks::Blocks;
use crate::mark::Reach;
use crate::ranges;
use crate::reader::Reader;
use crate::roots::Roots;
use crate::target::{ADDRESS, Target};
use std::ops::Range;

/// A part of a mapping.
struct Piece {
    range: Range<u64>,
    mapping: usize,
}

struct Search {
    /// Sorted. There is at least one.
    pieces: Vec<Piece>,
    /// For each mapping, whether anything points into it.
    is_found: Vec<bool>,
    /// The same mappings, in the order in which they were found.
    found: Vec<usize>,
}

/// For each of the roots' mappings, whether it is reached.
pub fn reached(memory: &impl Target, blocks: &Blocks, reach: &[Reach], roots: &Roots) -> Vec<bool> {
    let mut search = Search::new(&roots.mappings);
    if search.pieces.is_empty() {
        return search.is_found;
    }
    for (_, value) in &roots.values {
        search.look_at(&[*value]);
    }

    // First comes all that is in use whatever becomes of the mappings.
    let mut other_roots = roots.ranges.clone();
    ranges::remove(&mut other_roots, roots.mappings.iter().flatten().cloned());
    let reached_blocks = blocks
        .iter()
        .zip(reach)
        .filter(|(_, reach)| **reach != Reach::None)
        .map(|(block, _)| block.range());
    let mut reader = Reader::new(memory);
    for range in other_roots.into_iter().chain(reached_blocks) {
        if search.is_done() {
            break;
        }
        reader.visit(range, |_, words| search.look_at(words));
    }

    // A mapping that is found may point into others.
    let mut searched = 0;
    while searched < search.found.len() && !search.is_done() {
        let mapping = search.found[searched];
        searched += 1;
        for piece in &roots.mappings[mapping] {
            for root in ranges::within(&roots.ranges, piece) {
                reader.visit(root, |_, words| search.look_at(words));
            }
        }
    }
    search.is_found
}

impl Search {
    fn new(mappings: &[Vec<Range<u64>>]) -> Self {
        let mut pieces = Vec::new();
        for (mapping, ranges) in mappings.iter().enumerate() {
            for range in ranges.iter().cloned() {
                pieces.push(Piece { range, mapping });
            }
        }
        pieces.sort_by_key(|piece| piece.range.start);
        Search {
            pieces,
            is_found: vec![false; mappings.len()],
            found: Vec::new(),
        }
    }

    fn is_done(&self) -> bool {
        self.found.len() == self.is_found.len()
    }

    /// Notes the mappings that `words` point into.
    ///
    /// A pointer to the end counts too, as a stack's is. Where mappings touch, it counts for the
    /// upper one only, or a row of lost ones would hide behind one that is in use.
    fn look_at(&mut self, words: &[u64]) {
        let pieces = &self.pieces;
        let bounds = pieces[0].range.start..=pieces[pieces.len() - 1].range.end;
        for word in words {
            let pointer = word & ADDRESS;
            if !bounds.contains(&pointer) {
                continue;
            }
            let above = pieces.partition_point(|piece| piece.range.start <= pointer);
            let piece = &pieces[above - 1];
            if pointer <= piece.range.end && !self.is_found[piece.mapping] {
                self.is_found[piece.mapping] = true;
                self.found.push(piece.mapping);
            }
        }
    }
}
