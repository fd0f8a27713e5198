//! The agent's list of threads, with stand-ins for what that uses.

mod sampler;
#[path = "../../../crates/agent/src/tracking/thread.rs"]
mod thread;
mod tracker;

pub use thread::Thread;
pub use tracker::Tracker;
