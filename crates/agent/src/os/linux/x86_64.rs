//! The instructions that Linux on x86-64 needs: system calls and thread-local storage.

use core::arch::{asm, global_asm, naked_asm};

/// The relocation types that store a function's address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];
pub const ELF_MACHINE: u16 = libc::EM_X86_64;
/// Thread-local storage is below the thread pointer, and the thread's descriptor above.
pub const TLS_IS_ABOVE: bool = false;

/// The code that signal handlers return to has unwind data, so it need not be recognised.
pub const SIGNAL_RETURN_CODE: Option<usize> = None;

/// Aligns what holds it to the largest page that a kernel may use.
#[repr(align(4096))]
pub struct PageAligned;

pub fn page_size() -> usize {
    align_of::<PageAligned>()
}

/// What the resolver of an indirect function takes.
pub fn resolver_arguments() -> [usize; 0] {
    []
}

/// The processor notices new code by itself.
///
/// # Safety
/// It does nothing.
pub unsafe fn publish_code(_: core::ops::Range<usize>) {}

/// Makes a system call without touching `errno`. An error is its number, negated.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline]
pub unsafe fn syscall<const N: usize>(number: libc::c_long, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the call.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}

// With glibc it is initial-exec, because the dynamic model allocates. One word also fits the room
// that glibc keeps for libraries that are loaded late.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl unbury_thread",
    ".hidden unbury_thread",
    ".type unbury_thread, @tls_object",
    "unbury_thread: .zero 8",
    ".popsection",
);

/// How far that word is from the thread pointer.
#[cfg(not(target_env = "musl"))]
#[inline(always)]
fn local_offset() -> usize {
    let offset;
    // SAFETY: reads what the loader has stored for the word.
    unsafe {
        asm!(
            "mov {}, [rip + unbury_thread@gottpoff]",
            out(reg) offset, options(nostack, readonly, preserves_flags),
        );
    }
    offset
}

/// musl keeps no such room. But it gives every thread its storage when it loads a library, so that
/// the dynamic model never allocates.
#[cfg(target_env = "musl")]
#[inline(always)]
fn local_offset() -> usize {
    let offset;
    // SAFETY: the function of a TLS descriptor changes only `rax` and the flags.
    unsafe {
        asm!(
            "leaq unbury_thread@tlsdesc(%rip), %rax",
            "call *unbury_thread@tlscall(%rax)",
            out("rax") offset, options(att_syntax, readonly),
        );
    }
    offset
}

/// The agent's thread-local word.
#[inline(always)]
pub fn thread_local_word() -> usize {
    let value;
    // SAFETY: reads the word that is defined above.
    unsafe {
        asm!(
            "mov {0}, fs:[{0}]",
            inout(reg) local_offset() => value, options(nostack, readonly, preserves_flags),
        );
    }
    value
}

/// # Safety
/// The value must be what the readers of the word take it for.
pub unsafe fn set_thread_local_word(value: usize) {
    // SAFETY: writes the word that is defined above.
    unsafe {
        asm!(
            "mov fs:[{}], {}",
            in(reg) local_offset(), in(reg) value, options(nostack, preserves_flags),
        )
    };
}

pub fn thread_pointer() -> usize {
    let value;
    // SAFETY: the ABI makes the first word of the thread's control block point to itself.
    unsafe { asm!("mov {}, fs:[0]", out(reg) value, options(nostack, readonly, preserves_flags)) };
    value
}

/// How far a thread's id, which is the address of its descriptor, is below its thread pointer.
pub fn descriptor_len() -> usize {
    0
}

/// The address and the value of a word that shows a thread's `descriptor` to be one. One points to
/// itself.
pub fn descriptor_mark(descriptor: usize) -> (usize, usize) {
    (descriptor, descriptor)
}

/// Calls `function` with `argument`, on the stack that ends at `top`.
///
/// # Safety
/// The call must be sound, and the stack aligned, unused and large enough.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on(argument: usize, function: usize, top: usize) -> usize {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        "ret"
    )
}
