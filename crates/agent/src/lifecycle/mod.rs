//! What becomes of the tracking when something happens to the process: it makes a child, runs
//! another program, nears a limit, exits, or is killed by a signal. Hooks call these, and they ask
//! the recorder for what that takes, such as a scan or a new ledger.
//!
//! Nearly all of it is particular to a system. The one thing that every platform provides is
//! `make_room`, which comes before the program takes memory and may stop the tracking to let it.

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
pub mod windows;
#[cfg(windows)]
use windows as platform;

pub use platform::limits::make_room;
