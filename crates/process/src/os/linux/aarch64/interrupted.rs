//! Keeps a program from noticing that a stop interrupted a system call.
//!
//! Before a thread stops, this kernel has already moved it back to a call that it will restart, and
//! what it knows besides is lost once the thread runs anything else.

use super::super::peek;
use super::super::process::Status;
use super::super::resuming::Saving;
use super::super::sleep::Sleep;
use super::super::trace::signal_mask;
use super::CALL_LEN;
use super::saved::{FIRST_REGISTER, PLAIN_FRAME_LEN, SCRATCH, Saved};
use super::sleeping::{lasting_registers, may_become_restart};
use ledger::interrupted::{Interrupted, Resumption};
use libc::*;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::fs::File;
use std::os::unix::fs::FileExt;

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
        (is_next || is_call(r.pc.wrapping_sub(4))).then_some(Call {
            number: r.regs[8] as c_long,
            is_next,
        })
    }
}

/// The first argument of the call that a stopped thread made last, which its result has overwritten.
///
/// The kernel still has it. Linux 5.3 and later show it at a seccomp stop, and tell such a stop only by
/// its signal's code. Putting the thread back into its call is no way: newer kernels then discard the value.
fn first_argument(id: Pid) -> Option<u64> {
    let real = ptrace::getsiginfo(id).ok()?;
    let mut pretended = real;
    pretended.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
    ptrace::setsiginfo(id, &pretended).ok()?;
    let info = ptrace::syscall_info(id);
    ptrace::setsiginfo(id, &real).ok()?;
    let info = info
        .ok()
        .filter(|info| info.op == PTRACE_SYSCALL_INFO_SECCOMP)?;
    // SAFETY: `op` says that the kernel filled in this member.
    Some(unsafe { info.u.seccomp.args[0] })
}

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

/// Whether a handler may have returned to this very place a moment ago: its frame is still on the stack.
fn follows_a_handler(id: Pid, r: &user_regs_struct) -> bool {
    let Ok(memory) = File::open(format!("/proc/{id}/mem")) else {
        return true;
    };
    let below = peek::bytes(
        &memory,
        r.sp.wrapping_sub(SIGNAL_FRAME_LEN),
        SIGNAL_FRAME_LEN,
    );
    memchr::memmem::find(
        &below.unwrap_or_default(),
        bytemuck::bytes_of(&[r.sp, r.pc]),
    )
    .is_some()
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
    /// `sleep` is what was seen of the thread before the stop. `signal` is the one that it stopped for, or zero.
    pub fn read(id: Pid, sleep: Option<&Sleep>, signal: i32) -> Option<Self> {
        let mut r = ptrace::getregs(id).ok()?;
        let Call { number, is_next } = Call::of(id, &r)?;
        if is_next {
            // A thread that is only about to make the call looks the same, but was not seen in it.
            let sleep = sleep.filter(|sleep| {
                sleep.number == number as u64 && sleep.arguments[..] == r.regs[..6]
            })?;
            r.regs[0] = INTERRUPTED;
            r.pc += CALL_LEN;
            let result = INTERRUPTED as i64;
            let call = Interrupted {
                number: sleep.number,
                arguments: sleep.arguments,
                result,
                ..Default::default()
            };
            let restart_overwrites = may_become_restart(number, &r, signal);
            return Some(Returned {
                call,
                restarts: true,
                restart_overwrites,
                registers: r,
            });
        }
        // Its handler ends the call, as it would have without the stop.
        (only(signal) & signals(&Status::of(id.as_raw() as u32), "SigCgt") == 0).then_some(())?;
        let mut arguments = *r.regs.first_chunk::<6>()?;
        let as_last_seen = || {
            let sleep = sleep.filter(|sleep| sleep.number == number as u64)?;
            sleep
                .lasted_until_stop(id.as_raw() as u32)
                .then_some(sleep.arguments[0])
        };
        arguments[0] = first_argument(id).or_else(as_last_seen)?;
        // After a handler the last call was `sigreturn`, whose first argument is a leftover.
        let is_as_seen = sleep
            .is_some_and(|sleep| sleep.number == number as u64 && sleep.arguments == arguments);
        (is_as_seen || !follows_a_handler(id, &r)).then_some(())?;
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

    /// Turns the call into `restart_syscall`, if the kernel does. That overwrites the register with the call's
    /// number, which a loop around an inlined call may have loaded just once.
    pub fn take_over_restart(&mut self, id: Pid) -> Option<()> {
        let r = lasting_registers(id).ok()?;
        let is_restart =
            r.pc + CALL_LEN == self.registers.pc && r.regs[8] == SYS_restart_syscall as u64;
        is_restart.then(|| self.call.number = r.regs[8])
    }

    /// Lets the thread go on at `address`, with the call's result.
    pub fn go_on_at(&self, id: Pid, address: u64) -> nix::Result<()> {
        ptrace::setregs(
            id,
            user_regs_struct {
                pc: address,
                ..self.registers
            },
        )
    }

    /// The lowest address of its stack that the program is using.
    pub fn stack_in_use(&self) -> u64 {
        self.registers.sp
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.sp
    }

    /// Lets the thread go on at the agent's entry, as in a signal handler, in the room that ends at `top`.
    pub fn enter(
        &self,
        id: Pid,
        agent: &Resumption<u64>,
        memory: &File,
        top: u64,
    ) -> std::io::Result<()> {
        let saved = Saved::after_call(id, self.registers, self.call.mask)?;
        let call = top - size_of::<Interrupted>() as u64;
        let (frame, _, mut bytes) = saved.signal_frame(call, agent.way_back);
        debug_assert_eq!(top - SAVED_REGISTERS.start, frame + FIRST_REGISTER);
        bytes.resize((call - frame) as usize, 0);
        bytes.extend(bytemuck::cast_slice(
            &Interrupted { frame, ..self.call }.words(),
        ));
        memory.write_all_at(&bytes, frame)?;
        Ok(saved.call(
            id,
            [frame, agent.way_back],
            agent.entry,
            &[call, frame + FIRST_REGISTER],
        )?)
    }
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
