//! The way into and out of [`super::super::resume`], which changes no register that a system call keeps.

use super::super::resume::{Outcome, finish};
use core::arch::global_asm;
use core::mem::offset_of;
use ledger::interrupted::{Interrupted, Resumption};

/// The program may keep data this far below its stack pointer.
const RED_ZONE: usize = 128;
const CALL_LEN: usize = size_of::<Interrupted>();
/// From the stack pointer up: the call, the address and the flags to go on with, and the red zone.
const FRAME_LEN: usize = CALL_LEN + 16 + RED_ZONE;

global_asm!(
    ".pushsection .text.unbury_resume, \"ax\", @progbits",
    ".globl unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop",
    ".hidden unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop",
    // The unwind data leads to the program's call, so that the thread can be cancelled.
    "unbury_resume:",
    ".cfi_startproc",
    ".cfi_def_cfa_offset {frame_len}",
    ".cfi_offset rip, {call_len} - {frame_len}",
    "push rbp",
    ".cfi_adjust_cfa_offset 8",
    ".cfi_offset rbp, -8 - {frame_len}",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "and rsp, -16",
    "sub rsp, 256",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "movaps [rsp + 16 * \\n], xmm\\n",
    ".endr",
    "cld",
    "lea rdi, [rbp + 8]",
    "call {finish}",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "movaps xmm\\n, [rsp + 16 * \\n]",
    ".endr",
    "mov r11, [rbp + 8 + {call_len} + 8]",
    "push r11",
    "popfq",
    "leave",
    ".cfi_def_cfa rsp, {frame_len}",
    ".cfi_restore rbp",
    "mov rdi, [rsp + {arguments}]",
    "mov rsi, [rsp + {arguments} + 8]",
    "mov rdx, [rsp + {arguments} + 16]",
    "mov r10, [rsp + {arguments} + 24]",
    "mov r8, [rsp + {arguments} + 32]",
    "mov r9, [rsp + {arguments} + 40]",
    // A system call leaves the address in `rcx` and the flags in `r11` too.
    "mov rcx, [rsp + {call_len}]",
    "lea rsp, [rsp + {frame_len}]",
    ".cfi_def_cfa_offset 0",
    ".cfi_register rip, rcx",
    "jmp rcx",
    ".cfi_endproc",
    "unbury_wait:",
    ".cfi_startproc",
    "mov rax, rsi",
    "mov rsi, [rdi + 8]",
    "mov rdx, [rdi + 16]",
    "mov r10, [rdi + 24]",
    "mov r8, [rdi + 32]",
    "mov r9, [rdi + 40]",
    "mov rdi, [rdi]",
    "syscall",
    "unbury_after_wait:",
    "xor edx, edx",
    "ret",
    "unbury_after_stop:",
    "mov edx, 1",
    "ret",
    ".cfi_endproc",
    ".popsection",
    frame_len = const FRAME_LEN,
    call_len = const CALL_LEN,
    arguments = const offset_of!(Interrupted, arguments),
    finish = sym finish,
);

unsafe extern "C" {
    fn unbury_resume();
    fn unbury_after_wait();
    fn unbury_after_stop();
    /// Makes a system call that may block.
    #[link_name = "unbury_wait"]
    pub fn wait(arguments: &[u64; 6], number: libc::c_long) -> Outcome;
}

pub const ADDRESSES: Resumption<unsafe extern "C" fn()> = Resumption {
    entry: unbury_resume,
    after_wait: unbury_after_wait,
    after_stop: unbury_after_stop,
    // The entry finds its own way back.
    way_back: unbury_resume,
};
