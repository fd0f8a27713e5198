//! Turns a live process into a recording.
//!
//! A [`Session`] starts a program with the agent inside, or puts the agent into a running one. Its
//! `recorder` then advances the ledger's clock, and at each tick drains the threads' journals into
//! the recording. When the heap grows, and when the process ends, it reads the agent's `tables` of
//! blocks, and the `scan` crate finds which are lost and what holds the rest. Other unbury commands
//! reach a session through `control`. A [`Sampler`] records only the system's counters.
//!
//! The ledger and the process's memory belong to a program that may have a bug, so nothing read
//! from them is trusted. Only the `process` crate knows which system this is.

#![forbid(unsafe_code)]

mod blind;
mod control;
mod functions;
mod headroom;
mod recorder;
mod sampler;
mod scan_error;
mod session;
mod tables;

pub use control::{await_recorder, detach, file_of, set_rate, snapshot};
pub use functions::{ListFunctions, Pool};
pub use process::targets::{Running, Tracked, matching, server_among, tracked};
pub use process::{
    Agents, Allocator, Check, LaunchError, Platform, Rate, catch_interrupts, cause, check_process,
    check_program, check_system, enabling, end_like, host_name, in_background, interrupted,
    is_own_file, is_ready, is_tracked, kept_files, leave_terminal, prepare_terminal, reach,
    recorder_of, try_reserve_exact, words,
};
pub use recorder::ReadFrameData;
pub use sampler::{Reading, Sampler, Wanted};
pub use session::{Observer, Options, Session, orphaned_file, run_untracked};
