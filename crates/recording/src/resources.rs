//! What a process holds besides heap blocks, and where its memory is.

use crate::{Scan, Site, SiteId, Tick};
use serde::{Deserialize, Serialize};

/// Something that is counted like blocks, in a [`Process`](crate::Process) of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Resource {
    /// What the program mapped itself. Heap zero has the usable bytes, and heap one those that are
    /// only reserved.
    Mapping,
    /// Threads that must be joined, with the sizes of their stacks. Those that have ended are lost.
    Thread,
    /// Descriptors or handles. They have no bytes, so each counts for [`Resource::HANDLE_WEIGHT`].
    Handle,
}

impl Resource {
    /// All of them.
    pub const ALL: [Resource; 3] = [Resource::Mapping, Resource::Thread, Resource::Handle];
    /// The heap of the addresses that are only reserved.
    pub const RESERVED: u32 = 1;
    /// With this weight, the rules for bytes make a few dozen handles a finding.
    pub const HANDLE_WEIGHT: u64 = 2048;
}

/// One addition to a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ResourceUpdate {
    /// The next sites.
    Sites(Vec<Site>),
    /// The next tick.
    Tick(Tick),
    /// A scan.
    Scan(Scan),
}

/// The parts of a process's private memory at a scan, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The parts of the process's memory.
    pub parts: Breakdown,
    /// The sites whose large blocks or mappings use most of it.
    pub fillings: Vec<Filling>,
}

/// How far the large blocks or the mappings of one site are filled. Memory is used only once it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
