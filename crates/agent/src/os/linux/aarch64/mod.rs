//! The instructions that Linux on 64-bit Arm needs: system calls, thread-local storage and entry stubs.
//!
//! A stub pushes the return address, so that a `Caller` is what it is on other processors. The agent
//! has no landing pads, and does not ask the loader to check for them.

pub mod preserving;
pub mod resuming;
mod signal;

pub use signal::{call_on, interrupted, return_from_signal};

use super::memory;
use core::arch::{asm, global_asm};
use core::ops::Range;

/// The relocation types that store a function's address: `R_AARCH64_ABS64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];
pub const ELF_MACHINE: u16 = libc::EM_AARCH64;
/// Thread-local storage is above the thread pointer, and the thread's descriptor below.
pub const TLS_IS_ABOVE: bool = true;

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

/// Whether this is the code that signal handlers return to, which has no unwind data.
pub fn is_signal_return(address: usize) -> bool {
    /// `mov x8, #139; svc #0`.
    const CODE: usize = 0xd400_0001_d280_1168;
    memory::read(address) == Some(CODE)
}

/// Makes the processors fetch the code that was just written.
///
/// # Safety
/// The bytes must be readable.
pub unsafe fn publish_code(range: Range<usize>) {
    // No cache has lines that are shorter than an instruction.
    let each = || range.clone().step_by(4);
    // SAFETY: these change no memory.
    unsafe {
        each().for_each(|address| asm!("dc cvau, {}", in(reg) address, options(nostack)));
        asm!("dsb ish", options(nostack));
        each().for_each(|address| asm!("ic ivau, {}", in(reg) address, options(nostack)));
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

// The compiler's own helpers name a personality routine, which is in `std`. This one lets exceptions pass.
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
pub fn local() -> usize {
    // SAFETY: the word is this thread's.
    unsafe { local_word().read_volatile() }
}

pub fn set_local(value: usize) {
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

/// Whether there is a thread's descriptor at `address`.
pub fn is_thread(address: usize) -> bool {
    let (place, value) = ledger::processor::AARCH64_DESCRIPTOR_MARK;
    memory::read(address.wrapping_add(place as usize)) == Some(value as usize)
}

/// The instructions that begin a stub's frame of `$len` bytes, with the return address at its top,
/// and those that end it.
macro_rules! frame {
    (open $len:literal) => {
        concat!(
            concat!("sub sp, sp, #", $len, "\n.cfi_def_cfa_offset ", $len, "\n"),
            concat!(
                "stp x29, x30, [sp, #",
                $len,
                " - 16]\n.cfi_offset x29, -16\n.cfi_offset x30, -8"
            ),
        )
    };
    (close $len:literal) => {
        concat!(
            concat!(
                "ldp x29, x30, [sp, #",
                $len,
                " - 16]\n.cfi_restore x29\n.cfi_restore x30\n"
            ),
            concat!("add sp, sp, #", $len, "\n.cfi_def_cfa_offset 0"),
        )
    };
}

/// The instructions that load `x16` with `{table}[{index}]`.
macro_rules! load_real {
    () => {
        "adrp x16, {table} + 8 * {index}\nldr x16, [x16, #:lo12:{table} + 8 * {index}]"
    };
}

/// The body of a naked entry that calls `$hook` with the `Caller` in two registers.
macro_rules! enter_with_caller_in {
    ($slot:literal, $frame:literal, $hook:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16", ".cfi_offset x29, -16", ".cfi_offset x30, -8",
            concat!("add ", $slot, ", sp, #8"), concat!("mov ", $frame, ", x29"),
            "bl {}",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $hook,
        )
    };
}

/// The body of a naked entry that passes four arguments on to `$hook`, and then the `Caller`.
macro_rules! enter_with_caller {
    ($hook:path) => {
        $crate::os::linux::aarch64::enter_with_caller_in!("x4", "x5", $hook)
    };
}

/// The same for six arguments.
macro_rules! enter_wide {
    ($hook:path) => {
        $crate::os::linux::aarch64::enter_with_caller_in!("x6", "x7", $hook)
    };
}

/// The same for a function of up to two arguments. If `$hook` returns zero, the call goes on to the
/// function at `$table[$index]`, with no frame of the agent's left for an exception to cross.
macro_rules! enter_or_fall_back {
    ($hook:path, $table:path, $index:expr) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::os::linux::aarch64::frame!(open 32),
            "stp x0, x1, [sp]",
            "add x4, sp, #24", "mov x5, x29",
            "bl {hook}",
            "ldp x2, x1, [sp]",
            $crate::os::linux::aarch64::frame!(close 32),
            "cbz x0, 2f",
            "ret",
            "2:",
            "mov x0, x2",
            $crate::os::linux::aarch64::load_real!(),
            "br x16",
            ".cfi_endproc",
            hook = sym $hook, table = sym $table, index = const $index,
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
            "cmp w0, #\\value",
            "b.eq 2f",
            ".endr",
            $crate::os::linux::aarch64::load_real!(),
            "br x16",
            "2:",
            "b {hook}",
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
            ".cfi_startproc",
            "sub sp, sp, #64",
            ".cfi_def_cfa_offset 64",
            "stp x30, x1, [sp]",
            ".cfi_offset x30, -64",
            "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]", "stp x6, x7, [sp, #48]",
            "add x1, sp, #8",
            "bl {}",
            "ldr x30, [sp], #64",
            ".cfi_def_cfa_offset 0", ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $hook,
        )
    };
}

/// The body of a naked entry around a function that may throw, so that no exception crosses a Rust
/// frame. `$before(caller, first argument)` returns a non-zero ticket of two words to track the call.
/// Then the function at `$table[$index]` runs, and `$after(result, first argument, ticket)`. If the
/// function throws, `$personality` runs instead.
macro_rules! enter_around_throw {
    ($before:path, $table:path, $index:expr, $after:path, $personality:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            $crate::os::linux::aarch64::frame!(open 64),
            "stp x0, x1, [sp]", "str x2, [sp, #16]",
            "mov x2, x0", "add x0, sp, #56", "mov x1, x29",
            "bl {before}",
            "stp x0, x1, [sp, #32]",
            "orr x3, x0, x1",
            "ldp x0, x1, [sp]", "ldr x2, [sp, #16]",
            $crate::os::linux::aarch64::load_real!(),
            "cbz x3, 2f",
            "blr x16",
            "ldr x1, [sp]", "ldp x2, x3, [sp, #32]",
            "adrp x16, {after}", "add x16, x16, #:lo12:{after}",
            "2:",
            $crate::os::linux::aarch64::frame!(close 64),
            "br x16",
            ".cfi_endproc",
            before = sym $before, table = sym $table, index = const $index,
            after = sym $after, personality = sym $personality,
        )
    };
}

pub(super) use preserving::{RELAY_LEN, Saved, enter_preserving, invoke, invoked, relay};
pub(super) use {
    enter_around_throw, enter_if_first, enter_or_fall_back, enter_wide, enter_with_caller,
    enter_with_caller_in, enter_with_list, frame, load_real,
};
