//! A system call that has returned to a thread just as that was stopped.

use super::super::resuming::Saving;
use super::super::sleep::Sleep;
use super::super::trace::{ERESTART_RESTARTBLOCK, is_restart_code};
use super::{NO_CALL, RED_ZONE, is_in_system_call};
use ledger::interrupted::{INTERRUPTED, Interrupted, Resumption};
use libc::user_regs_struct;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The kernel's code for a call that it will run again unless a handler runs first.
const ERESTARTNOHAND: i64 = 514;

/// A room has this many of the program's registers, and then the call.
const KEPT_REGISTERS: usize = 8;
/// A call begins with its number and its six arguments.
const CALL_WORDS: usize = 7;

/// Where a room has the program's registers, among them the call's arguments.
pub const SAVED_REGISTERS: Saving = Saving {
    start: (8 * KEPT_REGISTERS + size_of::<Interrupted>()) as u64,
    words: KEPT_REGISTERS + CALL_WORDS,
};

pub fn will_restart(r: &user_regs_struct) -> bool {
    is_in_system_call(r) && is_restart_code(r.rax)
}

/// Whether the thread will go on with `restart_syscall`, unless a handler runs first.
pub fn awaits_restart(id: Pid, _signal: i32) -> bool {
    ptrace::getregs(id).is_ok_and(|r| will_restart(&r) && r.rax as i64 == -ERESTART_RESTARTBLOCK)
}

/// Has a thread that [`awaits_restart`] make its own call again instead.
pub fn begin_afresh(id: Pid) -> nix::Result<()> {
    restart_with(id, ptrace::getregs(id)?)
}

fn restart_with(id: Pid, mut r: user_regs_struct) -> nix::Result<()> {
    r.rax = -ERESTARTNOHAND as u64;
    ptrace::setregs(id, r)
}

#[derive(Clone, Copy)]
pub struct Returned {
    pub call: Interrupted,
    /// Whether the kernel is going to make the call again by itself.
    pub restarts: bool,
    /// Never here, where a restart changes only the register that takes the result.
    pub restart_overwrites: bool,
    registers: user_regs_struct,
}

impl Returned {
    /// The registers say all there is to know, so neither the sleep nor the stop's signal matters.
    pub fn read(id: Pid, _: Option<&Sleep>, _signal: i32) -> Option<Self> {
        let r = ptrace::getregs(id).ok()?;
        // `syscall` leaves its return address in `rcx`. A thread that is elsewhere is about to run
        // a handler.
        if !is_in_system_call(&r) || r.rcx != r.rip {
            return None;
        }
        let restarts = will_restart(&r);
        let result = if restarts { INTERRUPTED } else { r.rax as i64 };
        let arguments = [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9];
        let call = Interrupted {
            number: r.orig_rax,
            arguments,
            result,
            ..Interrupted::default()
        };
        Some(Returned {
            call,
            restarts,
            restart_overwrites: false,
            registers: r,
        })
    }

    pub fn address(&self) -> u64 {
        self.registers.rip
    }

    /// Has the kernel make the call again, unless a handler runs first.
    pub fn restart(&self, id: Pid) -> nix::Result<()> {
        restart_with(id, self.registers)
    }

    /// Here the kernel keeps every restart for itself.
    pub fn take_over_restart(&mut self, _: Pid) -> Option<()> {
        None
    }

    /// Lets the thread go on at `address`, with the call's result.
    pub fn go_on_at(&self, id: Pid, address: u64) -> nix::Result<()> {
        let mut r = self.registers;
        r.rip = address;
        r.rax = self.call.result as u64;
        r.orig_rax = NO_CALL;
        ptrace::setregs(id, r)
    }

    /// The lowest address of its stack that the program is using.
    pub fn stack_in_use(&self) -> u64 {
        self.registers.rsp.saturating_sub(RED_ZONE)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.rsp
    }

    /// Lets the thread go on at the agent's entry, in the room that ends at `top`.
    pub fn enter(
        &self,
        id: Pid,
        agent: &Resumption<u64>,
        memory: &File,
        top: u64,
    ) -> io::Result<()> {
        let r = self.registers;
        let frame = top - SAVED_REGISTERS.start;
        let registers: [u64; KEPT_REGISTERS] =
            [r.rip, r.rsp, r.rbx, r.rbp, r.r12, r.r13, r.r14, r.r15];
        let call = Interrupted { frame, ..self.call };
        let words = [registers.as_slice(), &call.words()].concat();
        memory.write_all_at(bytemuck::cast_slice(&words), frame)?;
        let entered = user_regs_struct {
            rip: agent.entry,
            rsp: frame,
            rbx: frame,
            orig_rax: NO_CALL,
            ..r
        };
        Ok(ptrace::setregs(id, entered)?)
    }
}

/// The kernel itself ends a call that would be restarted if a handler runs first.
pub fn before_release(_id: Pid, _is_leader: bool, _signal: i32) {}
