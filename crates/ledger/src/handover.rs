//! How an agent on Windows comes by its ledger.

/// What the recorder writes at the start of a fresh allocation in the process. The handles are the
/// process's own, and the agent's to close.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Handover {
    /// [`Handover::AT_START`] if the agent must find it as it loads, and else zero.
    pub magic: u64,
    /// The section that holds the ledger.
    pub ledger: u64,
    /// An event that wakes the recorder.
    pub doorbell: u64,
    /// The recorder's process, to wait on.
    pub recorder: u64,
    /// The entries of the executable's header that were changed to load the agent, as each one's
    /// address and its former value. An unused pair is zero.
    pub changed: [[u64; 2]; 2],
}

impl Handover {
    /// Marks a handover to a process that has not begun.
    pub const AT_START: u64 = u64::from_le_bytes(*b"unburyH\x02");
}
