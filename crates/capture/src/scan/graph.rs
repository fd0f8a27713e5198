//! Which blocks point to which, from one pass over memory in address order.

use super::{Blocks, Memory, Roots, ScanError};
use std::ops::Range;

/// How much is read at once: little enough to stay in the processor's cache.
const WINDOW: u64 = 256 << 10;
const INTERIOR: u32 = 1 << 31;

/// A pointer to a block.
#[derive(Clone, Copy)]
pub struct Edge {
    pub target: u32,
    /// How far into the block it points, saturated.
    pub offset: u32,
}

pub struct Graph {
    /// Where each block's edges start in `edges`. The roots' come after the last block's.
    starts: Vec<u32>,
    /// A target, or [`INTERIOR`] and a place in `interior`.
    edges: Vec<u32>,
    interior: Vec<Edge>,
}

/// Reads ranges that come in rising order with few system calls.
struct Reader<'a, M> {
    memory: &'a M,
    window: Range<u64>,
    words: Vec<u64>,
}

impl<M: Memory> Reader<'_, M> {
    /// Passes on the aligned words of `range`, skipping pages that were never written.
    #[inline]
    fn visit(&mut self, range: Range<u64>, mut visit: impl FnMut(&[u64])) {
        let (mut at, end) = (range.start.next_multiple_of(8), range.end & !7);
        while at < end {
            if !self.window.contains(&at) {
                let rest = at..end;
                let Some(written) = self.memory.written().overlapping(&rest).next() else { return };
                at = at.max(written.start);
                self.window = at..written.end.min(at + WINDOW);
                self.words.resize((self.window.end - at) as usize / 8, 0);
                self.memory.read(at, &mut self.words);
            }
            let stop = end.min(self.window.end);
            visit(
                &self.words[(at - self.window.start) as usize / 8..(stop - self.window.start) as usize / 8],
            );
            at = stop;
        }
    }
}

impl Graph {
    pub fn build(memory: &impl Memory, blocks: &Blocks, roots: &Roots) -> Result<Self, ScanError> {
        let mut graph =
            Graph { starts: Vec::with_capacity(blocks.len() + 2), edges: Vec::new(), interior: Vec::new() };
        let mut reader = Reader { memory, window: 0..0, words: Vec::new() };
        for block in blocks.iter() {
            graph.starts.push(graph.edges.len() as u32);
            reader.visit(block.range(), |words| graph.add(blocks, words, block.range()));
        }
        graph.starts.push(graph.edges.len() as u32);
        if blocks.len() > 0 {
            for range in roots.ranges.iter() {
                reader.visit(range.clone(), |words| graph.add(blocks, words, 0..0));
            }
        }
        graph.add(blocks, &roots.values, 0..0);
        graph.edges.extend(
            roots.stack_pointers.iter().filter_map(|pointer| blocks.find(*pointer)).map(|(target, _)| target),
        );
        let fits = u32::try_from(graph.edges.len()).ok().filter(|_| graph.interior.len() < INTERIOR as usize);
        graph
            .starts
            .push(fits.ok_or_else(|| ScanError("the heap holds more than two billion pointers.".into()))?);
        Ok(graph)
    }

    #[inline]
    fn add(&mut self, blocks: &Blocks, words: &[u64], own: Range<u64>) {
        let mut previous = 0;
        for &word in words {
            if word == std::mem::replace(&mut previous, word) || own.contains(&word) {
                continue;
            }
            match blocks.find(word) {
                Some((target, 0)) => self.edges.push(target),
                Some((target, offset)) => {
                    self.edges.push(INTERIOR | self.interior.len() as u32);
                    self.interior.push(Edge { target, offset: offset.try_into().unwrap_or(u32::MAX) });
                }
                None => {}
            }
        }
    }

    /// The index that stands for the roots in [`Graph::edges`].
    pub fn roots(&self) -> u32 {
        self.starts.len() as u32 - 2
    }

    /// The pointers in a block.
    #[inline]
    pub fn edges(&self, block: u32) -> impl Iterator<Item = Edge> + '_ {
        let range = self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize;
        self.edges[range].iter().map(|edge| match edge & INTERIOR {
            0 => Edge { target: *edge, offset: 0 },
            _ => self.interior[(edge & !INTERIOR) as usize],
        })
    }
}
