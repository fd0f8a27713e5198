//! Why a process could not be held still and read.

use super::refusal::Refusal;

/// Why a process could not be held still and read. Each text can end a sentence, and has the fix.
#[derive(Debug, thiserror::Error)]
pub enum FreezeError {
    /// It ended before it was stopped.
    #[error("the process ended first.")]
    Ended,
    /// It ended while it was read.
    #[error("the process died during the scan.")]
    Died,
    /// The system does not let unbury stop or read it, for this reason.
    #[error("{0}.")]
    Refused(Refusal),
    /// The thread that asked for a scan before its exit is not among the process's.
    #[error("the exiting thread could not be found.")]
    NoExitingThread,
    /// A thread was in the middle of starting a program.
    #[error("it was starting another program just then; try again.")]
    StartingProgram,
    /// The thread with this id did not stop in time.
    #[error("thread {0} is stuck in the kernel and did not stop.")]
    StuckThread(u32),
    /// The agent let the threads go, because unbury showed no sign of life.
    #[error("unbury stalled, and the program went on without waiting.")]
    Stalled,
    /// An emulator's guest sees other addresses than the emulator does.
    #[error("the emulator has moved the program's addresses. Run it without -B and -R.")]
    GuestMoved,
    /// The registers of an emulator's guest are not in a known shape.
    #[error("its threads could not be found in this emulator. Use QEMU 7.2 or later.")]
    GuestThreadsUnknown,
}
