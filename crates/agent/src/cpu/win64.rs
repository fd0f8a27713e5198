//! x86-64 with the calling convention of Windows.

use core::arch::{asm, naked_asm};

/// Where a machine frame has `rsp`, counted from just above `rip`.
pub const INTERRUPTED_STACK_POINTER: isize = 16;

/// Marks its argument, which a hook then returns, so that the entry calls [`wipe`]. Only there are
/// all of the hook's own frames dead.
///
/// # Safety
/// The thread must have come in through a hook's entry stub.
#[inline(always)]
pub unsafe fn wipe_leftovers(address: usize) -> usize {
    address | 1 << 63
}

/// Returns `rax` unmarked, after zeroing the scratch registers and the dead stack that the hook and
/// the allocator have just used.
///
/// # Safety
/// Only an entry stub may call it, once its hook has returned.
#[unsafe(naked)]
pub unsafe extern "C" fn wipe() {
    naked_asm!(
        "btr rax, 63",
        ".irp r, edx, r8d, r9d, r10d, r11d",
        "xor \\r, \\r",
        ".endr",
        // So many words below the stack pointer.
        "mov rcx, -128",
        "2:",
        "mov [rsp + 8 * rcx], rdx",
        "inc rcx",
        "jnz 2b",
        "ret",
    )
}

/// Defines an entry for a function of `$count` arguments. It passes four on to `$hook`, then the
/// address of the return address and the frame pointer. `$unwound` is called if an exception leaves
/// through it.
macro_rules! entry {
    ($name:ident, $count:literal, $hook:path, $unwound:path) => {
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".seh_proc {name}",
                ".seh_handler {unwound}, @unwind",
                "sub rsp, 56",
                ".seh_stackalloc 56",
                ".seh_endprologue",
                "lea rax, [rsp + 56]",
                "mov [rsp + 32], rax",
                "mov [rsp + 40], rbp",
                "call {hook}",
                "test rax, rax",
                "jns 2f",
                "call {wipe}",
                "2:",
                "add rsp, 56",
                "ret",
                ".seh_endproc",
                name = sym $name,
                hook = sym $hook,
                unwound = sym $unwound,
                wipe = sym $crate::cpu::wipe,
            )
        }
    };
}
pub(crate) use entry;

/// Calls a function that has up to so many arguments. It ignores the others.
///
/// # Safety
/// The call must be sound.
#[inline(always)]
pub unsafe fn call_with(
    function: usize,
    &[a, b, c, d, e, f, g, h, i, j, k, l, m, n]: &[usize; 14],
) -> usize {
    type Word = usize;
    type Longest = extern "system" fn(
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
    ) -> Word;
    // SAFETY: the caller vouches for the function.
    unsafe {
        core::mem::transmute::<Word, Longest>(function)(a, b, c, d, e, f, g, h, i, j, k, l, m, n)
    }
}

/// The word at this offset in the calling thread's environment block.
///
/// # Safety
/// The block must be that long.
#[inline(always)]
pub unsafe fn thread_word(offset: usize) -> usize {
    let value;
    // SAFETY: the caller vouches for the offset.
    unsafe {
        asm!(
            "mov {}, gs:[{}]",
            lateout(reg) value, in(reg) offset, options(nostack, readonly, preserves_flags),
        )
    };
    value
}
