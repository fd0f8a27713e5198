//! Windows. `arch` has what differs between 32-bit and 64-bit processes.
//!
//! The library imports only ntdll and kernel32, because any other would change what the program
//! loads and allocates.

#[cfg_attr(target_arch = "x86", path = "i686.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
pub mod arch;
pub mod heap;
pub mod image;
pub mod memory;
pub mod ntdll;
pub mod others;
pub mod threads;

pub use threads::{set_thread_local_word, thread_local_word};
