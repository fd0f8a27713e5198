//! A stopped thread's registers on x86-64.

use super::stop::Thread;
use super::trace::{Position, Progress, signal_mask};
use libc::user_regs_struct;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::io;

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
/// How far below the stack pointer a function may keep data without moving it.
const RED_ZONE: u64 = 128;
/// The kernel's codes for an interrupted system call that it will run again.
const ERESTARTSYS: i64 = 512;
const ERESTARTNOHAND: i64 = 514;
const ERESTART_RESTARTBLOCK: i64 = 516;
const NT_X86_XSTATE: usize = 0x202;

/// `mov rax, 15; syscall`, as the C library has it for signal handlers to return to.
pub const SIGRETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// How much of the stack a return takes away.
pub const RETURN_LEN: u64 = 8;
/// The room for a borrowed thread's arguments.
pub const SCRATCH: u64 = 64;

/// Reads the registers. If the stop cut a system call short, the program will not notice.
fn registers(id: Pid) -> nix::Result<user_regs_struct> {
    let mut r = ptrace::getregs(id)?;
    // `epoll_wait` and a few others fail after a stop, although no signal came. `close` has
    // done its work even then.
    if r.orig_rax as i64 >= 0
        && r.rax as i64 == -i64::from(libc::EINTR)
        && r.orig_rax as i64 != libc::SYS_close
    {
        r.rax = -ERESTARTNOHAND as u64;
        ptrace::setregs(id, r)?;
    }
    Ok(r)
}

/// The kernel itself ends a call that would be restarted if a handler runs first.
pub fn before_release(_id: Pid, _is_leader: bool, _signal: i32) -> Option<()> {
    None
}

fn will_restart(r: &user_regs_struct) -> bool {
    r.orig_rax as i64 >= 0 && (-ERESTART_RESTARTBLOCK..=-ERESTARTSYS).contains(&(r.rax as i64))
}

/// A thread's roots.
pub fn inspect(id: Pid) -> nix::Result<Thread> {
    let r = registers(id)?;
    let in_system_call = r.orig_rax as i64 >= 0;
    let mut values = vec![
        r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15,
    ];
    // At a system call the vector registers and the red zone hold only leftovers.
    if !in_system_call {
        // SAFETY: the request fills in this struct, for which zeros are valid.
        let vectors = unsafe {
            let mut state: libc::user_fpregs_struct = std::mem::zeroed();
            Errno::result(libc::ptrace(libc::PTRACE_GETFPREGS, id.as_raw(), 0usize, &raw mut state))?;
            state.xmm_space
        };
        values
            .extend(vectors.as_chunks().0.iter().map(|[low, high]| u64::from(*high) << 32 | u64::from(*low)));
    }
    let stack_pointer = r.rsp.saturating_sub(if in_system_call { 0 } else { RED_ZONE });
    Ok(Thread { id: id.as_raw() as u32, stack_pointer, thread_pointer: r.fs_base, values })
}

#[allow(non_upper_case_globals)]
pub fn position(id: Pid) -> nix::Result<Position> {
    use libc::*;
    let r = registers(id)?;
    let is_waiting = match r.orig_rax as c_long {
        // This is how glibc waits for a lock, and it may hold another meanwhile.
        SYS_futex => {
            will_restart(&r) && !(r.rsi as c_int & FUTEX_CMD_MASK == FUTEX_WAIT && r.rdx as u32 == 2)
        }
        SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait | SYS_epoll_pwait | SYS_accept
        | SYS_accept4 => true,
        SYS_recvfrom | SYS_recvmsg | SYS_sendto | SYS_sendmsg | SYS_wait4 | SYS_waitid | SYS_pause
        | SYS_rt_sigtimedwait => true,
        _ => will_restart(&r),
    };
    let awaited = (r.orig_rax as c_long == SYS_futex && will_restart(&r)).then_some(r.rdx as u32);
    Ok(Position { address: r.rip, stack_pointer: r.rsp, thread_pointer: r.fs_base, is_waiting, awaited })
}

