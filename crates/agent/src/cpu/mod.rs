//! What differs between processors, and between their calling conventions.

#[cfg(all(target_arch = "x86_64", not(windows)))]
mod system_v;
#[cfg(all(target_arch = "x86_64", not(windows)))]
pub use system_v::*;

#[cfg(all(target_arch = "x86_64", windows))]
mod win64;
#[cfg(all(target_arch = "x86_64", windows))]
pub use win64::*;

#[cfg(target_arch = "x86_64")]
pub mod trampoline;

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
#[cfg_attr(
    target_arch = "x86",
    allow(dead_code, reason = "its walk needs no unwind tables")
)]
mod x86;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
pub use x86::*;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(any(target_arch = "x86", all(test, target_arch = "x86_64")))]
pub mod i686;
#[cfg(target_arch = "x86")]
mod win32;
#[cfg(target_arch = "x86")]
pub use {i686::trampoline, win32::*};

/// The bytes of a pointer.
pub const WORD: usize = size_of::<usize>();
