//! Why unbury cannot look into a running process, or work in it.

use super::cause;
use crate::agents::MissingAgent;
use recording::BlindSpot;
use std::io;
use std::path::PathBuf;

/// What a refusal comes to, in terms that are the same on every system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalKind {
    /// The process has ended, or never was.
    NoSuchProcess,
    /// unbury lacks a right, or the system or a sandbox forbids it.
    NotPermitted,
    /// Another unbury is recording the process.
    TrackedAlready,
    /// Another tool is debugging the process, or has hooked it.
    HeldByAnotherTool,
    /// The agent cannot work in a process of this kind.
    Unsupported,
    /// The process was not ready, and another try may succeed.
    Busy,
    /// A step failed that usually works.
    Failed,
}

/// Why unbury cannot look into a running process, or work in it.
///
/// Most variants occur on one system only, so portable code goes by [`Refusal::kind`]. Linux's
/// texts follow words that name the process, and Windows's name it themselves.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of each variant describes it")]
pub enum Refusal {
    /// The program's file shows that it cannot take the agent.
    #[error("{}", .0.message)]
    Obstacle(BlindSpot),
    #[error(transparent)]
    MissingAgent(#[from] MissingAgent),
    #[error(transparent)]
    Failed(io::Error),

    // Linux does not let unbury trace the process.
    #[error("process {tracer} is tracing it already; detach that debugger or strace first")]
    Traced { tracer: u32 },
    #[error(
        "Yama forbids all tracing (kernel.yama.ptrace_scope is 3); \
         only a reboot with another setting undoes that"
    )]
    YamaForbidsAll,
    #[error(
        "Yama forbids it (kernel.yama.ptrace_scope is {scope}); \
         run unbury with sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`"
    )]
    Yama { scope: u32 },
    #[error(
        "it is another user's, and unbury lacks CAP_SYS_PTRACE; \
         run unbury with sudo, or in a container with `--cap-add SYS_PTRACE`"
    )]
    AnotherUsers,
    #[error(
        "a seccomp filter forbids ptrace; in a container, allow it with `--cap-add SYS_PTRACE`"
    )]
    PtraceFiltered,
    #[error(
        "the system refused access ({answer}), as it does once a program has made itself \
         undumpable; run unbury with CAP_SYS_PTRACE, as root has"
    )]
    Undumpable { answer: String },

    // A process on Linux cannot take the agent.
    #[error("it has ended")]
    Ended,
    #[error("that is unbury itself")]
    UnburyItself,
    #[error(
        "it is an emulator, whose program cannot be entered from outside; \
         start it under `unbury run`"
    )]
    Emulator,
    #[error("it runs in an emulator, so the agent stays until it ends")]
    Emulated,
    #[error("it uses a hardware shadow stack; start it under `unbury run` instead")]
    ShadowStack,
    #[error("it has loaded neither glibc nor musl, and unbury's agent needs one of them")]
    NoCLibrary,
    #[error(
        "its root folder has no /proc, through which it loads the agent; \
         mount one there, as `mount -t proc proc ROOT/proc` does"
    )]
    NoProc,
    #[error("it runs in strict seccomp mode, where it cannot load anything")]
    StrictSeccomp,
    #[error(
        "it has a seccomp filter of its own, which may kill it for the agent's calls; \
         run unbury as root outside any container, so that it can read the filter"
    )]
    UnreadableFilter,
    #[error(
        "its seccomp filter would kill it when the agent calls {call}; \
         allow that call, or turn its sandbox off"
    )]
    FatalFilter { call: &'static str },

    // Loading the agent on Linux did not work.
    #[error("its thread {thread} is stuck in the kernel")]
    StuckThread { thread: u32 },
    #[error("none of its threads came to a safe point outside the C library; try again")]
    NoSafePoint,
    #[error(
        "it did not finish loading in time, as when another thread holds the loader's lock; \
         try again"
    )]
    LoaderBusy,
    #[error(
        "it could not call memfd_create ({}); \
         that takes Linux 3.17, and a sandbox that allows it",
        cause(.0)
    )]
    NoMemfd(#[source] io::Error),
    #[error(
        "it could not load the agent, \
         which takes a /proc in its root folder and the right to load libraries"
    )]
    AgentNotLoaded,
    #[error(
        "the agent did not start: \
         it is out of address space, or another release's agent is in it"
    )]
    AgentNotStarted,

    // On Windows.
    #[error("process {pid} has ended")]
    Exited { pid: u32 },
    #[error(
        "process {pid} is protected by Windows, and no tool may look inside it; \
         watch its counters instead"
    )]
    Protected { pid: u32 },
    #[error("process {pid} is another user's or is elevated; run unbury as administrator")]
    NeedsAdministrator { pid: u32 },
    #[error(
        "access to process {pid} is denied even to an administrator; \
         security software may be guarding it"
    )]
    Guarded { pid: u32 },
    #[error(
        "process {pid} did not run unbury's thread; \
         if it is paused in a debugger or hangs, let it go on first"
    )]
    Unresponsive { pid: u32 },
    #[error(
        "process {pid} has not begun, or is no ordinary Windows program; \
         let it start, or use `unbury run`"
    )]
    NotBegun { pid: u32 },
    #[error(
        "process {pid} could not load {}; \
         set LOCALAPPDATA to a folder that it may load libraries from",
        .path.display()
    )]
    DllNotLoaded { pid: u32, path: PathBuf },
    #[error(
        "the heap of process {pid} could not be hooked; \
         another tool may have hooked it first, so restart the process without that"
    )]
    HeapNotHooked { pid: u32 },
    #[error("cannot work on process {pid}: {cause}")]
    CallFailed { pid: u32, cause: String },
}

impl Refusal {
    /// What it comes to, in terms that are the same on every system.
    pub fn kind(&self) -> RefusalKind {
        match self {
            Self::Ended | Self::Exited { .. } => RefusalKind::NoSuchProcess,
            Self::YamaForbidsAll
            | Self::Yama { .. }
            | Self::AnotherUsers
            | Self::PtraceFiltered
            | Self::Undumpable { .. }
            | Self::StrictSeccomp
            | Self::UnreadableFilter
            | Self::FatalFilter { .. }
            | Self::Protected { .. }
            | Self::NeedsAdministrator { .. }
            | Self::Guarded { .. } => RefusalKind::NotPermitted,
            Self::Traced { .. } | Self::HeapNotHooked { .. } => RefusalKind::HeldByAnotherTool,
            Self::Obstacle(_)
            | Self::MissingAgent(_)
            | Self::UnburyItself
            | Self::Emulator
            | Self::Emulated
            | Self::ShadowStack
            | Self::NoCLibrary
            | Self::NoProc => RefusalKind::Unsupported,
            Self::StuckThread { .. }
            | Self::NoSafePoint
            | Self::LoaderBusy
            | Self::Unresponsive { .. }
            | Self::NotBegun { .. } => RefusalKind::Busy,
            Self::Failed(_)
            | Self::NoMemfd(_)
            | Self::AgentNotLoaded
            | Self::AgentNotStarted
            | Self::DllNotLoaded { .. }
            | Self::CallFailed { .. } => RefusalKind::Failed,
        }
    }
}
