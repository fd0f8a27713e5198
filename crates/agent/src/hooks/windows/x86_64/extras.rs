//! What a 64-bit trampoline needs besides its code: a far jump, and unwind data.

use crate::cpu::trampoline::Trampoline;
use crate::os::Image;
use crate::unwind::windows::arch::pdata::Info;
use windows_sys::Win32::System::Diagnostics::Debug::RtlAddFunctionTable;

/// How far from their module trampolines may be. A jump reaches twice as far.
pub const REACH: Option<usize> = Some(1 << 30);
/// A function with more unwind codes than this gets a trampoline without any.
const MAX_CODES: usize = 14;
/// `jmp [rip]`, which the target's address follows.
const FAR_JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];

/// What a trampoline needs besides its code.
#[repr(C, align(16))]
pub struct Extras {
    /// A jump to the hook, which is too far for the function's own. Control Flow Guard wants it
    /// aligned.
    relay: [u8; 16],
    /// The trampoline's `UNWIND_INFO`.
    unwind: [[u8; 2]; 2 + MAX_CODES],
    len: u32,
}

impl Extras {
    /// Describes the copy of the function at this offset in the image. Returns where that function
    /// must jump to.
    pub fn fill(&mut self, image: Image, offset: u32, copy: &Trampoline, hook: usize) -> usize {
        self.relay[..6].copy_from_slice(&FAR_JUMP);
        self.relay[6..14].copy_from_slice(&hook.to_le_bytes());
        // The whole trampoline counts as prologue, so the function's own codes describe it.
        let (version, frame, codes) = match Info::find(image, offset) {
            Some(info) if info.start == offset && info.codes.len() <= MAX_CODES => {
                (info.version, info.frame, info.codes)
            }
            _ => (1, 0, [].as_slice()),
        };
        let header = [[version, copy.len as u8], [codes.len() as u8, frame]];
        for (slot, pair) in self.unwind.iter_mut().zip(header.iter().chain(codes)) {
            *slot = *pair;
        }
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
        let end = start + extras.len.max(1) as usize;
        let unwind = extras.unwind.as_ptr() as usize;
        *entry = [start, end, unwind].map(|address| (address - page) as u32);
    }
    // SAFETY: the caller vouches for the table.
    unsafe { RtlAddFunctionTable(table.as_ptr().cast(), table.len() as u32, page as u64) }
}
