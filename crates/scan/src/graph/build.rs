//! Builds the graph in one pass over memory, in the order of addresses.
//!
//! The blocks and the roots are cut into jobs. Each job makes a small graph of its own, on any
//! thread, and those parts are appended in order.

use super::offsets::Steps;
use super::{Edge, Graph, INTERIOR};
use crate::blocks::Blocks;
use crate::error::Error;
use crate::host::Host;
use crate::reader::Reader;
use crate::roots::Roots;
use crate::target::Target;
use std::ops::Range;

/// A job has at most this many blocks.
const JOB_BLOCKS: u32 = 1 << 15;
/// A job's blocks start within this many bytes, and a job of roots is no longer.
const JOB_BYTES: u64 = 4 << 20;
/// Roots that are at most this far apart are read together, with what lies between. After an attach
/// each gap between two blocks is a root, and a read for each would cost far more than the bytes.
const LARGEST_GAP: u64 = 16 << 10;

/// Memory that one thread searches for pointers.
enum Job {
    /// The blocks with these indices.
    Blocks(Range<u32>),
    /// The roots at these addresses, which rise and are close together. There is at least one.
    Roots(Vec<Range<u64>>),
}

impl Graph {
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
        let work = |job: &Job| match job {
            Job::Blocks(indices) => Graph::of_blocks(memory, blocks, roots, indices.clone()),
            Job::Roots(ranges) => Graph::of_roots(memory, blocks, ranges),
        };
        host.in_order(memory.written_bytes(), &jobs, work, |part| {
            if graph.size() <= room {
                graph.append(part);
            }
        });
        if graph.size() > room {
            return Err(Error::OutOfRoom);
        }

        let first_root_edge = graph.edges.len() - graph.origins.len();
        graph.starts.push(first_root_edge as u32);
        graph.add_values(blocks, &roots.values);
        let end = u32::try_from(graph.edges.len()).map_err(|_| Error::TooManyPointers)?;
        if graph.interior.len() >= INTERIOR as usize {
            return Err(Error::TooManyPointers);
        }
        graph.starts.push(end);
        Ok(graph)
    }

    /// The part for the pointers in some blocks. There must be one.
    fn of_blocks(
        memory: &impl Target,
        blocks: &Blocks,
        roots: &Roots,
        indices: Range<u32>,
    ) -> Self {
        let first = blocks.get(indices.start);
        let last = blocks.get(indices.end - 1);
        let span = first.address..last.range().end;
        // Few jobs have any dead parts, and the others are spared a look-up for each block.
        let has_dead = roots.dead.overlaps(&span);
        let word_shift = memory.word_len().ilog2();
        let mut reader = Reader::below(memory, span.end);

        let mut part = Graph::default();
        part.starts.reserve(indices.len());
        for index in indices {
            let own = blocks.get(index).range();
            part.starts.push(part.edges.len() as u32);
            // Places are addresses in words. This is that of the block's latest pointer.
            let mut latest = own.start >> word_shift;
            let mut add_words = |start: u64, words: &[u64]| {
                for (word, place) in words.iter().zip(start >> word_shift..) {
                    if !own.contains(word)
                        && let Some((target, offset)) = blocks.find(*word)
                    {
                        part.add_edge(target, offset);
                        part.steps.push(place - latest);
                        latest = place;
                    }
                }
            };
            if has_dead {
                for live in roots.dead.gaps(&own) {
                    reader.visit(live, &mut add_words);
                }
            } else {
                reader.visit(own.clone(), add_words);
            }
        }
        part
    }

    /// The part for the pointers in some roots.
    fn of_roots(memory: &impl Target, blocks: &Blocks, ranges: &[Range<u64>]) -> Self {
        let word_len = memory.word_len();
        let end = ranges.last().map_or(0, |last| last.end);
        let mut reader = Reader::below(memory, end);
        let mut part = Graph::default();
        for range in ranges {
            reader.visit(range.clone(), |start, words| {
                for (index, word) in words.iter().enumerate() {
                    if let Some((target, offset)) = blocks.find(*word) {
                        part.add_edge(target, offset);
                        part.origins.push(start + index as u64 * word_len);
                    }
                }
            });
        }
        part
    }

    /// Adds the roots' single values: see [`Roots::values`].
    fn add_values(&mut self, blocks: &Blocks, values: &[(u64, u64)]) {
        for &(origin, value) in values {
            let Some((target, offset)) = blocks.find(value) else {
                continue;
            };
            // A thread's registers are credited to its stack pointer. A block that this points
            // into is a stack, and so in use.
            let is_stack_pointer = value == origin;
            self.add_edge(target, if is_stack_pointer { 0 } else { offset });
            self.origins.push(origin);
        }
    }

    #[inline]
    fn add_edge(&mut self, target: u32, offset: u64) {
        if offset == 0 {
            self.edges.push(target);
            return;
        }
        self.edges.push(INTERIOR | self.interior.len() as u32);
        self.interior.push(Edge {
            target,
            target_offset: offset.try_into().unwrap_or(u32::MAX),
        });
    }

    /// Sums that wrap here are refused at the end of [`Graph::build`].
    fn append(&mut self, part: Graph) {
        let edges_before = self.edges.len() as u32;
        let interior_before = self.interior.len() as u32;
        let moved_start = |start: &u32| start.wrapping_add(edges_before);
        let moved_edge = |edge: &u32| {
            if edge & INTERIOR == 0 {
                *edge
            } else {
                edge.wrapping_add(interior_before)
            }
        };
        self.starts.extend(part.starts.iter().map(moved_start));
        self.edges.extend(part.edges.iter().map(moved_edge));
        self.interior.extend(part.interior);
        self.steps.append(part.steps);
        self.origins.extend(part.origins);
    }

    /// The bytes that its pointers take.
    fn size(&self) -> u64 {
        let bytes = size_of_val(&self.edges[..])
            + size_of_val(&self.interior[..])
            + self.steps.size()
            + size_of_val(&self.origins[..]);
        bytes as u64
    }
}

/// The jobs for the blocks, and then those for the roots.
fn jobs(memory: &impl Target, blocks: &Blocks, roots: &Roots) -> Vec<Job> {
    let mut jobs = Vec::new();
    // With no block to point to, the roots need not be read.
    if blocks.is_empty() {
        return jobs;
    }
    let mut first = 0;
    while (first as usize) < blocks.len() {
        let end_by_bytes = blocks.before(blocks.get(first).address + JOB_BYTES);
        let end = end_by_bytes.min(first + JOB_BLOCKS);
        jobs.push(Job::Blocks(first..end));
        first = end;
    }
    for range in roots.ranges.iter() {
        for written in memory.written_in(range.clone()) {
            // A cut inside a word would lose it.
            let aligned = written.start.next_multiple_of(memory.word_len())..written.end;
            for start in aligned.step_by(JOB_BYTES as usize) {
                add_root_range(&mut jobs, start..written.end.min(start + JOB_BYTES));
            }
        }
    }
    jobs
}

/// Adds `range` to the last job if it fits there, and otherwise as a job of its own.
fn add_root_range(jobs: &mut Vec<Job>, range: Range<u64>) {
    if let Some(Job::Roots(ranges)) = jobs.last_mut() {
        let is_close = range.start - ranges[ranges.len() - 1].end <= LARGEST_GAP;
        let fits = range.end - ranges[0].start <= JOB_BYTES;
        if is_close && fits {
            ranges.push(range);
            return;
        }
    }
    jobs.push(Job::Roots(vec![range]));
}
