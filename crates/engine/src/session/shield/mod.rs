//! Keeps a caller's own state from being handed to the program that it starts.
//!
//! `capture` starts a program as a process does that stands in for it. `Shield::around` runs such a
//! start, and undoes what any other caller must not lose: at once, or when the shield is dropped.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::Shield;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::Shield;
