//! The way into and out of [`super::finish`].
//!
//! A system call keeps every register, so none is free for a jump back. The recorder makes the
//! entry look like a signal handler, and `sigreturn` restores them all. While signals can come, the
//! unwind data leads to that signal frame. So the thread can be cancelled.

use super::finish;
use super::wait::Outcome;
use core::arch::global_asm;
use core::mem::offset_of;
use ledger::interrupted::{FAULTS, Interrupted};

static CLOSED_MASK: u64 = !FAULTS;

/// `result` is the place in the signal frame from which the program gets its first register.
///
/// # Safety
/// As for [`finish`].
pub unsafe extern "C" fn handler(call: &Interrupted, result: &mut i64) {
    // SAFETY: the caller vouches for the call, which names a word of the agent's. Only this thread
    // can be given its room again.
    unsafe {
        *result = finish(call);
        (call.in_use as *mut u32).write_volatile(0);
    }
}

global_asm!(
    // The mask's address is in `x1`.
    ".macro set_mask",
    "mov x0, #{set_mask}",
    "mov x2, #0",
    "mov x3, #8",
    "mov x8, #{sigprocmask}",
    "svc #0",
    ".endm",
    ".pushsection .text.unbury_resume, \"ax\", @progbits",
    ".balign 4",
    ".globl unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop, unbury_way_back",
    ".hidden unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop, unbury_way_back",
    "unbury_resume:",
    ".cfi_startproc",
    "b {handler}",
    ".cfi_endproc",
    // A system call keeps `x9` to `x15`, and so does a handler's return.
    "unbury_wait:",
    ".cfi_startproc",
    "mov x9, x30",
    "mov x10, sp",
    "mov x11, x1",
    "mov x12, x2",
    "mov x13, x19",
    "ldr x19, [x0, #{frame}]",
    "adr x30, 4f",
    ".cfi_def_cfa x19, 0",
    "ldr x14, [x0, #{waiting_stack}]",
    "mov sp, x14",
    "tbz w3, #0, 2f",
    "add x1, x0, #{mask}",
    "set_mask",
    "2:",
    "mov x8, x11",
    "ldp x0, x1, [x12]",
    "ldp x2, x3, [x12, #16]",
    "ldp x4, x5, [x12, #32]",
    "svc #0",
    "unbury_after_wait:",
    "mov x12, #0",
    "b 3f",
    "unbury_after_stop:",
    "mov x12, #1",
    "3:",
    "mov x11, x0",
    "adrp x1, {closed_mask}",
    "add x1, x1, :lo12:{closed_mask}",
    "set_mask",
    "mov x0, x11",
    "mov x1, x12",
    "mov sp, x10",
    "mov x19, x13",
    "mov x30, x9",
    ".cfi_def_cfa sp, 0",
    "ret",
    ".cfi_endproc",
    // Unwinders know a signal frame by the next two instructions, if the one before has no unwind
    // data either.
    "nop",
    "4:",
    "unbury_way_back:",
    "mov x8, #{sigreturn}",
    "svc #0",
    ".popsection",
    frame = const offset_of!(Interrupted, frame),
    mask = const offset_of!(Interrupted, mask),
    waiting_stack = const offset_of!(Interrupted, waiting_stack),
    set_mask = const libc::SIG_SETMASK,
    sigprocmask = const libc::SYS_rt_sigprocmask,
    sigreturn = const libc::SYS_rt_sigreturn,
    closed_mask = sym CLOSED_MASK,
    handler = sym handler,
);

unsafe extern "C" {
    #[link_name = "unbury_resume"]
    pub fn entry();
    #[link_name = "unbury_after_wait"]
    pub fn after_wait();
    #[link_name = "unbury_after_stop"]
    pub fn after_stop();
    #[link_name = "unbury_way_back"]
    pub fn way_back();
    /// Makes a system call on the program's stack, with the program's signal mask if `unblocks`.
    #[link_name = "unbury_wait"]
    pub fn wait(
        call: &Interrupted,
        number: libc::c_long,
        arguments: &[u64; 6],
        unblocks: bool,
    ) -> Outcome;
}
