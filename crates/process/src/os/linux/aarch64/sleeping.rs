//! A stopped thread that was sleeping with a timeout.
//!
//! The kernel has moved it back to its call. Only on the way there does the call become
//! `restart_syscall`, which sleeps just the remaining time. So to see or to prevent that, the
//! thread must go a step.

use super::super::trace::{self, STOP_TIME, Stop};
use super::interrupted::Call;
use super::{CALL_LEN, CALL_NUMBER, NO_CALL, set_system_call};
use libc::{
    PTRACE_CONT, PTRACE_SYSCALL, SYS_clock_nanosleep, SYS_futex, SYS_nanosleep, c_long,
    user_regs_struct,
};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

/// Whether the kernel may remember the deadline of a thread's next call, and go on with it through
/// `restart_syscall`. `signal` is the one that the thread stopped for, or zero.
pub fn may_become_restart(number: c_long, r: &user_regs_struct, signal: i32) -> bool {
    let is_sleep = number == SYS_nanosleep || number == SYS_clock_nanosleep;
    let is_timed_wait = number == SYS_futex && r.regs[3] != 0;
    let has_timeout = is_sleep || is_timed_wait;
    // The step would swallow the signal.
    has_timeout && signal == 0
}

/// The same for a thread whose registers have not been read yet.
pub fn awaits_restart(id: Pid, signal: i32) -> bool {
    let Ok(r) = ptrace::getregs(id) else {
        return false;
    };
    Call::of(id, &r).is_some_and(|call| call.is_next && may_become_restart(call.number, &r, signal))
}

/// Has a thread that [`awaits_restart`] make its own call again instead.
pub fn begin_afresh(id: Pid) -> nix::Result<()> {
    step(id, false)
}

/// The registers of a thread that is going to run something else, with any restart already in them.
pub fn lasting_registers(id: Pid) -> nix::Result<user_regs_struct> {
    if awaits_restart(id, 0) {
        step(id, true)?;
    }
    ptrace::getregs(id)
}

fn step(id: Pid, may_restart: bool) -> nix::Result<()> {
    let before = ptrace::getregs(id)?;
    trace::resume(id, PTRACE_SYSCALL, 0)?;
    match trace::wait(id, STOP_TIME) {
        Some(Stop::SystemCall) => pass_through(id, before, may_restart),
        Some(Stop::Paused) => Ok(()),
        // The start of its handler is as good a place as the call.
        Some(Stop::Signal(signal)) => {
            ptrace::interrupt(id)?;
            trace::resume(id, PTRACE_CONT, signal)?;
            match trace::wait(id, STOP_TIME) {
                Some(Stop::Paused) => Ok(()),
                _ => Err(Errno::EAGAIN),
            }
        }
        _ => Err(Errno::ESRCH),
    }
}

/// Takes a thread from the start of its call to the end without letting it sleep, and puts it back
/// before the call unless that is done. The call cannot be dropped, since a seccomp filter would
/// see a call -1.
fn pass_through(id: Pid, mut r: user_regs_struct, may_restart: bool) -> nix::Result<()> {
    let number = if may_restart {
        ptrace::getregs(id)?.regs[CALL_NUMBER]
    } else {
        r.regs[CALL_NUMBER]
    };
    set_system_call(id, number as i32)?;
    ptrace::interrupt(id)?;
    trace::resume(id, PTRACE_SYSCALL, 0)?;
    if trace::wait(id, STOP_TIME) != Some(Stop::SystemCall) {
        return Err(Errno::ESRCH);
    }
    let result = ptrace::getregs(id)?.regs[0];
    if trace::is_restart_code(result) {
        r.regs[CALL_NUMBER] = number;
    } else {
        r.regs[0] = result;
        r.pc += CALL_LEN;
    }
    ptrace::setregs(id, r)?;
    set_system_call(id, NO_CALL)
}
