//! 32-bit x86 with the calling convention of Windows, where a function pops its own arguments.

use core::arch::{asm, naked_asm};

/// Has the entry call [`wipe`]. Only there are all of the hook's own frames dead.
///
/// # Safety
/// The thread must have come in through a hook's entry stub.
#[inline(always)]
pub unsafe fn wipe_leftovers(address: usize) -> usize {
    // SAFETY: the caller is in a hook, which has no handler of its own. So the thread's innermost
    // one is the entry's. The word above that is for this mark.
    unsafe { (thread_word(0) as *mut usize).add(2).write_volatile(1) };
    address
}

/// Zeroes the scratch registers other than `eax`, and the dead stack that the hook and the
/// allocator have just used.
///
/// # Safety
/// Only an entry stub may call it, once its hook has returned.
#[unsafe(naked)]
pub unsafe extern "C" fn wipe() {
    naked_asm!(
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "xorps xmm\\n, xmm\\n",
        ".endr",
        "xor edx, edx",
        // So many words below the stack pointer.
        "mov ecx, -256",
        "2:",
        "mov [esp + 4 * ecx], edx",
        "inc ecx",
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
                "push ebp",
                "mov ebp, esp",
                "push 4 * {count}",
                "push 0",
                "lea eax, [3f]",
                "push eax",
                "push dword ptr fs:[0]",
                "mov fs:[0], esp",
                "push dword ptr [ebp]",
                "lea eax, [ebp + 4]",
                "push eax",
                ".irp n, 3, 2, 1, 0",
                ".if \\n < {count}",
                "push dword ptr [ebp + 8 + 4 * \\n]",
                ".else",
                "push 0",
                ".endif",
                ".endr",
                "call {hook}",
                "mov ecx, [ebp - 16]",
                "mov fs:[0], ecx",
                "cmp dword ptr [ebp - 8], 0",
                "leave",
                "je 2f",
                "call {wipe}",
                "2:",
                "ret 4 * {count}",
                // The handler is also called while the system searches, with neither of these
                // flags.
                "3:",
                "mov eax, [esp + 4]",
                "test byte ptr [eax + 4], 6",
                "jnz {unwound}",
                "mov eax, 1",
                "ret",
                count = const $count,
                hook = sym $hook,
                unwound = sym $unwound,
                wipe = sym $crate::cpu::wipe,
            )
        }
    };
}
pub(crate) use entry;

/// Calls a function that has up to so many arguments, however many of them it pops.
///
/// # Safety
/// The call must be sound.
#[unsafe(naked)]
pub unsafe extern "C" fn call_with(_function: usize, _arguments: &[usize; 14]) -> usize {
    naked_asm!(
        "push ebp",
        "mov ebp, esp",
        "mov eax, [ebp + 12]",
        ".irp n, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0",
        "push dword ptr [eax + 4 * \\n]",
        ".endr",
        "call [ebp + 8]",
        "leave",
        "ret",
    )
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
            "mov {}, fs:[{}]",
            lateout(reg) value, in(reg) offset, options(nostack, readonly, preserves_flags),
        )
    };
    value
}

/// Stores `ebx`, `ebp`, `esi` and `edi`, then the stack pointer and the address of the calling
/// function, as they will be when this returns.
#[unsafe(naked)]
pub extern "C" fn capture(_registers: &mut [usize; 6]) {
    naked_asm!(
        "mov eax, [esp + 4]",
        "mov [eax], ebx",
        "mov [eax + 4], ebp",
        "mov [eax + 8], esi",
        "mov [eax + 12], edi",
        "lea ecx, [esp + 4]",
        "mov [eax + 16], ecx",
        "mov ecx, [esp]",
        "mov [eax + 20], ecx",
        "ret",
    )
}
