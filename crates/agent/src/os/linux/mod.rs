//! Linux, with glibc or with musl. It makes its own system calls, because the C library's wrappers
//! change `errno` and may be hooked.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
pub mod arch;
pub mod c_library;
pub mod code;
mod dynamic;
pub mod environment;
pub mod functions;
pub mod heap;
pub mod image;
pub mod limits;
pub mod loader;
pub mod memory;
pub mod procfs;
pub mod thread_attributes;
pub mod threads;

pub use arch::{set_thread_local_word, thread_local_word};
