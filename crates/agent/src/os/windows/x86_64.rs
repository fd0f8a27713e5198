//! What is special to a 64-bit process.

use windows_sys::Win32::System::Diagnostics::Debug::{CONTEXT, CONTEXT_CONTROL_AMD64};

/// Where a thread's environment block has its TLS slots.
pub const SLOTS: usize = 0x1480;

/// The optional header's first field, and the offset of the number of directories from the PE
/// signature.
pub const IMAGE_MAGIC: u32 = 0x20b;

pub const DIRECTORY_COUNT: usize = 132;

pub const MAX_THREADS: usize = 1 << 18;

/// Where in the address space the agent's memory goes, as a flag of `VirtualAlloc`.
pub const PLACEMENT: u32 = 0;

/// A thread's registers, with the alignment that the system needs and `windows-sys` leaves out.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Context(pub CONTEXT);

impl Context {
    /// One that asks for the instruction's address.
    pub fn control() -> Self {
        Context(CONTEXT {
            ContextFlags: CONTEXT_CONTROL_AMD64,
            ..CONTEXT::default()
        })
    }

    pub fn address(&self) -> usize {
        self.0.Rip as usize
    }

    pub fn set_address(&mut self, address: usize) {
        self.0.Rip = address as u64;
    }
}
