//! Turns a live process into a recording.
//!
//! A [`Session`] starts a program with the agent inside, or puts the agent into a running one. Its
//! `recorder` then advances the ledger's clock, and at each tick drains the threads' journals into
//! the recording. When the heap grows, and when the process ends, it reads the agent's `tables` of
//! blocks, and the `scan` crate finds which are lost and what holds the rest. Other unbury commands
//! reach a session through `control`. A [`Sampler`] records only the system's counters.
//!
//! It judges nothing and reads no debug files. The caller's [`Observer`] says whether a heap is
//! growing, and its [`Symbols`] read what the hooks need.
//!
//! The ledger and the process's memory belong to a program that may have a bug, so nothing read
//! from them is trusted. Only the `process` crate knows which system this is.

#![forbid(unsafe_code)]

mod blind;
mod control;
mod functions;
mod headroom;
mod pool;
mod recorder;
mod sampler;
mod scan_error;
mod session;
mod symbols;
mod tables;

pub use control::{ControlError, await_recorder, detach, file_of, set_rate, snapshot};
pub use pool::{Pool, PoolError};
pub use process::targets::{Running, Tracked, matching, server_among, tracked};
pub use process::{
    Agents, Allocator, AttachError, ChannelError, Check, DetachError, EnablingError, LaunchError,
    MissingAgent, Platform, Rate, Refusal, RefusalKind, catch_interrupts, cause, check_process,
    check_program, check_system, enabling, end_like, host_name, in_background, interrupted,
    is_own_file, is_ready, is_tracked, kept_files, leave_terminal, prepare_terminal, reach,
    recorder_of, try_reserve_exact, words,
};
pub use sampler::{Reading, Sampler, Wanted};
pub use session::{Observer, Options, Session, orphaned_file, run_untracked};
pub use symbols::Symbols;
