//! Wakes the recorder, asks it for something, and waits for it. The recorder may be stopped or
//! killed at any time, so every wait lasts only while it shows signs of life.
//!
//! A platform provides:
//!
//! - `ring`: wakes the recorder.
//! - `wait`: waits for a condition, and returns false if the recorder is gone.
//! - `wait_at_gate`: waits while the recorder is stopping threads for a scan.
//!
//! Each also has an `ask` of its own, which makes a request through [`ledger::Mailbox`].

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
pub mod windows;
#[cfg(windows)]
use windows as platform;

pub use platform::{ring, wait, wait_at_gate};
