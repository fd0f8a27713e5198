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

/// What the kernel said of a thread just before it was told to stop: the number and the six arguments
/// of the call that it waited in, and its `sp` and `pc`. The first argument is lost once the call fails.
pub struct Before(Vec<u64>);

pub fn before_stop(id: Pid) -> Before {
    let text = std::fs::read_to_string(format!("/proc/{id}/syscall")).unwrap_or_default();
    let number =
        |word: &str| word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| u64::from_str_radix(hex, 16));
    Before(text.split_whitespace().map_while(|word| number(word).ok()).collect())
}

/// The descriptor that a process must be passing to `epoll_wait`, if it has only one such.
fn only_epoll(id: Pid) -> Option<u64> {
    let files = std::fs::read_dir(format!("/proc/{id}/fd")).ok()?.flatten();
    let mut found = files.filter(|file| {
        file.path().read_link().is_ok_and(|name| name.as_os_str() == "anon_inode:[eventpoll]")
    });
    found.next().filter(|_| found.next().is_none())?.file_name().to_str()?.parse().ok()
}

fn signals(status: &Status, name: &str) -> u64 {
    status.get(name).and_then(|bits| u64::from_str_radix(bits, 16).ok()).unwrap_or(0)
}

/// The set that has only this signal, or for zero, none.
fn only(signal: i32) -> u64 {
    if signal == 0 { 0 } else { 1 << (signal - 1) }
}

/// Whether a handler may have returned to this very place a moment ago: its frame is still on the stack.
fn follows_a_handler(id: Pid, r: &user_regs_struct) -> bool {
    let Ok(memory) = File::open(format!("/proc/{id}/mem")) else { return true };
    let below = exports::read(&memory, r.sp.wrapping_sub(SIGNAL_FRAME_LEN), SIGNAL_FRAME_LEN);
    memchr::memmem::find(&below.unwrap_or_default(), bytemuck::bytes_of(&[r.sp, r.pc])).is_some()
}

/// `epoll_wait` and a few others fail after a stop, although no handler runs. This moves the thread back
/// to such a call. `signal` is the one that it stopped for, or zero.
pub fn after_stop(id: Pid, Before(before): &Before, signal: i32) -> Option<()> {
    let mut r = ptrace::getregs(id).ok().filter(|r| r.regs[0] == INTERRUPTED)?;
    // `close` has done its work even then.
    let call = Call::of(id, &r).filter(|call| !call.is_next && call.number != SYS_close)?;
    (only(signal) & signals(&Status::of(id.as_raw() as u32), "SigCgt") == 0).then_some(())?;
    r.regs[0] = match before.as_slice() {
        [number, first, rest @ ..]
            if *number == r.regs[8] && *rest == [&r.regs[1..6], &[r.sp, r.pc]].concat() =>
        {
            *first
        }
        // It made the call only just now.
        _ if [SYS_epoll_pwait, SYS_epoll_pwait2].contains(&call.number) && !follows_a_handler(id, &r) => {
            only_epoll(id)?
        }
        _ => return None,
    };
    r.pc -= 4;
    // This ends a mask that was to last only as long as the call.
    let mut mask = 0;
    signal_mask(PTRACE_GETSIGMASK, id, &mut mask).ok()?;
    signal_mask(PTRACE_SETSIGMASK, id, &mut mask).ok()?;
    ptrace::setregs(id, r).ok()
}

/// The registers of a thread that is going to run something else. One that sleeps is first let go as far
/// as the restart, because only then does its call become one that sleeps just the remaining time.
pub fn lasting_registers(id: Pid) -> nix::Result<user_regs_struct> {
    let mut r = ptrace::getregs(id)?;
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
        Some(Stop::Paused) => r = ptrace::getregs(id)?,
        // The start of its handler is as good a place as the call.
        Some(Stop::Signal(signal)) => {
            ptrace::interrupt(id)?;
            trace::resume(id, PTRACE_CONT, signal)?;
            trace::wait(id, trace::STOP_TIME).filter(|stop| *stop == Stop::Paused).ok_or(Errno::EAGAIN)?;
            r = ptrace::getregs(id)?;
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
    let set = |name| signals(&status, name);
    // The kernel gives the process's signals to its first thread, if that takes them.
    let pending = (set("SigPnd") | if is_leader { set("ShdPnd") } else { 0 }) & !set("SigBlk");
    ((pending | only(signal)) & set("SigCgt") != 0).then_some(())?;
    (r.regs[0], r.pc) = (INTERRUPTED, r.pc + 4);
    ptrace::setregs(id, r).ok()
}
