//! What is special to a 64-bit process.

pub mod backtrace;
pub mod built_in;
mod pdata;
mod preserving;

pub use pdata::rule;

use super::image::Image;
use crate::cpu::trampoline::Trampoline;
use ledger::{Header, Ledger};
use pdata::Info;
use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, CONTEXT_CONTROL_AMD64, RtlAddFunctionTable,
};

/// Where a thread's environment block has its TLS slots.
pub const SLOTS: usize = 0x1480;
/// The optional header's first field, and the offset of the number of directories from the PE signature.
pub const IMAGE_MAGIC: u32 = 0x20b;
pub const DIRECTORY_COUNT: usize = 132;

pub const LEDGER_LEN: usize = Ledger::MAX_LEN;
pub const MAX_THREADS: usize = 1 << 18;
/// Where in the address space the agent's memory goes, as a flag of `VirtualAlloc`.
pub const PLACEMENT: u32 = 0;
/// How far from their module trampolines may be. A jump reaches twice as far.
pub const REACH: Option<usize> = Some(1 << 30);

const MAX_CODES: usize = 14;

/// There is room for everything.
pub fn adapt(_: &Header) {}

/// Nothing but the rules is kept about an image.
pub fn forget_images() {}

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

/// What a trampoline needs besides its code.
#[repr(C, align(16))]
pub struct Extras {
    /// A jump to the hook, which is too far for the function's own. Control Flow Guard wants it aligned.
    relay: [u8; 16],
    /// The trampoline's `UNWIND_INFO`.
    unwind: [[u8; 2]; 2 + MAX_CODES],
    len: u32,
}

impl Extras {
    /// Describes the copy of the function at this offset in the image. Returns where that function must jump to.
    pub fn fill(&mut self, image: Image, offset: u32, copy: &Trampoline, hook: usize) -> usize {
        self.relay[..6].copy_from_slice(&[0xff, 0x25, 0, 0, 0, 0]);
        self.relay[6..14].copy_from_slice(&hook.to_le_bytes());
        // The whole trampoline counts as prologue, so the function's own codes describe it.
        let info = Info::find(image, offset)
            .filter(|info| info.start == offset && info.codes.len() <= MAX_CODES);
        let (version, frame, codes) = info.map_or((1, 0, &[][..]), |info| {
            (info.version, info.frame, info.codes)
        });
        let header = [[version, copy.len as u8], [codes.len() as u8, frame]];
        self.unwind
            .iter_mut()
            .zip(header.iter().chain(codes))
            .for_each(|(slot, pair)| *slot = *pair);
        self.len = copy.len as u32;
        self.relay.as_ptr() as usize
    }
}

/// Tells the system's unwinder of the trampolines in a `page`, with a `RUNTIME_FUNCTION` for each.
///
/// # Safety
/// All of them and the `table` must stay for good.
pub unsafe fn register<'a>(
    page: usize,
    table: &mut [[u32; 3]],
    trampolines: impl Iterator<Item = (usize, &'a Extras)>,
) -> bool {
    for (entry, (start, extras)) in table.iter_mut().zip(trampolines) {
        *entry = [
            start,
            start + extras.len.max(1) as usize,
            extras.unwind.as_ptr() as usize,
        ]
        .map(|address| (address - page) as u32);
    }
    // SAFETY: the caller vouches for the table.
    unsafe { RtlAddFunctionTable(table.as_ptr().cast(), table.len() as u32, page as u64) }
}
