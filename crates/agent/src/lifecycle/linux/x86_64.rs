//! What a signal handler needs on x86-64.

use core::arch::naked_asm;
use libc::{REG_RCX, REG_RIP, REG_RSP, ucontext_t};

/// How far below the stack pointer a function may keep data without moving it.
const RED_ZONE: u64 = 128;
/// The length of the instruction that makes a system call.
const CALL_LEN: u64 = 2;
/// Where the vector registers are in the state that `fxsave` stores, in words.
const VECTORS: core::ops::Range<usize> = 20..52;

/// The lowest address of the stack that an interrupted thread was using, and its registers.
pub fn interrupted(context: &ucontext_t) -> (u64, impl Iterator<Item = u64>) {
    let registers = &context.uc_mcontext.gregs;
    let get = |index: i32| registers[index as usize] as u64;
    // That instruction leaves its end in `rcx`. At one, the vectors and the red zone hold only
    // leftovers.
    let in_system_call = [0, CALL_LEN].contains(&get(REG_RCX).wrapping_sub(get(REG_RIP)));
    let machine = (&raw const context.uc_mcontext).cast::<*const [u64; VECTORS.end]>();
    // SAFETY: after the registers, the kernel has stored null or the address of that state, which
    // is longer than this. musl has no name for the field.
    let state = unsafe { machine.add(registers.len()).read().as_ref() };
    let vectors = state
        .filter(|_| !in_system_call)
        .into_iter()
        .flat_map(|state| &state[VECTORS]);
    let stack_pointer = get(REG_RSP).wrapping_sub(if in_system_call { 0 } else { RED_ZONE });
    (stack_pointer, (0..REG_RSP).map(get).chain(vectors.copied()))
}

/// What a handler returns to.
#[unsafe(naked)]
pub extern "C" fn return_from_signal() {
    naked_asm!("mov rax, {}", "syscall", const libc::SYS_rt_sigreturn)
}
