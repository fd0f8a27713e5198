//! Linux, with glibc or with musl.
//!
//! The dynamic loader binds the C library's allocation functions to this library's exports. The
//! functions that a program may lack, such as `operator new` and `mallocx`, are not exported,
//! because programs test for them. They are hooked by `redirect` instead, and those that no loader
//! binds by a jump at their start.

pub mod backtrace;
mod c_library;
mod cfi;
mod dying;
mod dynamic;
mod environment;
mod exit;
mod family;
mod hooks;
pub mod image;
mod late;
mod libraries;
pub mod limits;
pub mod mailbox;
pub mod memory;
mod patience;
mod procfs;
pub mod real;
mod redirect;
mod resume;
mod service;
mod signals;
pub mod start;
pub mod threads;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

pub use cfi::rule_by_code;
