//! What differs between the C libraries. An agent is built for one of them.
//!
//! - `IS_GLIBC`: whether it has glibc's own functions, which the agent may then export.
//! - `PACKS_BLOCKS`: whether its allocator may put two blocks less than 32 bytes apart.
//! - `MARK`: a symbol that only it defines.
//! - `loader`: the loader's image, if that frees a library's name when it unloads the library.
//! - `may_be_loading`: whether that may be adding or removing a library just now.
//! - `LAST_STEP`: the function in which every exit ends.
//! - `FIRST_FREE_SIGNAL`: the first real-time signal that it does not keep for itself.
//! - `first_environment`: the environment, for as long as `environ` is not set.
//! - `SPAWN_STACK`, `on_spawn_stack`: how much stack to add for a child of `posix_spawn`, and a
//!   call on that.

#[cfg(not(target_env = "musl"))]
mod glibc;
#[cfg(not(target_env = "musl"))]
pub use glibc::*;
#[cfg(target_env = "musl")]
mod musl;
#[cfg(target_env = "musl")]
pub use musl::*;
