//! Reads the aarch64 instructions that show a function to change stacks.

fn instructions(code: &[u8]) -> impl DoubleEndedIterator<Item = u32> {
    code.as_chunks()
        .0
        .iter()
        .map(|bytes| u32::from_le_bytes(*bytes))
}

/// The target of the `bl` that `code` ends with, at `end`.
pub fn callee(code: &[u8], end: u64) -> Option<u64> {
    let call = instructions(code)
        .next_back()
        .filter(|call| call >> 26 == 0x25)?;
    Some((end - 4).wrapping_add_signed(((call << 6) as i32 >> 4).into()))
}

/// If the `code` at `start` only jumps to a library's function, where that one's address is.
pub fn slot(code: &[u8], start: u64) -> Option<u64> {
    let mut words = instructions(code);
    let page = words
        .next()
        .filter(|adrp| adrp & 0x9f00_001f == 0x9000_0010)?;
    let load = words
        .next()
        .filter(|ldr| ldr & 0xffc0_03ff == 0xf940_0211)?;
    let pages = i64::from((page << 8) as i32 >> 13) << 2 | i64::from(page >> 29 & 3);
    Some((start & !0xfff).wrapping_add_signed(pages << 12) + u64::from(load >> 10 & 0xfff) * 8)
}

/// Whether it has a `mov` to `sp`, other than an epilogue's from `x29`.
pub fn loads_stack_pointer(code: &[u8]) -> bool {
    instructions(code).any(|word| word & 0xffff_fc1f == 0x9100_001f && word >> 5 & 31 < 29)
}

/// Whether the `words` are those of a `ucontext_t` or a signal's frame, from its stack pointer on.
pub fn is_context(_place: u64, [.., first_record]: [u64; 5]) -> bool {
    /// The record of the floating-point registers follows the others, and begins with this.
    const FPSIMD_MAGIC: u32 = 0x4650_8001;
    first_record as u32 == FPSIMD_MAGIC
}
