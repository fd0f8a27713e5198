//! A live process on each system: how to start it with the agent inside, put the agent into it,
//! hold it still, read it, and ask the system about it.
//!
//! `os` states the contract with an operating system, and has a folder for each. All that is
//! exported has the same form on every system, so no caller needs to know which this is. The other
//! modules have what the platforms share, and only `host` and `targets` build on them.
//!
//! To start a program, find it as a [`Program`], make its [`Agent`] and its [`SharedLedger`], and
//! spawn a [`Child`]. To enter one that runs, [`inject`]. To scan either, hold it as [`Stopped`]
//! and then [`Frozen`], whose memory is a [`scan::Target`], and find its [`roots`].
//!
//! The process may have a bug, so nothing that is read from it or from its ledger is trusted.

mod agents;
mod allocator;
pub mod blind;
mod check;
mod error;
mod facts;
pub mod hooks;
mod host;
pub mod interfaces;
mod os;
mod program;
mod rate;
mod root_hints;
pub mod targets;

pub use agents::{Agents, MissingAgent, Platform};
pub use allocator::{Allocator, try_reserve_exact};
pub use check::Check;
pub use error::{
    AttachError, ChannelError, DetachError, EnablingError, FreezeError, Refusal, RefusalKind, cause,
};
pub use facts::{AgentShare, Build, Defined, Identified, Library, Listed};
pub use host::ThisMachine;
pub use os::*;
pub use program::Program;
pub use rate::Rate;
pub use root_hints::{Hold, RootHints};
