//! The instructions that Linux on 64-bit Arm needs: system calls and thread-local storage.

use core::arch::{asm, global_asm, naked_asm};
use core::ops::Range;

/// The relocation types that store a function's address: `R_AARCH64_ABS64`, `GLOB_DAT` and
/// `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];
pub const ELF_MACHINE: u16 = libc::EM_AARCH64;
/// Thread-local storage is above the thread pointer, and the thread's descriptor below.
pub const TLS_IS_ABOVE: bool = true;

/// The code that signal handlers return to, which has no unwind data: `mov x8, #139; svc #0`.
pub const SIGNAL_RETURN_CODE: Option<usize> = Some(0xd400_0001_d280_1168);

/// Aligns what holds it to the largest page that a kernel may use.
#[repr(align(65536))]
pub struct PageAligned;

pub fn page_size() -> usize {
    // SAFETY: the call only reads what the kernel always passes.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// What the resolver of an indirect function takes: the processor's features.
pub fn resolver_arguments() -> [usize; 2] {
    // SAFETY: as above.
    [unsafe { libc::getauxval(libc::AT_HWCAP) } as usize, 0]
}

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
            "svc #0",
            in("x8") number, inlateout("x0") argument(0) as isize => result,
            in("x1") argument(1), in("x2") argument(2), in("x3") argument(3),
            in("x4") argument(4), in("x5") argument(5), options(nostack),
        );
    }
    result
}

/// Makes the processors fetch the code that was just written.
///
/// # Safety
/// The bytes must be readable.
pub unsafe fn publish_code(range: Range<usize>) {
    // No cache has lines that are shorter than an instruction.
    let lines = range.step_by(4);
    // SAFETY: these change no memory.
    unsafe {
        for address in lines.clone() {
            asm!("dc cvau, {}", in(reg) address, options(nostack));
        }
        asm!("dsb ish", options(nostack));
        for address in lines {
            asm!("ic ivau, {}", in(reg) address, options(nostack));
        }
        asm!("dsb ish", "isb", options(nostack));
    }
}

// Initial-exec, because the dynamic model allocates. One word also fits the room that glibc
// keeps for libraries that are loaded late.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl unbury_thread",
    ".hidden unbury_thread",
    ".type unbury_thread, @tls_object",
    "unbury_thread: .zero 8",
    ".popsection",
);

// The compiler's own helpers name a personality routine, which is in `std`. This one lets
// exceptions pass.
#[cfg(feature = "standalone")]
global_asm!(
    ".globl rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: mov w0, #8",
    "ret",
);

#[inline(always)]
fn local_word() -> *mut usize {
    let offset: usize;
    // SAFETY: reads where the loader has put the word that is defined above.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:unbury_thread",
            "ldr {0}, [{0}, #:gottprel_lo12:unbury_thread]",
            out(reg) offset, options(pure, nomem, nostack, preserves_flags),
        );
    }
    thread_pointer().wrapping_add(offset) as *mut usize
}

/// The agent's thread-local word.
#[inline(always)]
pub fn thread_local_word() -> usize {
    // SAFETY: the word is this thread's.
    unsafe { local_word().read_volatile() }
}

/// # Safety
/// The value must be what the readers of the word take it for.
pub unsafe fn set_thread_local_word(value: usize) {
    // SAFETY: as above.
    unsafe { local_word().write_volatile(value) };
}

#[inline(always)]
pub fn thread_pointer() -> usize {
    let value;
    // SAFETY: only reads a register.
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

/// How far a thread's id, which is the address of its descriptor, is below its thread pointer.
pub fn descriptor_len() -> usize {
    // SAFETY: the call has no effect. An old C library answers zero in a program without threads.
    let own = unsafe { libc::pthread_self() } as usize;
    if own == 0 {
        0
    } else {
        thread_pointer().wrapping_sub(own)
    }
}

/// The address and the value of a word that shows a thread's `descriptor` to be one.
pub fn descriptor_mark(descriptor: usize) -> (usize, usize) {
    let (offset, value) = ledger::processor::AARCH64_DESCRIPTOR_MARK;
    (descriptor.wrapping_add(offset as usize), value as usize)
}

/// Calls `function` with `argument`, on the stack that ends at `top`.
///
/// # Safety
/// The call must be sound, and the stack aligned, unused and large enough.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on(argument: usize, function: usize, top: usize) -> usize {
    naked_asm!(
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        "ret",
    )
}
