//! Reads the aarch64 instructions that show a function to change stacks.

use super::instructions::{self, destination, is_adrp, is_load_after, loaded_address, source};

/// The six highest bits of a `bl`.
const CALL: u32 = 0x25;
/// The bits that tell a `mov` to `sp`, and what they are.
const MOVE_TO_SP_BITS: u32 = 0xffff_fc1f;
const MOVE_TO_SP: u32 = 0x9100_001f;
/// The number of `x29`. Only the link register and `sp` itself come after it.
const FRAME_POINTER: u32 = 29;

/// The target of the `bl` that `code` ends with, at `end`.
pub fn callee(code: &[u8], end: u64) -> Option<u64> {
    let call = instructions::all(code)
        .next_back()
        .filter(|call| call >> 26 == CALL)?;
    // The other bits are a signed count of instructions.
    let distance = (call << 6) as i32 >> 4;
    Some((end - 4).wrapping_add_signed(distance.into()))
}

/// If the `code` at `start` only jumps to a library's function, where that one's address is.
pub fn slot(code: &[u8], start: u64) -> Option<u64> {
    let mut words = instructions::all(code);
    let adrp = words.next()?;
    let load = words.next()?;
    // A linker's stub has the page in `x16`, and loads the function's address into `x17`.
    let sets_page = is_adrp(adrp) && destination(adrp) == 16;
    let loads_function = is_load_after(load, adrp) && destination(load) == 17;
    (sets_page && loads_function).then(|| loaded_address(start, adrp, load))
}

/// Whether it has a `mov` to `sp`, other than an epilogue's from `x29`.
pub fn loads_stack_pointer(code: &[u8]) -> bool {
    instructions::all(code)
        .any(|word| word & MOVE_TO_SP_BITS == MOVE_TO_SP && source(word) < FRAME_POINTER)
}

/// Whether the `words` are those of a `ucontext_t` or a signal's frame, from its stack pointer on.
pub fn is_context(_place: u64, [.., first_record]: [u64; 5]) -> bool {
    /// The record of the floating-point registers follows the others, and begins with this.
    const FPSIMD_MAGIC: u32 = 0x4650_8001;
    first_record as u32 == FPSIMD_MAGIC
}
