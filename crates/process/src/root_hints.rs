//! What a caller must tell for the roots of a process to be found.

use recording::{Process, Recording};
use scan::Blocks;
use std::ops::Range;

/// Pointers that the program has given to the kernel.
pub struct Hold {
    /// The thread with whose end the kernel forgets them, as the agent knows it.
    pub thread: Option<u32>,
    /// The pointers, or zeros.
    pub pointers: [u64; 3],
}

/// What is known from tracking a process, and helps to find the roots.
pub struct RootHints<'a> {
    /// It has the stacks of the blocks' sites.
    pub recording: &'a Recording,
    /// This process in it.
    pub process: &'a Process,
    /// The heaps that the agent saw.
    pub heaps: &'a [ledger::Heap],
    /// Where the agent, the C library and the allocator are.
    pub layout: &'a ledger::Layout,
    /// What the program has mapped, in rising order. Pointers there keep blocks alive.
    pub program_mappings: Vec<Range<u64>>,
    /// The same for the allocator, whose free memory and records point into lost blocks.
    pub allocator_mappings: Vec<Range<u64>>,
    /// The live blocks.
    pub blocks: &'a Blocks,
    /// Whether the allocator's library is nothing else, so that its globals are not roots.
    pub dedicated_allocator: bool,
    /// If false, the allocator's memory may hold unknown blocks, so it must be a root.
    pub all_blocks_known: bool,
    /// The old address of each block that a thread is resizing, and that is therefore in no table.
    pub moving: &'a [u64],
    /// The pointers that the agent saw go to the kernel.
    pub holds: &'a [Hold],
    /// The keys of the threads that must yet be joined, unless some may have been made unseen.
    pub joinable: Option<&'a [u64]>,
}
