//! Which blocks point to which, from one pass over memory in address order.

use super::{Blocks, Memory, Roots, ScanError};
use crate::os;
use std::hint::black_box;
use std::ops::{BitXor, Range};

/// How much is read at once: little enough to stay in the processor's cache.
const WINDOW: u64 = 256 << 10;
/// How many blocks are worth fetching into the processor's cache at once.
pub const PREFETCH: usize = 64;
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
    /// For each of the roots' edges, the address that holds it, or a thread's stack pointer for its registers.
    pub origins: Vec<u64>,
}

/// Reads ranges that come in rising order with few system calls.
pub struct Reader<'a, M> {
    memory: &'a M,
    window: Range<u64>,
    words: Vec<u64>,
}

impl<'a, M: Memory> Reader<'a, M> {
    pub fn new(memory: &'a M) -> Self {
        Reader { memory, window: 0..0, words: Vec::new() }
    }

    /// Passes on the aligned words of `range`, skipping pages that were never written.
    #[inline]
    pub fn visit(&mut self, range: Range<u64>, mut visit: impl FnMut(u64, &[u64])) {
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
                at,
                &self.words[(at - self.window.start) as usize / 8..(stop - self.window.start) as usize / 8],
            );
            at = stop;
        }
    }
}

impl Graph {
    pub fn build(memory: &impl Memory, blocks: &Blocks, roots: &Roots) -> Result<Self, ScanError> {
        let (starts, edges) = (os::large_table(blocks.len() + 2), os::large_table(2 * blocks.len()));
        let mut graph = Graph { starts, edges, interior: Vec::new(), origins: Vec::new() };
        let mut reader = Reader::new(memory);
        for block in blocks.iter() {
            graph.starts.push(graph.edges.len() as u32);
            let own = block.range();
            reader.visit(block.range(), |_, words| {
                words
                    .iter()
                    .filter(|word| !own.contains(word))
                    .for_each(|word| _ = graph.add(blocks.find(*word)))
            });
        }
        graph.starts.push(graph.edges.len() as u32);
        for range in roots.ranges.iter().filter(|_| blocks.len() > 0) {
            reader.visit(range.clone(), |start, words| {
                (start..).step_by(8).zip(words).for_each(|(at, word)| graph.add_root(at, blocks.find(*word)))
            });
        }
        for &(origin, value) in &roots.values {
            // A block that a stack pointer points into is a stack, and so in use.
            graph.add_root(
                origin,
                blocks.find(value).map(|(target, offset)| (target, if value == origin { 0 } else { offset })),
            );
        }
        let fits = u32::try_from(graph.edges.len()).ok().filter(|_| graph.interior.len() < INTERIOR as usize);
        graph
            .starts
            .push(fits.ok_or_else(|| ScanError("the heap holds more than two billion pointers.".into()))?);
        Ok(graph)
    }

    #[inline]
    fn add(&mut self, pointer: Option<(u32, u64)>) -> bool {
        match pointer {
            Some((target, 0)) => self.edges.push(target),
            Some((target, offset)) => {
                self.edges.push(INTERIOR | self.interior.len() as u32);
                self.interior.push(Edge { target, offset: offset.try_into().unwrap_or(u32::MAX) });
            }
            None => {}
        }
        pointer.is_some()
    }

    #[inline]
    fn add_root(&mut self, origin: u64, pointer: Option<(u32, u64)>) {
        if self.add(pointer) {
            self.origins.push(origin);
        }
    }

    /// The index that stands for the roots in [`Graph::edges`].
    pub fn roots(&self) -> u32 {
        self.starts.len() as u32 - 2
    }

    /// Fetches what [`Graph::edges`] will need for these blocks, and what `target` reads for each
    /// edge. Loops that only load let their cache misses overlap.
    pub fn prefetch(&self, blocks: impl Iterator<Item = u32> + Clone, target: impl Fn(u32) -> u32) {
        let starts = blocks.map(|block| self.starts[block as usize]);
        let firsts = starts.clone().filter_map(|start| self.edges.get(start as usize).copied());
        black_box(starts.fold(0, BitXor::bitxor));
        black_box(firsts.clone().fold(0, BitXor::bitxor));
        black_box(firsts.filter(|edge| edge & INTERIOR == 0).map(target).fold(0, BitXor::bitxor));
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
