//! Keeps a program from noticing that a stop interrupted a system call.
//!
//! Before a thread stops, this kernel has already moved it back to a call that it will restart, and
//! what it knows besides is lost once the thread runs anything else.

use super::super::exports;
use super::super::process::Status;
use super::super::trace::{self, Stop, signal_mask};
use super::set_system_call;
use libc::*;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::fs::File;

/// `svc #0`.
const CALL: u32 = 0xd400_0001;
const INTERRUPTED: u64 = -EINTR as u64;
/// The calls that any handler ends. So does it a sleep, but the restart of that sees to it by itself.
#[rustfmt::skip]
const ENDED_BY_HANDLERS: [c_long; 10] = [
    SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    SYS_msgrcv, SYS_semop, SYS_semtimedop, SYS_io_getevents,
];
/// More than a signal's frame takes of a stack.
const SIGNAL_FRAME_LEN: u64 = 12 << 10;

/// A system call that a thread has just made, or makes next.
pub struct Call {
    pub number: c_long,
    pub is_next: bool,
}

impl Call {
    pub fn of(id: Pid, r: &user_regs_struct) -> Option<Self> {
        let is_call = |address: u64| {
            ptrace::read(id, (address & !7) as _)
                .is_ok_and(|pair| (pair >> ((address & 4) * 8)) as u32 == CALL)
        };
        let is_next = is_call(r.pc);
        (is_next || is_call(r.pc.wrapping_sub(4))).then_some(Call { number: r.regs[8] as c_long, is_next })
    }
}

/// The first argument of the call that a thread has just made, whose register has the result now.
/// The kernel shows it only of a thread that is in a call.
fn first_argument(id: Pid, number: c_long) -> Option<u64> {
    set_system_call(id, number as i32).ok()?;
    let text = std::fs::read_to_string(format!("/proc/{id}/syscall"));
    set_system_call(id, -1).ok()?;
    u64::from_str_radix(text.ok()?.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()
}

/// Whether a handler may have returned to this very place a moment ago: its frame is still on the stack.
fn follows_a_handler(id: Pid, r: &user_regs_struct) -> bool {
    let Ok(memory) = File::open(format!("/proc/{id}/mem")) else { return true };
    let below = exports::read(&memory, r.sp.wrapping_sub(SIGNAL_FRAME_LEN), SIGNAL_FRAME_LEN);
    memchr::memmem::find(&below.unwrap_or_default(), bytemuck::bytes_of(&[r.sp, r.pc])).is_some()
}

/// Reads the registers. If the stop cut a system call short, the program will not notice.
pub fn registers(id: Pid) -> nix::Result<user_regs_struct> {
    let mut r = ptrace::getregs(id)?;
    // `epoll_wait` and a few others fail after a stop, although no signal came. `close` has
    // done its work even then.
    if r.regs[0] == INTERRUPTED
        && let Some(Call { number, is_next: false }) = Call::of(id, &r)
        && number != SYS_close
        && !follows_a_handler(id, &r)
        && let Some(first) = first_argument(id, number)
    {
        (r.regs[0], r.pc) = (first, r.pc - 4);
        // This ends a mask that was to last only as long as the call.
        let mut mask = 0;
        signal_mask(PTRACE_GETSIGMASK, id, &mut mask)?;
        signal_mask(PTRACE_SETSIGMASK, id, &mut mask)?;
        ptrace::setregs(id, r)?;
    }
    Ok(r)
}

/// The same for a thread that is going to run something else. One that sleeps is first let go as far
/// as the restart, because only then does its call become one that sleeps just the remaining time.
pub fn lasting_registers(id: Pid) -> nix::Result<user_regs_struct> {
    let mut r = registers(id)?;
    let has_timeout = |number| {
        [SYS_nanosleep, SYS_clock_nanosleep].contains(&number) || number == SYS_futex && r.regs[3] != 0
    };
    if !Call::of(id, &r).is_some_and(|call| call.is_next && has_timeout(call.number)) {
        return Ok(r);
    }
    trace::resume(id, PTRACE_SYSCALL, 0)?;
    match trace::wait(id, trace::STOP_TIME) {
        Some(Stop::SystemCall) => {
            r.regs[8] = ptrace::getregs(id)?.regs[8];
            ptrace::setregs(id, r)?;
            set_system_call(id, -1)?;
        }
        Some(Stop::Paused) => r = registers(id)?,
        // The start of its handler is as good a place as the call.
        Some(Stop::Signal(signal)) => {
            ptrace::interrupt(id)?;
            trace::resume(id, PTRACE_CONT, signal)?;
            trace::wait(id, trace::STOP_TIME).filter(|stop| *stop == Stop::Paused).ok_or(Errno::EAGAIN)?;
            r = registers(id)?;
        }
        _ => return Err(Errno::ESRCH),
    }
    Ok(r)
}

/// Ends the call that a thread would restart if a handler is about to run, as that would have done.
/// `signal` is the one that it stopped for, or zero.
pub fn before_release(id: Pid, is_leader: bool, signal: i32) -> Option<()> {
    let mut r = ptrace::getregs(id).ok()?;
    Call::of(id, &r).filter(|call| call.is_next && ENDED_BY_HANDLERS.contains(&call.number))?;
    let status = Status::of(id.as_raw() as u32);
    let set = |name| status.get(name).and_then(|bits| u64::from_str_radix(bits, 16).ok()).unwrap_or(0);
    // The kernel gives the process's signals to its first thread, if that takes them.
    let pending = (set("SigPnd") | if is_leader { set("ShdPnd") } else { 0 }) & !set("SigBlk");
    let own = if signal == 0 { 0 } else { 1 << (signal - 1) };
    ((pending | own) & set("SigCgt") != 0).then_some(())?;
    (r.regs[0], r.pc) = (INTERRUPTED, r.pc + 4);
    ptrace::setregs(id, r).ok()
}
