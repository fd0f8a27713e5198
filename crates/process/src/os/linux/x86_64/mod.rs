//! A stopped thread's registers on x86-64.

mod interrupted;
mod saved;
pub mod switching;

pub use interrupted::{Returned, SAVED_REGISTERS, awaits_restart, before_release, begin_afresh};
pub use saved::{SCRATCH, Saved};

use super::stop::Thread;
use super::trace::{Position, Progress};
use interrupted::will_restart;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
/// How far below the stack pointer a function may keep data without moving it.
const RED_ZONE: u64 = 128;

/// `mov rax, 15; syscall`, as the C library has it for signal handlers to return to.
pub const SIGRETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// How much of the stack a return takes away.
pub const RETURN_LEN: u64 = 8;
/// `syscall; ret`.
pub const SYSTEM_CALL_CODE: &[u8] = b"\x0f\x05\xc3";
/// The length of the instruction that makes a system call.
pub const CALL_LEN: u64 = 2;

pub fn set_address(id: Pid, address: u64) -> nix::Result<()> {
    ptrace::setregs(
        id,
        libc::user_regs_struct {
            rip: address,
            ..ptrace::getregs(id)?
        },
    )
}

/// A thread's roots.
pub fn inspect(id: Pid) -> nix::Result<Thread> {
    let r = ptrace::getregs(id)?;
    let in_system_call = r.orig_rax as i64 >= 0;
    let mut values = vec![
        r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
        r.r14, r.r15,
    ];
    // At a system call the vector registers and the red zone hold only leftovers.
    if !in_system_call {
        // SAFETY: the request fills in this struct, for which zeros are valid.
        let vectors = unsafe {
            let mut state: libc::user_fpregs_struct = std::mem::zeroed();
            Errno::result(libc::ptrace(
                libc::PTRACE_GETFPREGS,
                id.as_raw(),
                0usize,
                &raw mut state,
            ))?;
            state.xmm_space
        };
        values.extend(
            vectors
                .as_chunks()
                .0
                .iter()
                .map(|[low, high]| u64::from(*high) << 32 | u64::from(*low)),
        );
    }
    let stack_pointer = r
        .rsp
        .saturating_sub(if in_system_call { 0 } else { RED_ZONE });
    Ok(Thread {
        id: id.as_raw() as u32,
        stack_pointer,
        thread_pointer: r.fs_base,
        values,
    })
}

#[allow(non_upper_case_globals)]
pub fn position(id: Pid) -> nix::Result<Position> {
    use libc::*;
    let r = ptrace::getregs(id)?;
    let is_waiting = match r.orig_rax as c_long {
        // This is how glibc waits for a lock, and it may hold another meanwhile.
        SYS_futex => {
            will_restart(&r)
                && !(r.rsi as c_int & FUTEX_CMD_MASK == FUTEX_WAIT && r.rdx as u32 == 2)
        }
        SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait | SYS_epoll_pwait
        | SYS_accept | SYS_accept4 => true,
        SYS_recvfrom | SYS_recvmsg | SYS_sendto | SYS_sendmsg | SYS_wait4 | SYS_waitid
        | SYS_pause | SYS_rt_sigtimedwait => true,
        _ => will_restart(&r),
    };
    let awaited = (r.orig_rax as c_long == SYS_futex && will_restart(&r)).then_some(r.rdx as u32);
    Ok(Position {
        address: r.rip,
        stack_pointer: r.rsp,
        thread_pointer: r.fs_base,
        is_waiting,
        awaited,
    })
}

/// The address of the word that says where `errno` is, from the code of `__errno_location`.
pub fn errno_slot(function: u64, code: &[u8]) -> Option<u64> {
    let at = memchr::memmem::find(code.get(..16)?, b"\x48\x8b\x05")? + 3;
    Some(
        (function + at as u64 + 4)
            .wrapping_add_signed(i32::from_le_bytes(*code.get(at..)?.first_chunk()?).into()),
    )
}

/// Has a thread that is entering a system call make this one instead, and then go on at `address`.
pub fn replace_call(id: Pid, number: libc::c_long, address: u64) -> nix::Result<()> {
    let r = ptrace::getregs(id)?;
    ptrace::setregs(
        id,
        libc::user_regs_struct {
            orig_rax: number as u64,
            rip: address,
            ..r
        },
    )
}

pub fn system_call(id: Pid, frame: u64) -> nix::Result<Progress> {
    let r = ptrace::getregs(id)?;
    Ok(match (r.orig_rax as i64, r.rax as i64) {
        (libc::SYS_rt_sigreturn, _) if r.rsp == frame + 8 => Progress::Returned,
        (-1, _) => Progress::Other,
        // On the way in, the result is preset to this.
        (_, result) if result == -i64::from(libc::ENOSYS) => Progress::Other,
        (_, result) => Progress::Result(result),
    })
}
