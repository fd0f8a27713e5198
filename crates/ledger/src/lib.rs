//! The layout of what the agent writes and the recorder reads.
//!
//! A ledger is one block of shared memory for one program image. It starts with a [`Header`]; the
//! rest is an arena of records that refer to each other by offset. It outlives the process, so a
//! kill loses nothing. Every field is an atomic and every offset is checked, because each side
//! must survive a program that scribbles on it.
//!
//! The table of live blocks is not in the ledger. It stays in the process's private memory, and
//! [`table`] describes it for the scanner.

#![no_std]

mod handover;
mod hash;
mod header;
mod holds;
#[cfg(target_os = "linux")]
pub mod interrupted;
mod journal;
mod layout;
mod limits;
mod mailbox;
mod patch;
mod plain;
pub mod processor;
pub mod question;
mod records;
pub mod samples;
#[cfg(target_os = "linux")]
pub mod seccomp;
pub mod table;
mod variables;
mod view;

pub use handover::Handover;
pub use hash::GOLDEN_RATIO;
pub use header::*;
pub use holds::{Hold, Holds};
pub use journal::*;
pub use layout::{HOOKED_LIBRARIES, Layout, MAGIC, REGIONS};
pub use limits::{Limit, Limits};
pub use mailbox::{Mailbox, Request};
pub use patch::*;
pub use plain::{Record, Zeroable};
pub use records::*;
pub use variables::*;
pub use view::{Ledger, Offset, Reach};
