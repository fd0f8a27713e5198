//! Where a scan starts from.

use crate::block::Block;
use crate::breakdown::Uses;
use rangemap::{RangeMap, RangeSet};
use recording::{Holder, SiteId};
use std::ops::Range;

/// What keeps blocks alive.
#[derive(Default)]
pub struct Roots {
    /// Memory outside any block.
    pub ranges: RangeSet<u64>,
    /// Registers and other single values, each after the address to credit it to.
    pub values: Vec<(u64, u64)>,
    /// Whose the memory is. What is not listed is the runtime's, or a module's globals.
    pub owners: RangeMap<u64, Holder>,
    /// What the process's memory is used for.
    pub uses: Uses,
    /// The control blocks of the threads that have not ended.
    pub threads: Vec<u64>,
    /// The site of the blocks that a forked child has from its parent. They are never its loss.
    pub inherited: Option<SiteId>,
    /// The pieces of each mapping that may be lost.
    pub mappings: Vec<Vec<Range<u64>>>,
    /// The parts of blocks that hold nothing, such as the storage of a thread that has ended.
    pub dead: RangeSet<u64>,
    /// The stack below each thread's pointer. It is dead, unless the thread is on a fiber further
    /// up.
    pub below_stack_pointers: Vec<Range<u64>>,
    /// The kernel's requests, which may hold blocks.
    pub in_flight: InFlight,
}

impl Roots {
    /// Whether a forked child has `block` from its parent.
    #[inline]
    pub(crate) fn is_inherited(&self, block: Block) -> bool {
        block.site.is_some() && block.site == self.inherited
    }
}

/// Requests that the kernel is working on, each with a pointer that it shows to nobody.
#[derive(Clone, Default)]
pub struct InFlight {
    /// How many there are.
    pub count: u64,
    /// The words of the latest requests, whether those have ended or not.
    pub recent: Vec<u64>,
    /// Whether some may be older than those.
    pub has_older: bool,
}
