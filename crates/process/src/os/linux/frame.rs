//! The forged signal frames through which a thread finds its way back to where it was stopped.

/// A frame from which `sigreturn` restores a thread's state, still to be written to its process.
pub struct SignalFrame {
    pub address: u64,
    /// The address of [`super::arch::SCRATCH`] free bytes beside it.
    pub scratch: u64,
    pub bytes: Vec<u8>,
}

/// How a function that a thread is made to call will return.
#[derive(Clone, Copy)]
pub struct WayBack {
    /// What the stack pointer is as the function starts.
    pub stack_pointer: u64,
    /// The address of the code that calls `sigreturn`.
    #[cfg_attr(
        target_arch = "x86_64",
        expect(dead_code, reason = "the frame begins with it")
    )]
    pub sigreturn: u64,
}

/// Flags that no alternate stack can have. In a frame they leave the thread's as it is.
pub const KEEP_ALTERNATE_STACK: u64 = 3;
