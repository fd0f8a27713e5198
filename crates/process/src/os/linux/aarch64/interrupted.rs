//! Keeps a program from noticing that a stop interrupted a system call.
//!
//! Before a thread stops, this kernel has already moved it back to a call that it will restart, and
//! what it knows besides is lost once the thread runs anything else.

use super::super::frame::{SignalFrame, WayBack};
use super::super::peek;
use super::super::process::Status;
use super::super::resuming::Saving;
use super::super::sleep::Sleep;
use super::super::trace::signal_mask;
use super::saved::{FIRST_REGISTER, PLAIN_FRAME_LEN, SCRATCH, Saved};
use super::sleeping::{lasting_registers, may_become_restart};
use super::{CALL_LEN, CALL_NUMBER};
use ledger::interrupted::{Interrupted, Resumption};
use libc::*;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// `svc #0`.
const CALL: u32 = 0xd400_0001;
const INTERRUPTED: u64 = -EINTR as u64;
/// The calls that any handler ends. So does it a sleep, but the restart of that sees to it by
/// itself.
const ENDED_BY_HANDLERS: [c_long; 10] = [
    SYS_ppoll,
    SYS_pselect6,
    SYS_epoll_pwait,
    SYS_epoll_pwait2,
    SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait,
    SYS_msgrcv,
    SYS_semop,
    SYS_semtimedop,
    SYS_io_getevents,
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
        let is_next = is_call_at(id, r.pc);
        if !is_next && !is_call_at(id, r.pc.wrapping_sub(CALL_LEN)) {
            return None;
        }
        Some(Call {
            number: r.regs[CALL_NUMBER] as c_long,
            is_next,
        })
    }
}

fn is_call_at(id: Pid, address: u64) -> bool {
    // An aligned word has two instructions.
    let shift = (address & 4) * 8;
    ptrace::read(id, (address & !7) as _).is_ok_and(|pair| (pair >> shift) as u32 == CALL)
}

/// The first argument of the call that a stopped thread made last, which its result has
/// overwritten.
///
/// The kernel still has it. Linux 5.3 and later show it at a seccomp stop, and tell such a stop
/// only by its signal's code. Putting the thread back into its call is no way: newer kernels then
/// discard the value.
fn first_argument(id: Pid) -> Option<u64> {
    let real = ptrace::getsiginfo(id).ok()?;
    let mut pretended = real;
    pretended.si_code = SIGTRAP | (PTRACE_EVENT_SECCOMP << 8);
    ptrace::setsiginfo(id, &pretended).ok()?;
    let info = ptrace::syscall_info(id);
    ptrace::setsiginfo(id, &real).ok()?;
    let info = info
        .ok()
        .filter(|info| info.op == PTRACE_SYSCALL_INFO_SECCOMP)?;
    // SAFETY: `op` says that the kernel filled in this member.
    Some(unsafe { info.u.seccomp.args[0] })
}

/// The set of signals in a field of a thread's status.
fn signals(status: &Status, name: &str) -> u64 {
    status
        .get(name)
        .and_then(|bits| u64::from_str_radix(bits, 16).ok())
        .unwrap_or(0)
}

/// The set that has only this signal, or for zero, none.
fn only(signal: i32) -> u64 {
    if signal == 0 { 0 } else { 1 << (signal - 1) }
}

/// Whether a handler may have returned to this very place a moment ago: its frame is still on the
/// stack.
fn follows_a_handler(id: Pid, r: &user_regs_struct) -> bool {
    let Ok(memory) = File::open(format!("/proc/{id}/mem")) else {
        return true;
    };
    let start = r.sp.wrapping_sub(SIGNAL_FRAME_LEN);
    let below = peek::bytes(&memory, start, SIGNAL_FRAME_LEN).unwrap_or_default();
    memchr::memmem::find(&below, bytemuck::bytes_of(&[r.sp, r.pc])).is_some()
}

/// Where a room has the program's registers.
pub const SAVED_REGISTERS: Saving = Saving {
    start: size_of::<Interrupted>() as u64 + SCRATCH + PLAIN_FRAME_LEN - FIRST_REGISTER,
    words: 31,
};

/// A system call that has returned to a thread just as that was stopped.
#[derive(Clone, Copy)]
pub struct Returned {
    pub call: Interrupted,
    /// Whether the kernel is going to make the call again by itself.
    pub restarts: bool,
    /// Whether that may overwrite a register which the call itself would have kept.
    pub restart_overwrites: bool,
    /// As they are once the call has returned.
    registers: user_regs_struct,
}

