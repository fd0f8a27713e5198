//! Decodes the few aarch64 instructions that unbury looks at.

/// The bits that tell an `adrp`, and what they are.
const ADRP_BITS: u32 = 0x9f00_0000;
const ADRP: u32 = 0x9000_0000;
/// The same for an `ldr` of a word, with an unsigned offset.
const LDR_BITS: u32 = 0xffc0_0000;
const LDR: u32 = 0xf940_0000;

pub fn all(code: &[u8]) -> impl DoubleEndedIterator<Item = u32> {
    let (words, _) = code.as_chunks();
    words.iter().copied().map(u32::from_le_bytes)
}

/// The number of the register that an instruction writes.
pub fn destination(instruction: u32) -> u32 {
    instruction & 31
}

/// The number of the first register that it reads.
pub fn source(instruction: u32) -> u32 {
    (instruction >> 5) & 31
}

pub fn is_adrp(instruction: u32) -> bool {
    instruction & ADRP_BITS == ADRP
}

/// Whether it loads a word through the register that `adrp` has set.
pub fn is_load_after(instruction: u32, adrp: u32) -> bool {
    instruction & LDR_BITS == LDR && source(instruction) == destination(adrp)
}

/// The address that the `adrp` at `address` and its `load` read from.
pub fn loaded_address(address: u64, adrp: u32, load: u32) -> u64 {
    // The distance in pages of 4 KiB is signed, and its two lowest bits are apart.
    let high = (adrp << 8) as i32 >> 13;
    let low = (adrp >> 29) & 3;
    let pages = (i64::from(high) << 2) | i64::from(low);
    let page = (address & !0xfff).wrapping_add_signed(pages << 12);
    let words = (load >> 10) & 0xfff;
    page + u64::from(words) * 8
}
