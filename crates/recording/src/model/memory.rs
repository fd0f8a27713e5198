//! Where a process's memory is, and how much it may have.

use super::{Resource, SiteId};

/// The nearest limit on a process's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    /// Whether a control group sets it, and not the size of the machine.
    pub is_cgroup: bool,
    /// The limit in bytes, or zero if only the room is known.
    pub total: u64,
    /// How many more bytes there is room for.
    pub available: u64,
}

/// The parts of a process's private memory at a scan, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Breakdown {
    /// When, in nanoseconds.
    pub time: u64,
    /// Live blocks.
    pub heap: u64,
    /// How many those are.
    pub blocks: u64,
    /// The rest of the allocator's memory: what is free, and its headers and padding.
    pub allocator: u64,
    /// Whether that also holds blocks that unbury does not know.
    pub has_unknown_blocks: bool,
    /// What the program mapped itself.
    pub mappings: u64,
    /// The stacks of its threads.
    pub stacks: u64,
    /// unbury's own tables.
    pub agent: u64,
    /// Global variables, and memory of unknown use.
    pub other: u64,
}

impl Breakdown {
    /// All that is the program's.
    pub fn total(self) -> u64 {
        [
            self.heap,
            self.allocator,
            self.mappings,
            self.stacks,
            self.other,
        ]
        .into_iter()
        .fold(0, u64::saturating_add)
    }
}

/// What a scan saw of where memory is in use.
#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    /// The parts of the process's memory.
    pub parts: Breakdown,
    /// The sites whose large blocks or mappings use most of it.
    pub fillings: Vec<Filling>,
}

/// How far the large blocks or the mappings of one site are filled. Memory is used only once it
/// is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filling {
    /// Whose site it is, if not the heap's.
    pub resource: Option<Resource>,
    /// The site.
    pub site: SiteId,
    /// The bytes that were asked for.
    pub size: u64,
    /// The bytes that were written.
    pub used: u64,
}
