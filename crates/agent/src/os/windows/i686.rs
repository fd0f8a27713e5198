//! What is special to a 32-bit process.

use windows_sys::Win32::System::Diagnostics::Debug::{CONTEXT, CONTEXT_CONTROL_X86};

/// Where a thread's environment block has its TLS slots.
pub const SLOTS: usize = 0xe10;

/// The optional header's first field, and the offset of the number of directories from the PE
/// signature.
pub const IMAGE_MAGIC: u32 = 0x10b;

pub const DIRECTORY_COUNT: usize = 116;

/// Each has a stack of at least 64 KiB.
pub const MAX_THREADS: usize = 1 << 16;

/// `MEM_TOP_DOWN`, so that the agent's memory does not cut up what the program has given back.
pub const PLACEMENT: u32 = 0x10_0000;

/// A thread's registers.
#[derive(Clone, Copy)]
pub struct Context(pub CONTEXT);

impl Context {
    /// One that asks for the instruction's address.
    pub fn control() -> Self {
        Context(CONTEXT {
            ContextFlags: CONTEXT_CONTROL_X86,
            ..CONTEXT::default()
        })
    }

    pub fn address(&self) -> usize {
        self.0.Eip as usize
    }

    pub fn set_address(&mut self, address: usize) {
        self.0.Eip = address as u32;
    }
}
