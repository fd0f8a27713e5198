//! Why the agent could not be started or stopped in a running process.

use super::refusal::{Refusal, RefusalKind};

/// Why a running process cannot be tracked.
#[derive(Debug, thiserror::Error)]
#[allow(
    missing_docs,
    reason = "`pid` is always the process, and `why` the cause"
)]
pub enum AttachError {
    /// The system or the process does not let unbury in.
    #[error("cannot attach to process {pid}: {why}")]
    Cannot { pid: u32, why: Refusal },
    /// The same, where the cause's own text is the whole message.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Another unbury is recording it.
    #[error(
        "process {pid} is tracked already; \
         see its verdict with `unbury report {pid}`, or stop with `unbury detach {pid}`"
    )]
    TrackedAlready { pid: u32 },
}

impl AttachError {
    /// What it comes to, in terms that are the same on every system.
    pub fn kind(&self) -> RefusalKind {
        match self {
            AttachError::Cannot { why, .. } | AttachError::Refused(why) => why.kind(),
            AttachError::TrackedAlready { .. } => RefusalKind::TrackedAlready,
        }
    }
}

/// Why the agent's hooks are still in a process.
#[derive(Debug, thiserror::Error)]
#[allow(
    missing_docs,
    reason = "`pid` is always the process, and `why` the cause"
)]
pub enum DetachError {
    /// The system or the process does not let unbury in.
    #[error("cannot detach from process {pid}: {why}")]
    Cannot { pid: u32, why: Refusal },
    /// The same, where the cause's own text is the whole message.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl DetachError {
    /// What it comes to, in terms that are the same on every system.
    pub fn kind(&self) -> RefusalKind {
        let (DetachError::Cannot { why, .. } | DetachError::Refused(why)) = self;
        why.kind()
    }
}