impl Returned {
    /// `sleep` is what was seen of the thread before the stop. `signal` is the one that it stopped
    /// for, or zero.
    pub fn read(id: Pid, sleep: Option<&Sleep>, signal: i32) -> Option<Self> {
        let r = ptrace::getregs(id).ok()?;
        let Call { number, is_next } = Call::of(id, &r)?;
        let sleep = sleep.filter(|sleep| sleep.number == number as u64);
        if is_next {
            // A thread that is only about to make the call looks the same, but was not seen in it.
            let sleep = sleep.filter(|sleep| sleep.arguments[..] == r.regs[..6])?;
            return Some(Self::rewound(r, sleep, signal));
        }
        // Its handler ends the call, as it would have without the stop.
        let caught = signals(&Status::of(id.as_raw() as u32), "SigCgt");
        if only(signal) & caught != 0 {
            return None;
        }
        let mut arguments = *r.regs.first_chunk::<6>()?;
        arguments[0] = first_argument(id).or_else(|| {
            let lasting = sleep.filter(|sleep| sleep.lasted_until_stop(id.as_raw() as u32))?;
            Some(lasting.arguments[0])
        })?;
        // After a handler the last call was `sigreturn`, whose first argument is a leftover.
        let is_as_seen = sleep.is_some_and(|sleep| sleep.arguments == arguments);
        if !is_as_seen && follows_a_handler(id, &r) {
            return None;
        }
        let call = Interrupted {
            number: number as u64,
            arguments,
            result: r.regs[0] as i64,
            ..Default::default()
        };
        Some(Returned {
            call,
            restarts: false,
            restart_overwrites: false,
            registers: r,
        })
    }

    /// The call of a thread that the kernel has moved back to it, as if it had been interrupted.
    fn rewound(mut r: user_regs_struct, sleep: &Sleep, signal: i32) -> Self {
        r.regs[0] = INTERRUPTED;
        r.pc += CALL_LEN;
        let call = Interrupted {
            number: sleep.number,
            arguments: sleep.arguments,
            result: INTERRUPTED as i64,
            ..Default::default()
        };
        Returned {
            call,
            restarts: true,
            restart_overwrites: may_become_restart(sleep.number as c_long, &r, signal),
            registers: r,
        }
    }

    pub fn address(&self) -> u64 {
        self.registers.pc
    }

    /// Moves the thread back to the call. [`before_release`] undoes that if a handler runs first.
    pub fn restart(&self, id: Pid) -> nix::Result<()> {
        let mut r = self.registers;
        r.regs[0] = self.call.arguments[0];
        r.pc -= CALL_LEN;
        // This ends a mask that was to last only as long as the call.
        let mut mask = 0;
        signal_mask(PTRACE_GETSIGMASK, id, &mut mask)?;
        signal_mask(PTRACE_SETSIGMASK, id, &mut mask)?;
        ptrace::setregs(id, r)
    }

    /// Turns the call into `restart_syscall`, if the kernel does. That overwrites the register with
    /// the call's number, which a loop around an inlined call may have loaded just once.
    pub fn take_over_restart(&mut self, id: Pid) -> Option<()> {
        let r = lasting_registers(id).ok()?;
        let is_at_call = r.pc + CALL_LEN == self.registers.pc;
        let number = r.regs[CALL_NUMBER];
        if !is_at_call || number != SYS_restart_syscall as u64 {
            return None;
        }
        self.call.number = number;
        Some(())
    }

    /// Lets the thread go on at `address`, with the call's result.
    pub fn go_on_at(&self, id: Pid, address: u64) -> nix::Result<()> {
        let mut r = self.registers;
        r.pc = address;
        ptrace::setregs(id, r)
    }

    /// The lowest address of its stack that the program is using.
    pub fn stack_in_use(&self) -> u64 {
        self.registers.sp
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.sp
    }

    /// Lets the thread go on at the agent's entry, as in a signal handler, in the room that ends at
    /// `top`.
    pub fn enter(
        &self,
        id: Pid,
        agent: &Resumption<u64>,
        memory: &File,
        top: u64,
    ) -> std::io::Result<()> {
        let saved = Saved::after_call(id, self.registers, self.call.mask)?;
        let call = top - size_of::<Interrupted>() as u64;
        let SignalFrame {
            address: frame,
            mut bytes,
            ..
        } = saved.signal_frame(call, agent.way_back);
        debug_assert_eq!(top - SAVED_REGISTERS.start, frame + FIRST_REGISTER);
        bytes.resize((call - frame) as usize, 0);
        let words = Interrupted { frame, ..self.call }.words();
        bytes.extend(bytemuck::cast_slice(&words));
        memory.write_all_at(&bytes, frame)?;
        let way_back = WayBack {
            stack_pointer: frame,
            sigreturn: agent.way_back,
        };
        let arguments = [call, frame + FIRST_REGISTER];
        Ok(saved.call(id, way_back, agent.entry, &arguments)?)
    }
}

/// Ends the call that a thread would restart if a handler is about to run, as that would have done.
/// `signal` is the one that it stopped for, or zero.
pub fn before_release(id: Pid, is_leader: bool, signal: i32) {
    let Ok(mut r) = ptrace::getregs(id) else {
        return;
    };
    let would_be_ended = Call::of(id, &r)
        .is_some_and(|call| call.is_next && ENDED_BY_HANDLERS.contains(&call.number));
    if !would_be_ended {
        return;
    }
    let status = Status::of(id.as_raw() as u32);
    let mut pending = signals(&status, "SigPnd");
    // The kernel gives the process's signals to its first thread, if that takes them.
    if is_leader {
        pending |= signals(&status, "ShdPnd");
    }
    let due = (pending & !signals(&status, "SigBlk")) | only(signal);
    let runs_a_handler = due & signals(&status, "SigCgt") != 0;
    if runs_a_handler {
        r.regs[0] = INTERRUPTED;
        r.pc += CALL_LEN;
        let _ = ptrace::setregs(id, r);
    }
}