/// The address of the word that says where `errno` is, from the code of `__errno_location`.
pub fn errno_slot(function: u64, code: &[u8]) -> Option<u64> {
    let at = memchr::memmem::find(code.get(..16)?, b"\x48\x8b\x05")? + 3;
    Some(
        (function + at as u64 + 4)
            .wrapping_add_signed(i32::from_le_bytes(*code.get(at..)?.first_chunk()?).into()),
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

fn vector_state(request: super::trace::Request, id: Pid, state: &mut Vec<u8>) -> nix::Result<()> {
    let mut place = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
    // SAFETY: both requests take a buffer and its length, which they may shorten.
    Errno::result(unsafe { libc::ptrace(request, id.as_raw(), NT_X86_XSTATE, &raw mut place) })?;
    state.truncate(place.iov_len);
    Ok(())
}

/// All of a thread's state.
pub struct Saved {
    registers: user_regs_struct,
    vectors: Vec<u8>,
    mask: u64,
}

impl Saved {
    pub fn read(id: Pid) -> io::Result<Self> {
        let mut saved = Saved { registers: registers(id)?, vectors: vec![0; 32 << 10], mask: 0 };
        vector_state(libc::PTRACE_GETREGSET, id, &mut saved.vectors)?;
        signal_mask(libc::PTRACE_GETSIGMASK, id, &mut saved.mask)?;
        Ok(saved)
    }

    pub fn restore(&self, id: Pid) -> io::Result<()> {
        vector_state(libc::PTRACE_SETREGSET, id, &mut self.vectors.clone())?;
        signal_mask(libc::PTRACE_SETSIGMASK, id, &mut self.mask.clone())?;
        Ok(ptrace::setregs(id, self.registers)?)
    }

    pub fn thread_pointer(&self) -> u64 {
        self.registers.fs_base
    }

    /// Points the thread at `function`, with its return address at `stack_pointer`. A system call
    /// that it is about to make or to restart is dropped.
    pub fn call(
        &self,
        id: Pid,
        [stack_pointer, _]: [u64; 2],
        function: u64,
        arguments: &[u64],
    ) -> nix::Result<()> {
        const DIRECTION_FLAG: u64 = 1 << 10;
        let mut r = self.registers;
        [&mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.rcx, &mut r.r8, &mut r.r9]
            .into_iter()
            .zip(arguments)
            .for_each(|(register, value)| *register = *value);
        ptrace::setregs(
            id,
            user_regs_struct {
                rip: function,
                rsp: stack_pointer,
                rax: 0,
                orig_rax: u64::MAX,
                eflags: r.eflags & !DIRECTION_FLAG,
                ..r
            },
        )
    }

    /// A signal frame, below the stack that is in use, from which `sigreturn` restores this state.
    /// Returns its address, the address of [`SCRATCH`] free bytes in it, and its bytes.
    pub fn signal_frame(&self, sigreturn: u64) -> (u64, u64, Vec<u8>) {
        /// The frame's return address, `ucontext` and `siginfo`.
        const FRAME: u64 = 8 + 304 + 128;
        /// Where the kernel looks in the vector state for its size, and the marks that it expects.
        const SIZE_FIELDS: usize = 464;
        const MARKS: [u32; 2] = [0x4650_5853, 0x4650_5845];
        /// Flags that no alternate stack can have, which leave the thread's as it is.
        const NO_CHANGE: u64 = 3;
        let mut r = self.registers;
        if will_restart(&r) {
            (r.rip, r.rax) = (r.rip - 2, r.orig_rax);
        }
        let len = self.vectors.len() as u32;
        let vectors = (r.rsp - RED_ZONE - u64::from(len) - 4) & !63;
        let (scratch, frame) = (vectors - SCRATCH, ((vectors - SCRATCH - FRAME) & !15) - 8);
        #[rustfmt::skip]
        let words = [
            sigreturn, 0, 0, 0, NO_CHANGE, 0,
            r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx, r.rdx, r.rax, r.rcx,
            r.rsp, r.rip, r.eflags, r.cs | r.ss << 48, 0, 0, 0, 0, vectors, 0, 0, 0, 0, 0, 0, 0, 0, self.mask,
        ];
        let mut bytes = bytemuck::cast_slice(&words).to_vec();
        bytes.resize((vectors - frame) as usize, 0);
        // `ptrace` puts the mask of features where the frame has a mark, a size, that mask and a size.
        let (start, rest) = self.vectors.split_at(SIZE_FIELDS);
        bytes.extend(
            [
                start,
                &MARKS[0].to_ne_bytes(),
                &(len + 4).to_ne_bytes(),
                &rest[..8],
                &len.to_ne_bytes(),
                &rest[20..],
                &MARKS[1].to_ne_bytes(),
            ]
            .concat(),
        );
        (frame, scratch, bytes)
    }

    /// A stack below `frame` on which a return leads to `function`: its address and its bytes.
    pub fn stack_that_returns_to(&self, function: u64, frame: u64) -> (u64, Vec<u8>) {
        (frame - 8, function.to_ne_bytes().into())
    }
}
