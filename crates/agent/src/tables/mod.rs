//! The lock-free structures in which the agent keeps what it has seen. None knows of a hook or of
//! the current thread: each is given the memory that it may grow into.
//!
//! - `blocks`: every live block, by address. `samples` takes its place when only some are tracked.
//! - `stacks`: the tree of stacks in the ledger, which gives each stack its id.
//! - `journal`: one thread's counts of allocations and frees, which the recorder drains.
//! - `lists`: which blocks belong to a pool or an arena that frees them all at once.

mod blocks;
mod journal;
mod lists;
mod samples;
mod stacks;

pub use blocks::{Block, BlockTable};
pub use journal::{Journal, count_block, count_blocks};
pub use lists::Lists;
pub use samples::{SampleFilter, SampleTable, WeightedBlock};
pub use stacks::Stacks;
