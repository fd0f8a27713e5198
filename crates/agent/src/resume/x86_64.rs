//! The way into and out of [`super::finish`], which changes no register that a system call keeps.
//!
//! The recorder puts eight of the program's registers just below the [`Interrupted`]: `rip`, `rsp`,
//! `rbx`, `rbp` and `r12` to `r15`. While signals can come, `rbx` points to them, and the unwind
//! data leads from there to the program's call. So the thread can be cancelled.

use super::finish;
use super::wait::Outcome;
use core::arch::global_asm;
use core::mem::offset_of;
use ledger::interrupted::{FAULTS, Interrupted};

/// How far the call is above those registers.
const CALL: usize = 64;

static CLOSED_MASK: u64 = !FAULTS;

global_asm!(
    // `DW_CFA_def_cfa_expression` and `DW_CFA_expression`, each with `DW_OP_breg3` and an offset.
    ".macro unwind_to_program",
    ".cfi_escape 0x0f, 3, 0x73, 8, 0x06",
    ".cfi_escape 0x10, 16, 2, 0x73, 0",
    ".cfi_escape 0x10, 3, 2, 0x73, 16",
    ".cfi_escape 0x10, 6, 2, 0x73, 24",
    ".cfi_escape 0x10, 12, 2, 0x73, 32",
    ".cfi_escape 0x10, 13, 2, 0x73, 40",
    ".cfi_escape 0x10, 14, 2, 0x73, 48",
    ".cfi_escape 0x10, 15, 2, 0x73, 56",
    ".endm",
    // The mask's address is in `rsi`.
    ".macro set_mask",
    "mov edi, {set_mask}",
    "xor edx, edx",
    "mov r10d, 8",
    "mov eax, {sigprocmask}",
    "syscall",
    ".endm",
    ".pushsection .text.unbury_resume, \"ax\", @progbits",
    ".globl unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop",
    ".hidden unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop",
    // Both `rbx` and `rsp` point to the registers.
    "unbury_resume:",
    ".cfi_startproc",
    "unwind_to_program",
    "sub rsp, 256",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "movaps [rsp + 16 * \\n], xmm\\n",
    ".endr",
    "lea rdi, [rbx + {call}]",
    "call {finish}",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "movaps xmm\\n, [rsp + 16 * \\n]",
    ".endr",
    "mov r12, rax",
    "mov rsp, [rbx + {waiting_stack}]",
    "lea rsi, [rbx + {mask}]",
    "set_mask",
    "mov rax, r12",
    "mov r12, [rbx + 32]",
    "mov rdi, [rbx + {arguments}]",
    "mov rsi, [rbx + {arguments} + 8]",
    "mov rdx, [rbx + {arguments} + 16]",
    "mov r10, [rbx + {arguments} + 24]",
    "mov r8, [rbx + {arguments} + 32]",
    "mov r9, [rbx + {arguments} + 40]",
    // A system call overwrites `rcx` and `r11`. A handler may overwrite all that is below `rsp`.
    "mov rcx, [rbx]",
    "mov r11, [rbx + {in_use}]",
    "mov rsp, [rbx + 8]",
    "mov rbx, [rbx + 16]",
    ".cfi_def_cfa rsp, 0",
    ".cfi_register rip, rcx",
    ".irp register, rbx, rbp, r12, r13, r14, r15",
    ".cfi_same_value \\register",
    ".endr",
    "mov dword ptr [r11], 0",
    "jmp rcx",
    ".cfi_endproc",
    "unbury_wait:",
    ".cfi_startproc",
    ".irp register, rbx, rbp, r12, r13",
    "push \\register",
    ".cfi_adjust_cfa_offset 8",
    ".endr",
    "lea rbx, [rdi - {call}]",
    "unwind_to_program",
    "mov rbp, rsp",
    "mov rsp, [rbx + {waiting_stack}]",
    "mov r12, rsi",
    "mov r13, rdx",
    "test cl, cl",
    "jz 2f",
    "lea rsi, [rbx + {mask}]",
    "set_mask",
    "2:",
    "mov rax, r12",
    "mov rdi, [r13]",
    "mov rsi, [r13 + 8]",
    "mov rdx, [r13 + 16]",
    "mov r10, [r13 + 24]",
    "mov r8, [r13 + 32]",
    "mov r9, [r13 + 40]",
    "syscall",
    "unbury_after_wait:",
    "xor r13d, r13d",
    "jmp 3f",
    "unbury_after_stop:",
    "mov r13d, 1",
    "3:",
    "mov r12, rax",
    "lea rsi, [rip + {closed_mask}]",
    "set_mask",
    "mov rax, r12",
    "mov rdx, r13",
    "mov rsp, rbp",
    ".irp register, r13, r12, rbp, rbx",
    "pop \\register",
    ".endr",
    ".cfi_def_cfa rsp, 8",
    ".cfi_offset rip, -8",
    "ret",
    ".cfi_endproc",
    ".popsection",
    call = const CALL,
    arguments = const CALL + offset_of!(Interrupted, arguments),
    mask = const CALL + offset_of!(Interrupted, mask),
    waiting_stack = const CALL + offset_of!(Interrupted, waiting_stack),
    in_use = const CALL + offset_of!(Interrupted, in_use),
    set_mask = const libc::SIG_SETMASK,
    sigprocmask = const libc::SYS_rt_sigprocmask,
    closed_mask = sym CLOSED_MASK,
    finish = sym finish,
);

unsafe extern "C" {
    #[link_name = "unbury_resume"]
    pub fn entry();
    #[link_name = "unbury_after_wait"]
    pub fn after_wait();
    #[link_name = "unbury_after_stop"]
    pub fn after_stop();
    /// Makes a system call on the program's stack, with the program's signal mask if `unblocks`.
    #[link_name = "unbury_wait"]
    pub fn wait(
        call: &Interrupted,
        number: libc::c_long,
        arguments: &[u64; 6],
        unblocks: bool,
    ) -> Outcome;
}

/// The entry finds its own way back.
pub use entry as way_back;
