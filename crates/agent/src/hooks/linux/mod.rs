//! The hooks on Linux.
//!
//! The dynamic loader binds the C library's allocation functions to this library's exports. The
//! functions that a program may lack, such as `operator new` and `mallocx`, are not exported,
//! because programs test for them. They are hooked by `redirect` instead, and those that no loader
//! binds by `jumps` at their starts.
//!
//! - `table` lists every function with its hook, and gives it an entry stub from `arch`.
//! - The hooks are in `heap`, `operator_new`,  `mapping`, `resource`, `restriction`, `signal`,
//!   `process`, `exec` and `sanitizer`. A hook's `F` is its function's number, by which `real`
//!   calls the real one.
//! - `start` and `attach` begin the tracking, and `install` the hooks that no export covers.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod attach;
mod constructor;
mod exec;
#[cfg_attr(not(target_env = "musl"), path = "glibc.rs")]
#[cfg_attr(target_env = "musl", path = "musl.rs")]
mod handlers;
mod heap;
mod install;
mod jumps;
mod kernel_pointers;
mod layout;
mod libraries;
mod mapping;
mod operator_new;
mod process;
mod real;
mod redirect;
mod resource;
mod restriction;
mod sanitizer;
mod signal;
mod start;
mod table;

pub use start::start;
