//! x86-64 with the System V calling convention.

use core::arch::naked_asm;

/// A signal's `ucontext_t` has `rip` just below this offset.
pub const SIGNAL_FRAME: i64 = 176;
/// Where it has `rbp` and `rsp`, counted from there.
pub const SIGNAL_FRAME_POINTER: i64 = -56;
pub const INTERRUPTED_STACK_POINTER: isize = -16;

/// The stack pointer, the frame pointer and the return address, as DWARF numbers them.
pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;
/// The registers that a call preserves, in the order of [`Registers::saved`].
pub const CALLEE_SAVED: [gimli::Register; 6] = {
    use gimli::X86_64 as X;
    [X::RBP, X::RBX, X::R12, X::R13, X::R14, X::R15]
};
/// The most registers that one function has rules for.
pub const MOST_RULES: usize = 20;
/// Whose extensions of DWARF its unwind data has.
pub const DIALECT: gimli::Vendor = gimli::Vendor::Default;

/// Enough registers to unwind from.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Registers {
    pub address: usize,
    pub stack_pointer: usize,
    /// As [`CALLEE_SAVED`] lists them. The first is the frame pointer.
    pub saved: [usize; 6],
}

/// Stores the calling function's registers, as they will be when this returns.
#[unsafe(naked)]
pub extern "C" fn capture(_registers: &mut Registers) {
    naked_asm!(
        "mov rax, [rsp]",
        "mov [rdi], rax",
        "lea rax, [rsp + 8]",
        "mov [rdi + 8], rax",
        "mov [rdi + 16], rbp",
        "mov [rdi + 24], rbx",
        "mov [rdi + 32], r12",
        "mov [rdi + 40], r13",
        "mov [rdi + 48], r14",
        "mov [rdi + 56], r15",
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
        "mov rax, rdi",
        ".irp r, edi, esi, edx, r8d, r9d, r10d, r11d",
        "xor \\r, \\r",
        ".endr",
        // So many words below the stack pointer.
        "mov rcx, -48",
        "2:",
        "mov [rsp + 8 * rcx], rdx",
        "inc rcx",
        "jnz 2b",
        "ret",
        ".cfi_endproc",
    )
}
