//! The functions that the program calls in place of the real ones, and the start-up that installs
//! them.
//!
//! A platform leads each function to a hook. That only sorts out the arguments, and calls what is
//! the same everywhere: `allocation` for a block, `built_in` for a function that was found by its
//! symbol, and `bulk_free` for a call that frees many blocks.
//!
//! A platform provides `start`, which makes the tracker if a hook runs before anything else has.
//! On Linux one does, since the loader binds the hooks before it runs any constructor. So the hooks
//! there call the start-up, which in turn installs more of them.

mod allocation;
#[cfg_attr(
    target_arch = "x86",
    allow(dead_code, reason = "its calling conventions are too many to hook")
)]
mod built_in;
mod bulk_free;
mod sites;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;
