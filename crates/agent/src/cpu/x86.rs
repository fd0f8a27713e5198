//! What all x86 processors have in common.

/// The bits of a return address in which its copies may differ.
pub const SIGNATURE: usize = 0;

/// A return address as the stack has it, made an address.
#[inline(always)]
pub fn unsigned(address: usize) -> usize {
    address
}

/// A pointer without the bits that the processor ignores.
#[inline(always)]
pub fn untagged(pointer: u64) -> u64 {
    pointer
}

/// A call pushes the return address, so that is always the last word of a frame.
const RETURN_AT: isize = -(size_of::<usize>() as isize);

/// Packs a rule's offset, and where the return address is from the caller's stack pointer.
pub fn pack_frame(offset: i64, return_at: Option<i64>) -> Option<u32> {
    if return_at != Some(RETURN_AT as i64) {
        return None;
    }
    Some(i32::try_from(offset).ok()? as u32)
}

#[inline(always)]
pub fn unpack_frame(packed: u32) -> (isize, Option<isize>) {
    (packed as i32 as isize, Some(RETURN_AT))
}

/// Where an interrupted function's link register is. There is none.
pub const INTERRUPTED_LINK: Option<isize> = None;

/// Ends the process. Only a bug in the agent leads here.
pub fn trap() -> ! {
    // SAFETY: the instruction raises a fault and touches nothing.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
