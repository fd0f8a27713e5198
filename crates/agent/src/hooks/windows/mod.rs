//! The hooks on Windows.
//!
//! Every allocator of the system ends in the NT heap's few functions in ntdll, so `patch` turns
//! their first instructions into jumps. `table` lists those functions with their hooks, which are
//! in `heap`, `process` and `resources`, and `real` calls the real ones. `start` and `attach` begin
//! the tracking. `arch` has what differs between 32-bit and 64-bit processes.

#[cfg_attr(target_arch = "x86", path = "i686.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod attach;
mod exception;
mod heap;
mod patch;
mod process;
mod real;
mod resources;
mod start;
mod table;

/// The hooks are installed only once there is a tracker, so none ever has to make it.
#[inline(always)]
pub fn start() {}
