//! 64-bit Windows.
//!
//! Every allocator of the system ends in the NT heap's few functions in ntdll, so `patch` turns
//! their first instructions into jumps to `hooks`. The library imports only ntdll and kernel32,
//! because any other would change what the program loads and allocates.

pub mod backtrace;
mod heaps;
mod hooks;
pub mod image;
mod late;
pub mod mailbox;
pub mod memory;
mod ntdll;
mod others;
mod patch;
mod pdata;
mod process;
pub mod real;
mod resources;
pub mod start;
pub mod threads;

pub fn rule_by_code(_address: usize) -> crate::unwind::Rule {
    crate::unwind::Rule::UNKNOWN
}
