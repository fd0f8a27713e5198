//! What heap blocks, mappings, threads and handles have in common.

use super::{Loss, Scan, SiteId, Stack, Timeline, Totals};

/// Where one kind of thing was allocated, how much of it was live over time, and which of it is
/// lost. A process has one for its heap blocks, and one for each [`Resource`] that it used.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What it counts, if not heap blocks.
    pub resource: Option<Resource>,
    /// The call sites.
    pub sites: Vec<Site>,
    /// What each site allocated and freed over time.
    pub timeline: Timeline,
    /// The latest scan.
    pub scan: Option<Scan>,
    /// The latest scan before the one at exit. A tidy program frees the evidence before that.
    pub earlier_scan: Option<Scan>,
}

/// A stack that allocates from a heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// The stack.
    pub stack: Stack,
    /// A place in [`Process::heaps`](crate::Process::heaps). For a resource it is zero or
    /// [`Resource::RESERVED`].
    pub heap: u32,
}

/// Something other than a heap block that can leak. Each counts as a block in its [`Profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

impl Profile {
    /// The totals of each site.
    pub fn totals(&self) -> Vec<Totals> {
        let mut totals = vec![Totals::default(); self.sites.len()];
        for row in self.timeline.ticks().iter().flat_map(|tick| tick.rows()) {
            totals[row.site.index()].allocated += row.allocated;
            totals[row.site.index()].freed += row.freed;
        }
        totals
    }

    /// The stack of a site.
    pub fn stack(&self, site: SiteId) -> Stack {
        self.sites[site.index()].stack
    }

    /// The id of each site.
    pub fn site_ids(&self) -> impl Iterator<Item = SiteId> + use<> {
        (0..self.sites.len() as u32).map(SiteId)
    }

    /// Whether it counts heap blocks.
    pub fn is_heap(&self) -> bool {
        self.resource.is_none()
    }

    /// Its scans, oldest first.
    pub fn scans(&self) -> impl Iterator<Item = &Scan> {
        self.earlier_scan.iter().chain(&self.scan)
    }

    /// What the latest scan found lost.
    pub fn losses(&self) -> &[Loss] {
        self.scan.as_ref().map_or(&[], |scan| &scan.losses)
    }
}
