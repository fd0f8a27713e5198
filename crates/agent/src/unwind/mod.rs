//! From a hook's caller to the id of its stack, with no frame pointers and no system unwinder.
//!
//! There are three steps, each a cache of the next:
//!
//! 1. The thread's `memo` recognises a recent stack by comparing its return addresses in place.
//! 2. A `walk` steps through the frames, with one compact `rule` each from the shared `cache`.
//! 3. The platform derives a rule from a module's unwind tables, or else from its code.
//!
//! The `unwinder` puts them together. A platform provides:
//!
//! - `Caller`: the registers at a hook's entry, and the heap that the call is for.
//! - `rule_in_image`: the rule for an instruction of a loaded module.
//! - `rule_by_code`: the rule for one that has no unwind data, if the code itself tells it.
//! - `system_backtrace`: the system's own unwinder, for the checking mode.
//! - `IS_BELOW_RUNTIME`: whether the hooks are on the system's heap, which the C runtime calls, and
//!   not on the runtime itself.

mod cache;
mod check;
#[cfg(any(target_arch = "x86", all(test, target_arch = "x86_64")))]
mod i686;
mod memo;
mod modules;
mod reader;
#[cfg_attr(
    target_arch = "x86",
    allow(dead_code, reason = "its walk packs its own rules")
)]
mod rule;
mod unwinder;
#[cfg(not(target_arch = "x86"))]
mod walk;
// 32-bit code has no unwind tables that one can count on.
#[cfg(target_arch = "x86")]
use i686::walk;

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
pub mod windows;
#[cfg(windows)]
use windows as platform;

pub use memo::{Memo, MemoEntry};
pub use platform::Caller;
pub use reader::WalkBuffers;
pub use unwinder::{Stack, Unwinder};
