//! The way into and out of [`super::super::resume`].
//!
//! A system call keeps every register, so none is free for a jump back. The recorder makes the entry
//! look like a signal handler, and `sigreturn` restores them all.

use super::super::resume::{Outcome, finish};
use core::arch::global_asm;
use ledger::interrupted::{Interrupted, Resumption};

/// `result` is the place in the signal frame from which the program gets its first register.
///
/// # Safety
/// As for [`finish`].
unsafe extern "C" fn handler(call: &Interrupted, result: &mut i64) {
    // SAFETY: the caller vouches for the call.
    *result = unsafe { finish(call) };
}

global_asm!(
    ".pushsection .text.unbury_resume, \"ax\", @progbits",
    ".balign 4",
    ".globl unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop, unbury_way_back",
    ".hidden unbury_resume, unbury_wait, unbury_after_wait, unbury_after_stop, unbury_way_back",
    "unbury_resume:",
    ".cfi_startproc",
    "b {handler}",
    ".cfi_endproc",
    "unbury_wait:",
    ".cfi_startproc",
    "mov x8, x1",
    "ldp x4, x5, [x0, #32]",
    "ldp x2, x3, [x0, #16]",
    "ldp x0, x1, [x0]",
    "svc #0",
    "unbury_after_wait:",
    "mov x1, #0",
    "ret",
    "unbury_after_stop:",
    "mov x1, #1",
    "ret",
    ".cfi_endproc",
    // Unwinders know a signal frame by these two instructions, if the one before has no unwind data either.
    "nop",
    "unbury_way_back:",
    "mov x8, #{sigreturn}",
    "svc #0",
    ".popsection",
    handler = sym handler,
    sigreturn = const libc::SYS_rt_sigreturn,
);

unsafe extern "C" {
    fn unbury_resume();
    fn unbury_after_wait();
    fn unbury_after_stop();
    fn unbury_way_back();
    /// Makes a system call that may block.
    #[link_name = "unbury_wait"]
    pub fn wait(arguments: &[u64; 6], number: libc::c_long) -> Outcome;
}

pub const ADDRESSES: Resumption<unsafe extern "C" fn()> = Resumption {
    entry: unbury_resume,
    after_wait: unbury_after_wait,
    after_stop: unbury_after_stop,
    way_back: unbury_way_back,
};
