//! The instructions that Linux on x86-64 needs: system calls, thread-local storage and entry stubs.

#[cfg(any(target_env = "musl", test))]
pub mod epilogue;
pub mod preserving;
pub mod resuming;
mod signal;

pub use signal::{call_on, interrupted, return_from_signal};

use core::arch::{asm, global_asm};

/// The relocation types that store a function's address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];
pub const ELF_MACHINE: u16 = libc::EM_X86_64;
/// Thread-local storage is below the thread pointer, and the thread's descriptor above.
pub const TLS_IS_ABOVE: bool = false;

/// Aligns what holds it to the largest page that a kernel may use.
#[repr(align(4096))]
pub struct PageAligned;

pub fn page_size() -> usize {
    super::memory::PAGE
}

/// What the resolver of an indirect function takes.
pub fn resolver_arguments() -> [usize; 0] {
    []
}

/// The code that signal handlers return to has unwind data, so it need not be recognised.
pub fn is_signal_return(_address: usize) -> bool {
    false
}

/// The processor notices new code by itself.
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
        asm!("mov {}, [rip + unbury_thread@gottpoff]", out(reg) offset, options(nostack, readonly, preserves_flags));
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
pub fn local() -> usize {
    let value;
    // SAFETY: reads the word that is defined above.
    unsafe {
        asm!("mov {0}, fs:[{0}]", inout(reg) local_offset() => value, options(nostack, readonly, preserves_flags));
    }
    value
}

pub fn set_local(value: usize) {
    // SAFETY: writes the word that is defined above.
    unsafe {
        asm!("mov fs:[{}], {}", in(reg) local_offset(), in(reg) value, options(nostack, preserves_flags))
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

/// Whether there is a thread's descriptor at `address`. One points to itself.
pub fn is_thread(address: usize) -> bool {
    super::memory::read(address) == Some(address)
}

/// The body of a naked entry that passes four arguments on to `$hook`, and then the `Caller`.
macro_rules! enter_with_caller {
    ($hook:path) => {
        core::arch::naked_asm!(".cfi_startproc", "mov r8, rsp", "mov r9, rbp", "jmp {}", ".cfi_endproc", sym $hook)
    };
}

/// The same for a function of up to two arguments. If `$hook` returns zero, the call goes on to the
/// function at `$table[$index]`, with no frame of the agent's left for an exception to cross.
macro_rules! enter_or_fall_back {
    ($hook:path, $table:path, $index:expr) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov r8, rsp", "mov r9, rbp",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi", "mov [rsp + 8], rsi",
            "call {hook}",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "test rax, rax",
            "jz 2f",
            "ret",
            "2:",
            "mov rdi, [rsp - 24]", "mov rsi, [rsp - 16]",
            "jmp [rip + {table} + 8 * {index}]",
            ".cfi_endproc",
            hook = sym $hook, table = sym $table, index = const $index,
        )
    };
}

/// The same as [`enter_with_caller`] for six arguments.
macro_rules! enter_wide {
    ($hook:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov r11, rsp",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], r11", "mov [rsp + 8], rbp",
            "call {}",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "ret",
            ".cfi_endproc",
            sym $hook,
        )
    };
}

/// The body of a naked entry that goes to `$hook` if the first argument is among nine `$values`, and otherwise
/// straight to the function at `$table[$index]`.
macro_rules! enter_if_first {
    ($values:expr, $hook:path, $table:path, $index:expr) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".irp value, {a}, {b}, {c}, {d}, {e}, {f}, {g}, {h}, {i}",
            "cmp edi, \\value",
            "je {hook}",
            ".endr",
            "jmp [rip + {table} + 8 * {index}]",
            ".cfi_endproc",
            a = const $values[0], b = const $values[1], c = const $values[2], d = const $values[3],
            e = const $values[4], f = const $values[5], g = const $values[6], h = const $values[7],
            i = const $values[8],
            hook = sym $hook, table = sym $table, index = const $index,
        )
    };
}

/// The body of a naked entry for a variadic function. It calls `$hook` with the first argument and
/// a pointer to the others as one array.
macro_rules! enter_with_list {
    ($hook:path) => {
        core::arch::naked_asm!(
            "pop rax",
            "push r9", "push r8", "push rcx", "push rdx", "push rsi",
            "mov rsi, rsp",
            "push rax",
            "call {}",
            "pop rcx",
            "add rsp, 40",
            "push rcx",
            "ret",
            sym $hook,
        )
    };
}

/// The body of a naked entry around a function that may throw, so that no exception crosses a Rust
/// frame. `$before(caller, first argument)` returns a non-zero ticket of two words to track the call. Then the function at
/// `$table[$index]` runs, and `$after(result, first argument, ticket)`. If the function throws,
/// `$personality` runs instead.
macro_rules! enter_around_throw {
    ($before:path, $table:path, $index:expr, $after:path, $personality:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            "sub rsp, 40",
            ".cfi_adjust_cfa_offset 40",
            "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
            "mov rdx, rdi",
            "lea rdi, [rsp + 40]",
            "mov rsi, rbp",
            "call {before}",
            "mov [rsp + 24], rax", "mov [rsp + 32], rdx",
            "or rax, rdx",
            "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
            "jz 2f",
            "call [rip + {table} + 8 * {index}]",
            "mov rdi, rax", "mov rsi, [rsp]", "mov rdx, [rsp + 24]", "mov rcx, [rsp + 32]",
            "add rsp, 40",
            ".cfi_adjust_cfa_offset -40",
            "jmp {after}",
            ".cfi_adjust_cfa_offset 40",
            "2:",
            "add rsp, 40",
            ".cfi_adjust_cfa_offset -40",
            "jmp [rip + {table} + 8 * {index}]",
            ".cfi_endproc",
            before = sym $before, table = sym $table, index = const $index,
            after = sym $after, personality = sym $personality,
        )
    };
}

pub(super) use preserving::{RELAY_LEN, Saved, enter_preserving, invoke, invoked, relay};
pub(super) use {
    enter_around_throw, enter_if_first, enter_or_fall_back, enter_wide, enter_with_caller,
    enter_with_list,
};
