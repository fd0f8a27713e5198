//! Turns a live process into a recording.
//!
//! [`Run`] starts a program with the agent inside. A `recorder` then advances the ledger's clock,
//! and at each tick drains the threads' `journals` and copies new `stacks` into the recording.
//! When the agent says that the process is about to end, `scan` finds which blocks are lost.
//!
//! The ledger and the process's memory belong to a program that may have a bug, so nothing read
//! from them is trusted. Only `os` knows which system this is.

mod blind;
mod events;
mod journals;
mod mappings;
mod os;
mod recorder;
mod run;
mod scan;
mod stacks;

pub use os::{LaunchError, end_like};
pub use run::{Options, Run};

/// Is told what slow work is under way, and `None` when it ends.
pub type Progress<'a> = &'a (dyn Fn(Option<&str>) + Sync);
