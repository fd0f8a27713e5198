//! 64-bit Arm with its standard calling convention.
//!
//! A call leaves the return address in a register. A function keeps it wherever it likes in its
//! frame, and may sign it first.

pub mod trampoline;

use core::arch::{asm, naked_asm};
use gimli::AArch64 as A;

/// A signal's frame has `pc` just below this offset.
pub const SIGNAL_FRAME: i64 = 576;
/// Where it has `x29`, `x30` and `sp`, counted from there.
pub const SIGNAL_FRAME_POINTER: i64 = -32;
pub const INTERRUPTED_LINK: Option<isize> = Some(-24);
pub const INTERRUPTED_STACK_POINTER: isize = -16;

/// The stack pointer, the frame pointer and the return address, as DWARF numbers them.
pub const STACK_POINTER: gimli::Register = A::SP;
pub const FRAME_POINTER: gimli::Register = A::X29;
pub const RETURN_ADDRESS: gimli::Register = A::X30;
/// The registers that a call preserves, in the order of [`Registers::saved`].
pub const CALLEE_SAVED: [gimli::Register; 11] = [
    A::X29,
    A::X19,
    A::X20,
    A::X21,
    A::X22,
    A::X23,
    A::X24,
    A::X25,
    A::X26,
    A::X27,
    A::X28,
];
/// The most registers that one function has rules for: also eight vectors and the signing state.
pub const MOST_RULES: usize = 24;
/// Whose extensions of DWARF its unwind data has.
pub const DIALECT: gimli::Vendor = gimli::Vendor::AArch64;

/// The bits of a return address in which its copies may differ. Where addresses are shorter than 48
/// bits a signature has more, which are the same each time that a stack recurs.
pub const SIGNATURE: usize = 0xffff << 48;

/// A return address as the stack has it, made an address.
#[inline(always)]
pub fn unsigned(mut address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which does nothing on a processor that cannot sign.
    unsafe {
        asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags))
    };
    address
}

/// A pointer without the bits that the processor ignores.
#[inline(always)]
pub fn untagged(pointer: u64) -> u64 {
    pointer & u64::MAX >> 8
}

const RETURN_BITS: u32 = 10;
/// Stands for a return address that is still in its register.
const IN_REGISTER: i32 = -1 << (RETURN_BITS - 1);

/// Packs a rule's offset, and where the return address is from the caller's stack pointer.
///
/// Both are in words. The return address is near one end of a frame, however large that is. So it
/// is counted down from the top, or else up from the bottom.
pub fn pack_frame(offset: i64, return_at: Option<i64>) -> Option<u32> {
    let words = |bytes: i64| i32::try_from(bytes / 8).ok().filter(|_| bytes % 8 == 0);
    let place = match return_at {
        None => IN_REGISTER,
        Some(at) => words(at)
            .filter(|down| (IN_REGISTER + 1..0).contains(down))
            .or_else(|| {
                words(at.checked_add(offset)?).filter(|up| (0..-IN_REGISTER).contains(up))
            })?,
    };
    let high_bits = words(offset)?.checked_mul(1 << RETURN_BITS)? as u32;
    let low_bits = place as u32 & ((1 << RETURN_BITS) - 1);
    Some(high_bits | low_bits)
}

#[inline(always)]
pub fn unpack_frame(packed: u32) -> (isize, Option<isize>) {
    let offset = (packed as i32 >> RETURN_BITS) as isize * 8;
    let place = (packed << (32 - RETURN_BITS)) as i32 >> (32 - RETURN_BITS);
    // A place that is not negative counts up from the bottom of the frame.
    let origin = if place < 0 { 0 } else { offset };
    let return_at = (place != IN_REGISTER).then(|| place as isize * 8 - origin);
    (offset, return_at)
}

/// Enough registers to unwind from.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Registers {
    pub address: usize,
    pub stack_pointer: usize,
    /// As [`CALLEE_SAVED`] lists them. The first is the frame pointer.
    pub saved: [usize; 11],
}

/// Stores the calling function's registers, as they will be when this returns.
#[unsafe(naked)]
pub extern "C" fn capture(_registers: &mut Registers) {
    naked_asm!(
        "mov x1, sp",
        "stp x30, x1, [x0]",
        "str x29, [x0, #16]",
        "stp x19, x20, [x0, #24]",
        "stp x21, x22, [x0, #40]",
        "stp x23, x24, [x0, #56]",
        "stp x25, x26, [x0, #72]",
        "stp x27, x28, [x0, #88]",
        "ret",
    )
}

/// Returns its argument, after zeroing the scratch registers and the dead stack that the hook and
/// the allocator have just used.
///
/// # Safety
/// The thread must have come in through a hook's entry stub.
#[unsafe(naked)]
pub unsafe extern "C" fn wipe_leftovers(_address: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        ".irp n, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17",
        "mov x\\n, xzr",
        ".endr",
        // So many bytes below the stack pointer.
        "mov x1, #-640",
        "2:",
        "str xzr, [sp, x1]",
        "adds x1, x1, #8",
        "b.ne 2b",
        "ret",
        ".cfi_endproc",
    )
}

/// Ends the process. Only a bug in the agent leads here.
pub fn trap() -> ! {
    // SAFETY: the instruction raises a fault and touches nothing.
    unsafe { asm!("udf #0", options(noreturn)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_return_address_may_be_near_either_end_of_a_large_frame() {
        let large = 15 << 20;
        for (offset, at) in [
            (0, None),
            (16, Some(-8)),
            (large, Some(-4088)),
            (large, Some(4088 - large)),
        ] {
            let unpacked = pack_frame(offset, at).map(unpack_frame);
            assert_eq!(unpacked, Some((offset as isize, at.map(|at| at as isize))));
        }
        for (offset, at) in [(16 << 20, -8), (large, -large / 2), (20, -8)] {
            assert_eq!(pack_frame(offset, Some(at)), None);
        }
    }
}
