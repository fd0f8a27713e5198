//! Where the agent keeps things, since it may not use the program's allocator.
//!
//! The `arena` is private to the process, and hands out zeroed memory that is made of `cells`. The
//! `ledger_map` hands out records that the recorder can read. [`Storage`] is the two together.

mod arena;
mod cells;
mod ledger_map;
mod storage;

pub use arena::{Allowance, Arena};
pub(crate) use cells::zeroable;
pub use cells::{Local, LocalSlice, Slot, assert_zeroable, discard};
pub use ledger_map::LedgerMap;
pub use storage::Storage;
