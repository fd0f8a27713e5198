//! Single allocations and frees.

use super::SiteId;

/// One allocation or free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// Nanoseconds since the event before.
    pub delay: u64,
    /// What happened.
    pub change: Change,
}

/// What an [`Event`] did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// A block was allocated.
    Allocated {
        /// Where.
        site: SiteId,
        /// Its size.
        size: u64,
    },
    /// A block was freed.
    Freed {
        /// How many events earlier it was allocated.
        back: u32,
    },
}
