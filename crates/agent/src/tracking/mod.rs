//! The state of a tracked process, and what is done to it for each block or resource.
//!
//! All state hangs off one [`Tracker`], and each [`Thread`] has a part of its own. `current` finds
//! the two. A hook gets a [`Call`], which proves that it may use them: the call finds the caller's
//! stack, notes the block in the table, and counts it in the thread's journal. `fast_path` is a
//! shortcut through the same steps for the common case.
//!
//! With sampling, the `sampler` chooses some blocks, and `unsampled` lets the others pass.
//! `resources` and `pools` count other things as blocks are counted, and `events` keeps single
//! allocations and frees.
//!
//! A platform provides `tracker_slot`, where the current tracker is. A child process that inherits
//! the agent must find it empty.

mod call;
mod chance;
pub mod current;
mod events;
pub mod fast_path;
mod pool_tables;
pub mod pools;
pub mod resources;
mod sampler;
mod thread;
mod tracker;
pub mod unsampled;

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
pub mod windows;
#[cfg(windows)]
use windows as platform;

pub use call::Call;
pub use thread::place;
pub use tracker::Tracker;
