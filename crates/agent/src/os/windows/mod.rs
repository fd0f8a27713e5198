//! Windows. `arch` has what differs between 32-bit and 64-bit processes.
//!
//! Every allocator of the system ends in the NT heap's few functions in ntdll, so `patch` turns
//! their first instructions into jumps to `hooks`. The library imports only ntdll and kernel32,
//! because any other would change what the program loads and allocates.

mod heaps;
mod hooks;
pub mod image;
mod late;
pub mod limits;
pub mod mailbox;
pub mod memory;
mod ntdll;
mod others;
mod patch;
mod process;
pub mod real;
mod resources;
pub mod start;
pub mod threads;

pub fn rule_by_code(_address: usize) -> crate::unwind::Rule {
    crate::unwind::Rule::UNKNOWN
}
#[cfg_attr(target_arch = "x86", path = "i686/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
pub use arch::backtrace;
