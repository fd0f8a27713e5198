//! A system call that has returned to a thread just as that was stopped.

use super::super::sleep::Sleep;
use super::RED_ZONE;
use ledger::interrupted::{INTERRUPTED, Interrupted, Resumption, SYS_IO_PGETEVENTS};
use libc::user_regs_struct;
use nix::sys::ptrace;
use nix::unistd::Pid;

/// The kernel's codes for an interrupted system call that it will run again.
const ERESTARTSYS: i64 = 512;
const ERESTARTNOHAND: i64 = 514;
const ERESTART_RESTARTBLOCK: i64 = 516;

pub fn will_restart(r: &user_regs_struct) -> bool {
    r.orig_rax as i64 >= 0 && (-ERESTART_RESTARTBLOCK..=-ERESTARTSYS).contains(&(r.rax as i64))
}

#[derive(Clone, Copy)]
pub struct Returned {
    pub call: Interrupted,
    registers: user_regs_struct,
}

impl Returned {
    /// The registers say all there is to know, so neither the sleep nor the stop's signal matters.
    pub fn read(id: Pid, _: Option<&Sleep>, _signal: i32) -> Option<Self> {
        let r = ptrace::getregs(id).ok()?;
        // `syscall` leaves its return address in `rcx`. A thread that is elsewhere is about to run a handler.
        (r.orig_rax as i64 >= 0 && r.rcx == r.rip).then_some(())?;
        // The kernel would restart this one with its whole timeout.
        let begins_afresh = r.orig_rax as i64 == SYS_IO_PGETEVENTS && will_restart(&r);
        let result = if begins_afresh { INTERRUPTED } else { r.rax as i64 };
        let arguments = [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9];
        let call = Interrupted { number: r.orig_rax, arguments, result, ..Interrupted::default() };
        Some(Returned { call, registers: r })
    }

    pub fn address(&self) -> u64 {
        self.registers.rip
    }

    /// Has the kernel make the call again, unless a handler runs first.
    pub fn restart(&self, id: Pid) -> nix::Result<()> {
        ptrace::setregs(id, user_regs_struct { rax: -ERESTARTNOHAND as u64, ..self.registers })
    }

    /// Lets the thread go on at `address`, with the call's result.
    pub fn go_on_at(&self, id: Pid, address: u64) -> nix::Result<()> {
        let rax = self.call.result as u64;
        ptrace::setregs(id, user_regs_struct { rip: address, rax, orig_rax: u64::MAX, ..self.registers })
    }

    /// Lets the thread go on at the agent's entry. `write` puts bytes on its stack.
    pub fn enter(
        &self,
        id: Pid,
        agent: &Resumption<u64>,
        write: impl FnOnce(u64, &[u8]) -> Option<()>,
    ) -> Option<()> {
        let frame = [self.call.words().as_slice(), &[self.registers.rip, self.registers.eflags]].concat();
        let rsp = self.registers.rsp.checked_sub(RED_ZONE + size_of_val(frame.as_slice()) as u64)?;
        write(rsp, bytemuck::cast_slice(&frame))?;
        let registers = user_regs_struct { rip: agent.entry, rsp, orig_rax: u64::MAX, ..self.registers };
        ptrace::setregs(id, registers).ok()
    }
}

/// The kernel itself ends a call that would be restarted if a handler runs first.
pub fn before_release(_id: Pid, _is_leader: bool, _signal: i32) -> Option<()> {
    None
}
