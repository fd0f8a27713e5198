//! Which blocks point to which, from one pass over memory in address order.

use super::reader::{Reader, written};
use super::{Blocks, Memory, Roots, ScanError, parallel};
use crate::os;
use std::hint::black_box;
use std::ops::{BitXor, Range};

/// A job has at most this many blocks, which start within this many bytes.
const JOB_BLOCKS: u32 = 1 << 15;
const JOB_BYTES: u64 = 4 << 20;
/// How many blocks are worth fetching into the processor's cache at once.
pub const PREFETCH: usize = 64;
const INTERIOR: u32 = 1 << 31;

/// A pointer to a block.
#[derive(Clone, Copy, PartialEq)]
pub struct Edge {
    pub target: u32,
    /// How far into the block it points, saturated.
    pub offset: u32,
}

#[derive(Default)]
#[cfg_attr(test, derive(PartialEq))]
pub struct Graph {
    /// Where each block's edges start in `edges`. The roots' come after the last block's.
    starts: Vec<u32>,
    /// A target, or [`INTERIOR`] and a place in `interior`.
    edges: Vec<u32>,
    interior: Vec<Edge>,
    /// For each of the roots' edges, the address that holds it, or a thread's stack pointer for its registers.
    pub origins: Vec<u64>,
}

/// Memory that one thread searches for pointers.
enum Job {
    Blocks(Range<u32>),
    Roots(Range<u64>),
}

fn jobs(memory: &impl Memory, blocks: &Blocks, roots: &Roots) -> Vec<Job> {
    let (mut jobs, mut first) = (Vec::new(), 0);
    while (first as usize) < blocks.len() {
        let end = blocks
            .before(blocks.get(first).address + JOB_BYTES)
            .min(first + JOB_BLOCKS);
        jobs.push(Job::Blocks(first..end));
        first = end;
    }
    let ranges = roots.ranges.iter().filter(|_| blocks.len() > 0);
    for part in ranges.flat_map(|range| written(memory, range.clone())) {
        // A cut inside a word would lose it.
        let starts =
            (part.start.next_multiple_of(memory.word_len())..part.end).step_by(JOB_BYTES as usize);
        jobs.extend(starts.map(|start| Job::Roots(start..part.end.min(start + JOB_BYTES))));
    }
    jobs
}

impl Graph {
    /// One job's share of the graph.
    fn part(memory: &impl Memory, blocks: &Blocks, roots: &Roots, job: &Job) -> Self {
        let mut part = Graph::default();
        match job {
            Job::Blocks(indices) => {
                let span =
                    blocks.get(indices.start).address..blocks.get(indices.end - 1).range().end;
                let has_dead = roots.dead.overlaps(&span);
                let mut reader = Reader::below(memory, span.end);
                part.starts.reserve(indices.len());
                for own in indices.clone().map(|index| blocks.get(index).range()) {
                    part.starts.push(part.edges.len() as u32);
                    let mut search = |range: Range<u64>| {
                        reader.visit(range, |_, words| {
                            let others = words.iter().filter(|word| !own.contains(word));
                            others.for_each(|word| _ = part.add(blocks.find(*word)))
                        })
                    };
                    if has_dead {
                        roots.dead.gaps(&own).for_each(search)
                    } else {
                        search(own.clone())
                    }
                }
            }
            Job::Roots(range) => {
                Reader::below(memory, range.end).visit(range.clone(), |start, words| {
                    let places = (start..).step_by(memory.word_len() as usize);
                    places
                        .zip(words)
                        .for_each(|(at, word)| part.add_root(at, blocks.find(*word)))
                })
            }
        }
        part
    }

    /// Sums that wrap here are refused at the end of [`Graph::build`].
    fn append(&mut self, part: Graph) {
        let (edges, interior) = (self.edges.len() as u32, self.interior.len() as u32);
        let moved = |edge: &u32| {
            if edge & INTERIOR == 0 {
                *edge
            } else {
                edge.wrapping_add(interior)
            }
        };
        self.starts
            .extend(part.starts.iter().map(|start| start.wrapping_add(edges)));
        self.edges.extend(part.edges.iter().map(moved));
        self.interior.extend(part.interior);
        self.origins.extend(part.origins);
    }

    /// The bytes that its pointers take.
    fn size(&self) -> u64 {
        (size_of_val(&self.edges[..])
            + size_of_val(&self.interior[..])
            + size_of_val(&self.origins[..])) as u64
    }

    /// The graph is the same for any number of `threads`. Its pointers may take `room` bytes.
    pub fn build(
        memory: &impl Memory,
        blocks: &Blocks,
        roots: &Roots,
        threads: usize,
        room: u64,
    ) -> Result<Self, ScanError> {
        let (starts, edges) = (
            os::large_table(blocks.len() + 2),
            os::large_table(2 * blocks.len()),
        );
        let mut graph = Graph {
            starts,
            edges,
            ..Graph::default()
        };
        let work = |job: &Job| Self::part(memory, blocks, roots, job);
        parallel::in_order(threads, &jobs(memory, blocks, roots), work, |part| {
            if graph.size() <= room {
                graph.append(part);
            }
        });
        if graph.size() > room {
            return Err(ScanError("the heap's pointers take more memory than the program's limit leaves. Raise the limit, or use --sample.".into()));
        }
        graph
            .starts
            .push((graph.edges.len() - graph.origins.len()) as u32);
        for &(origin, value) in &roots.values {
            // A block that a stack pointer points into is a stack, and so in use.
            graph.add_root(
                origin,
                blocks
                    .find(value)
                    .map(|(target, offset)| (target, if value == origin { 0 } else { offset })),
            );
        }
        let fits = u32::try_from(graph.edges.len())
            .ok()
            .filter(|_| graph.interior.len() < INTERIOR as usize);
        graph.starts.push(
            fits.ok_or_else(|| ScanError("the heap holds more than two billion pointers.".into()))?,
        );
        Ok(graph)
    }

    #[inline]
    fn add(&mut self, pointer: Option<(u32, u64)>) -> bool {
        match pointer {
            Some((target, 0)) => self.edges.push(target),
            Some((target, offset)) => {
                self.edges.push(INTERIOR | self.interior.len() as u32);
                self.interior.push(Edge {
                    target,
                    offset: offset.try_into().unwrap_or(u32::MAX),
                });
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
        let firsts = starts
            .clone()
            .filter_map(|start| self.edges.get(start as usize).copied());
        black_box(starts.fold(0, BitXor::bitxor));
        black_box(firsts.clone().fold(0, BitXor::bitxor));
        black_box(
            firsts
                .filter(|edge| edge & INTERIOR == 0)
                .map(target)
                .fold(0, BitXor::bitxor),
        );
    }

    /// The pointers in a block.
    #[inline]
    pub fn edges(&self, block: u32) -> impl Iterator<Item = Edge> + '_ {
        let range = self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize;
        self.edges[range].iter().map(|edge| match edge & INTERIOR {
            0 => Edge {
                target: *edge,
                offset: 0,
            },
            _ => self.interior[(edge & !INTERIOR) as usize],
        })
    }
}
