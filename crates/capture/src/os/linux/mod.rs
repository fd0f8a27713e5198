//! Linux with glibc.
//!
//! The agent and its ledger are anonymous files (`memfd`), which the program opens through
//! `/proc/PID/fd`. So there is no folder to be full, read-only, `noexec` or open to other users,
//! and nothing to clean up after a kill.

pub mod child;
mod glibc;
mod maps;
mod memory;
pub mod process;
mod program;
pub mod roots;
pub mod shared;
mod signals;
pub mod stop;
mod x86_64;

use x86_64 as arch;
