//! Why a recorded process was not scanned.

use crate::blind;
use process::{FreezeError, TracerError};

/// Why there is no scan. Each text can end a sentence, and has the fix.
#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error(transparent)]
    Freeze(#[from] FreezeError),
    /// The thread that scans did not start or did not finish.
    #[error(transparent)]
    Tracer(#[from] TracerError),
    #[error("{}", blind::SANDBOXED)]
    Sandboxed,
    #[error("tracking stopped just then, to leave the program its memory.")]
    Shed,
    #[error("the program overwrote unbury's table of blocks.")]
    TableOverwritten,
    /// The scan takes `needed` bytes for the blocks alone, and may take `spare`.
    #[error(
        "a scan takes about {} MiB, and the program's memory limit leaves {} MiB. \
         Raise the limit, or use --sample.",
        needed.div_ceil(1 << 20),
        spare >> 20
    )]
    NoRoomForBlocks { needed: u64, spare: u64 },
    #[error(
        "the heap's pointers take more memory than the program's limit leaves. \
         Raise the limit, or use --sample."
    )]
    NoRoomForPointers,
    #[error("{0}.")]
    TooLarge(scan::Error),
}

impl From<scan::Error> for ScanError {
    fn from(error: scan::Error) -> Self {
        match error {
            // The scan does not know where its room comes from, so it cannot name the fix.
            scan::Error::OutOfRoom => ScanError::NoRoomForPointers,
            other => ScanError::TooLarge(other),
        }
    }
}
