//! Which blocks point to which, from one pass over memory in address order.

use crate::blocks::Blocks;
use crate::error::Error;
use crate::host::Host;
use crate::offsets::Steps;
use crate::reader::Reader;
use crate::roots::Roots;
use crate::target::Target;
use std::hint::black_box;
use std::ops::{BitXor, Range};

/// A job has at most this many blocks, which start within this many bytes.
const JOB_BLOCKS: u32 = 1 << 15;
const JOB_BYTES: u64 = 4 << 20;
/// How many blocks are worth fetching into the processor's cache at once.
pub const PREFETCH: usize = 64;
const INTERIOR: u32 = 1 << 31;

/// A pointer to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The index of the block among the [`Blocks`].
    pub target: u32,
    /// How far into the block it points, saturated.
    pub target_offset: u32,
}

/// The pointers from each block to the others, and from the roots, each with where it is kept.
#[derive(Default)]
#[cfg_attr(test, derive(PartialEq))]
pub struct Graph {
    /// Where each block's edges start in `edges`. The roots' come after the last block's.
    starts: Vec<u32>,
    /// A target, or [`INTERIOR`] and a place in `interior`.
    edges: Vec<u32>,
    interior: Vec<Edge>,
    /// Where each of the blocks' edges is in its block. They are apart from `edges`, so that they
    /// take none of the processor's cache during a mark.
    steps: Steps,
    /// A word has `1 << word_shift` bytes.
    word_shift: u32,
    /// For each of the roots' edges, the address that it is credited to.
    origins: Vec<u64>,
}

/// Memory that one thread searches for pointers.
enum Job {
    Blocks(Range<u32>),
    Roots(Range<u64>),
}

fn jobs(memory: &impl Target, blocks: &Blocks, roots: &Roots) -> Vec<Job> {
    let (mut jobs, mut first) = (Vec::new(), 0);
    while (first as usize) < blocks.len() {
        let end = blocks
            .before(blocks.get(first).address + JOB_BYTES)
            .min(first + JOB_BLOCKS);
        jobs.push(Job::Blocks(first..end));
        first = end;
    }
    let ranges = roots.ranges.iter().filter(|_| !blocks.is_empty());
    for part in ranges.flat_map(|range| memory.written_in(range.clone())) {
        // A cut inside a word would lose it.
        let starts =
            (part.start.next_multiple_of(memory.word_len())..part.end).step_by(JOB_BYTES as usize);
        jobs.extend(starts.map(|start| Job::Roots(start..part.end.min(start + JOB_BYTES))));
    }
    jobs
}

impl Graph {
    /// One job's share of the graph.
    fn part(memory: &impl Target, blocks: &Blocks, roots: &Roots, job: &Job) -> Self {
        let mut part = Graph::default();
        match job {
            Job::Blocks(indices) => {
                let span =
                    blocks.get(indices.start).address..blocks.get(indices.end - 1).range().end;
                let word_shift = memory.word_len().ilog2();
                let has_dead = roots.dead.overlaps(&span);
                let mut reader = Reader::below(memory, span.end);
                part.starts.reserve(indices.len());
                for own in indices.clone().map(|index| blocks.get(index).range()) {
                    part.starts.push(part.edges.len() as u32);
                    // Places are addresses in words. This is that of the block's latest pointer.
                    let mut latest = own.start >> word_shift;
                    let mut search = |range: Range<u64>| {
                        reader.visit(range, |start, words| {
                            for (index, word) in words.iter().enumerate() {
                                if !own.contains(word) && part.add(blocks.find(*word)) {
                                    let place = (start >> word_shift) + index as u64;
                                    part.steps.push(place - latest);
                                    latest = place;
                                }
                            }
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
        self.steps.append(part.steps);
        self.origins.extend(part.origins);
    }

    /// The bytes that its pointers take.
    fn size(&self) -> u64 {
        (size_of_val(&self.edges[..])
            + size_of_val(&self.interior[..])
            + self.steps.size()
            + size_of_val(&self.origins[..])) as u64
    }

    /// Reads the blocks and the roots. The pointers may take `room` bytes, if there is a limit.
    pub fn build(
        memory: &impl Target,
        blocks: &Blocks,
        roots: &Roots,
        room: Option<u64>,
        host: &impl Host,
    ) -> Result<Self, Error> {
        let room = room.unwrap_or(u64::MAX);
        // Lists and trees, which make up most large heaps, have at most two pointers to a block.
        let expected_edges = 2 * blocks.len();
        let mut graph = Graph {
            starts: host.large_table(blocks.len() + 2),
            edges: host.large_table(expected_edges),
            steps: Steps::in_table(host.large_table(expected_edges)),
            word_shift: memory.word_len().ilog2(),
            ..Graph::default()
        };
        let jobs = jobs(memory, blocks, roots);
        let work = |job: &Job| Self::part(memory, blocks, roots, job);
        host.in_order(memory.written_bytes(), &jobs, work, |part| {
            if graph.size() <= room {
                graph.append(part);
            }
        });
        if graph.size() > room {
            return Err(Error::OutOfRoom);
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
        graph.starts.push(fits.ok_or(Error::TooManyPointers)?);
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
                    target_offset: offset.try_into().unwrap_or(u32::MAX),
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
    pub(crate) fn roots(&self) -> u32 {
        self.starts.len() as u32 - 2
    }

    /// Fetches what [`Graph::edges`] will need for these blocks, and what `target` reads for each
    /// edge. Loops that only load let their cache misses overlap.
    pub(crate) fn prefetch(
        &self,
        blocks: impl Iterator<Item = u32> + Clone,
        target: impl Fn(u32) -> u32,
    ) {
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
    pub(crate) fn edges(&self, block: u32) -> impl Iterator<Item = Edge> + '_ {
        let range = self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize;
        self.edges[range].iter().map(|edge| match edge & INTERIOR {
            0 => Edge {
                target: *edge,
                target_offset: 0,
            },
            _ => self.interior[(edge & !INTERIOR) as usize],
        })
    }

    /// The pointers in the block with this index, each after its offset in that block, in rising
    /// order. Those to the block itself are left out. `blocks` are those that it was built from.
    pub fn block_edges(&self, blocks: &Blocks, index: u32) -> impl Iterator<Item = (u64, Edge)> {
        let address = blocks.get(index).address;
        let first = self.starts[index as usize] as usize;
        let mut place = address >> self.word_shift;
        self.edges(index).zip(first..).map(move |(edge, number)| {
            place += self.steps.get(number);
            ((place << self.word_shift) - address, edge)
        })
    }

    /// The pointers in the roots, each after the address that holds it. For one of
    /// [`Roots::values`], such as a register, that is the address which it is credited to.
    pub fn root_edges(&self) -> impl Iterator<Item = (u64, Edge)> {
        self.origins.iter().copied().zip(self.edges(self.roots()))
    }
}
