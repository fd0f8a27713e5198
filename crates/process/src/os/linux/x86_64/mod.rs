//! A stopped thread's registers on x86-64.

mod interrupted;
mod saved;
pub mod switching;

pub use interrupted::{Returned, SAVED_REGISTERS, awaits_restart, before_release, begin_afresh};
pub use saved::{SCRATCH, Saved};

use super::glibc::CONTENDED_LOCK;
use super::stop::Thread;
use super::trace::{Position, Progress};
use interrupted::will_restart;
use libc::user_regs_struct;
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

/// In `orig_rax` this says that the thread is in no system call, so that none is restarted.
const NO_CALL: u64 = u64::MAX;

fn is_in_system_call(r: &user_regs_struct) -> bool {
    r.orig_rax as i64 >= 0
}

pub fn set_address(id: Pid, address: u64) -> nix::Result<()> {
    let mut r = ptrace::getregs(id)?;
    r.rip = address;
    ptrace::setregs(id, r)
}

/// The halves of the 16 `xmm` registers.
fn vector_words(id: Pid) -> nix::Result<Vec<u64>> {
    // SAFETY: zeros are valid for this struct.
    let mut state: libc::user_fpregs_struct = unsafe { std::mem::zeroed() };
    // SAFETY: the request fills it in.
    let result =
        unsafe { libc::ptrace(libc::PTRACE_GETFPREGS, id.as_raw(), 0usize, &raw mut state) };
    Errno::result(result)?;
    let (pairs, _) = state.xmm_space.as_chunks();
    let words = pairs
        .iter()
        .map(|[low, high]| (u64::from(*high) << 32) | u64::from(*low));
    Ok(words.collect())
}

/// A thread's roots.
pub fn inspect(id: Pid) -> nix::Result<Thread> {
    let r = ptrace::getregs(id)?;
    let mut values = vec![
        r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
        r.r14, r.r15,
    ];
    let mut stack_pointer = r.rsp;
    // At a system call the vector registers and the red zone hold only leftovers.
    if !is_in_system_call(&r) {
        values.extend(vector_words(id)?);
        stack_pointer = stack_pointer.saturating_sub(RED_ZONE);
    }
    Ok(Thread {
        id: id.as_raw() as u32,
        stack_pointer,
        thread_pointer: r.fs_base,
        values,
    })
}

/// Whether a thread is in a system call that the allocator and the loader do not make.
#[allow(non_upper_case_globals)]
fn is_waiting(r: &user_regs_struct) -> bool {
    use libc::*;
    match r.orig_rax as c_long {
        SYS_futex => {
            // This is how glibc waits for a lock, and it may hold another meanwhile.
            let operation = r.rsi as c_int & FUTEX_CMD_MASK;
            let awaits_lock = operation == FUTEX_WAIT && r.rdx as u32 == CONTENDED_LOCK;
            will_restart(r) && !awaits_lock
        }
        SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait | SYS_epoll_pwait
        | SYS_accept | SYS_accept4 => true,
        SYS_recvfrom | SYS_recvmsg | SYS_sendto | SYS_sendmsg | SYS_wait4 | SYS_waitid
        | SYS_pause | SYS_rt_sigtimedwait => true,
        _ => will_restart(r),
    }
}

pub fn position(id: Pid) -> nix::Result<Position> {
    let r = ptrace::getregs(id)?;
    let awaits_futex = r.orig_rax as libc::c_long == libc::SYS_futex && will_restart(&r);
    Ok(Position {
        address: r.rip,
        stack_pointer: r.rsp,
        thread_pointer: r.fs_base,
        is_waiting: is_waiting(&r),
        awaited: awaits_futex.then_some(r.rdx as u32),
    })
}

/// The address of the word that says where `errno` is, from the code of `__errno_location`.
pub fn errno_slot(function: u64, code: &[u8]) -> Option<u64> {
    /// `mov rax, [rip + operand]`, which is within so many bytes of the function's start.
    const LOAD: &[u8] = b"\x48\x8b\x05";
    const WITHIN: usize = 16;
    let operand = memchr::memmem::find(code.get(..WITHIN)?, LOAD)? + LOAD.len();
    let end = function + (operand + size_of::<i32>()) as u64;
    relative(end, code.get(operand..)?)
}

/// The address that the four bytes of an `operand` name, in an instruction that stops at `end`.
fn relative(end: u64, operand: &[u8]) -> Option<u64> {
    let distance = i32::from_le_bytes(*operand.first_chunk()?);
    Some(end.wrapping_add_signed(distance.into()))
}

/// Has a thread that is entering a system call make this one instead, and then go on at `address`.
pub fn replace_call(id: Pid, number: libc::c_long, address: u64) -> nix::Result<()> {
    let mut r = ptrace::getregs(id)?;
    r.orig_rax = number as u64;
    r.rip = address;
    ptrace::setregs(id, r)
}

/// What a stop at a system call means, for a thread that will return to the signal `frame`.
pub fn system_call(id: Pid, frame: u64) -> nix::Result<Progress> {
    let r = ptrace::getregs(id)?;
    if r.orig_rax as i64 == libc::SYS_rt_sigreturn && r.rsp == frame + RETURN_LEN {
        return Ok(Progress::Returned);
    }
    let result = r.rax as i64;
    // On the way in, the result is preset to this.
    let is_entering = result == -i64::from(libc::ENOSYS);
    if r.orig_rax == NO_CALL || is_entering {
        return Ok(Progress::Other);
    }
    Ok(Progress::Result(result))
}
