//! A stopped thread's registers on x86-64.

use super::stop::Thread;
use nix::sys::ptrace::{self, regset};
use nix::unistd::Pid;

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
/// How far below the stack pointer a function may keep data without moving it.
const RED_ZONE: u64 = 128;
/// Makes the kernel run an interrupted system call again, unless a signal handler runs first.
const ERESTARTNOHAND: i64 = 514;

/// Reads the registers. If the stop cut a system call short, the program will not notice.
pub fn inspect(id: Pid) -> nix::Result<Thread> {
    let mut r = ptrace::getregs(id)?;
    let in_system_call = r.orig_rax as i64 >= 0;
    // `epoll_wait` and a few others fail after a stop, although no signal came. `close` has
    // done its work even then.
    if in_system_call && r.rax as i64 == -i64::from(libc::EINTR) && r.orig_rax as i64 != libc::SYS_close {
        r.rax = -ERESTARTNOHAND as u64;
        ptrace::setregs(id, r)?;
    }
    let mut values = vec![
        r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15,
    ];
    // At a system call the vector registers and the red zone hold only leftovers.
    if !in_system_call {
        let vectors = ptrace::getregset::<regset::NT_PRFPREG>(id)?.xmm_space;
        values
            .extend(vectors.as_chunks().0.iter().map(|[low, high]| u64::from(*high) << 32 | u64::from(*low)));
    }
    let stack_pointer = r.rsp.saturating_sub(if in_system_call { 0 } else { RED_ZONE });
    Ok(Thread { stack_pointer, thread_pointer: r.fs_base, values })
}
