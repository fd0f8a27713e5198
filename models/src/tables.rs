//! The agent's tables that more than one thread touches.

#[path = "../../crates/agent/src/tables/journal.rs"]
mod journal;
#[path = "../../crates/agent/src/tables/stacks.rs"]
mod stacks;

pub use journal::{Journal, count_block};
pub use stacks::Stacks;
