//! All of a thread's state, and a signal's frame that restores it.

use super::super::trace::{Request, signal_mask};
use super::CALL_LEN;
use super::interrupted::will_restart;
use libc::user_regs_struct;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::io;

/// The room for a borrowed thread's arguments.
pub const SCRATCH: u64 = 64;

const NT_X86_XSTATE: usize = 0x202;

fn vector_state(request: Request, id: Pid, state: &mut Vec<u8>) -> nix::Result<()> {
    let mut place = libc::iovec {
        iov_base: state.as_mut_ptr().cast(),
        iov_len: state.len(),
    };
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
        let mut saved = Saved {
            registers: ptrace::getregs(id)?,
            vectors: vec![0; 32 << 10],
            mask: 0,
        };
        vector_state(libc::PTRACE_GETREGSET, id, &mut saved.vectors)?;
        signal_mask(libc::PTRACE_GETSIGMASK, id, &mut saved.mask)?;
        Ok(saved)
    }

    pub fn restore(&self, id: Pid) -> io::Result<()> {
        vector_state(libc::PTRACE_SETREGSET, id, &mut self.vectors.clone())?;
        signal_mask(libc::PTRACE_SETSIGMASK, id, &mut self.mask.clone())?;
        Ok(ptrace::setregs(id, self.registers)?)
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
        [
            &mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.rcx, &mut r.r8, &mut r.r9,
        ]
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

    /// Points the thread at `code`, which makes this system call and returns as for [`Saved::call`].
    pub fn system_call(
        &self,
        id: Pid,
        [stack_pointer, _]: [u64; 2],
        code: u64,
        number: libc::c_long,
        arguments: &[u64],
    ) -> nix::Result<()> {
        let mut r = self.registers;
        let places = [
            &mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.r10, &mut r.r8, &mut r.r9,
        ];
        places
            .into_iter()
            .zip(arguments)
            .for_each(|(register, value)| *register = *value);
        let rax = number as u64;
        ptrace::setregs(
            id,
            user_regs_struct {
                rip: code,
                rsp: stack_pointer,
                rax,
                orig_rax: u64::MAX,
                ..r
            },
        )
    }

    /// A signal frame that ends at `top`, from which `sigreturn` restores this state. Returns its
    /// address, the address of [`SCRATCH`] free bytes in it, and its bytes.
    pub fn signal_frame(&self, top: u64, sigreturn: u64) -> (u64, u64, Vec<u8>) {
        /// The frame's return address, `ucontext` and `siginfo`.
        const FRAME: u64 = 8 + 304 + 128;
        /// Where the kernel looks in the vector state for its size, and the marks that it expects.
        const SIZE_FIELDS: usize = 464;
        const MARKS: [u32; 2] = [0x4650_5853, 0x4650_5845];
        /// Flags that no alternate stack can have, which leave the thread's as it is.
        const NO_CHANGE: u64 = 3;
        let mut r = self.registers;
        if will_restart(&r) {
            (r.rip, r.rax) = (r.rip - CALL_LEN, r.orig_rax);
        }
        let len = self.vectors.len() as u32;
        let vectors = (top - u64::from(len) - 4) & !63;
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
