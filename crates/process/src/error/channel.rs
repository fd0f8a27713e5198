//! Why the recorder of a process cannot be asked anything.

/// Why the recorder of process `pid` cannot be asked.
#[derive(Debug, thiserror::Error)]
#[allow(
    missing_docs,
    reason = "the message of each variant describes its fields"
)]
pub enum ChannelError {
    /// It is another user's. `superuser` is what the system calls the one who may ask anybody's.
    #[error("another user's unbury records process {pid}; ask as that user or as {superuser}")]
    AnotherUsers { pid: u32, superuser: &'static str },
    /// It is stopped, and cannot be woken for an answer.
    #[error(
        "the unbury that records process {pid} is stopped; \
         let it go on with `fg` or `kill -CONT {recorder}`"
    )]
    Stopped { pid: u32, recorder: u32 },
}
