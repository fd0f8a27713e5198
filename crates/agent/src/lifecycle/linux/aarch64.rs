//! What a signal handler needs on aarch64.

use crate::os::linux::memory;
use core::arch::naked_asm;
use libc::ucontext_t;

/// `svc #0`.
const SYSTEM_CALL: u32 = 0xd400_0001;
/// Where the vector registers are in the machine's context, in words. Their record is always the
/// first.
const VECTORS: core::ops::Range<usize> = 38..102;

/// The lowest address of the stack that an interrupted thread was using, and its registers.
pub fn interrupted(context: &ucontext_t) -> (u64, impl Iterator<Item = u64>) {
    let machine = &context.uc_mcontext;
    // A call that will be restarted is the next instruction again. At one, the vectors hold only
    // leftovers.
    let around = memory::read((machine.pc as usize).wrapping_sub(4)).unwrap_or(0);
    let in_system_call = [around as u32, (around >> 32) as u32].contains(&SYSTEM_CALL);
    // SAFETY: the context is several times as long.
    let words = unsafe { &*core::ptr::from_ref(machine).cast::<[u64; VECTORS.end]>() };
    let vectors = words[VECTORS].iter().filter(move |_| !in_system_call);
    (machine.sp, machine.regs.iter().chain(vectors).copied())
}

/// What a handler returns to.
#[unsafe(naked)]
pub extern "C" fn return_from_signal() {
    naked_asm!("mov x8, #{}", "svc #0", const libc::SYS_rt_sigreturn)
}
