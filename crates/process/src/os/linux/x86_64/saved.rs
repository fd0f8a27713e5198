//! All of a thread's state, and a signal's frame that restores it.

use super::super::frame::{KEEP_ALTERNATE_STACK, SignalFrame, WayBack};
use super::super::trace::{Request, signal_mask};
use super::interrupted::will_restart;
use super::{CALL_LEN, NO_CALL, RETURN_LEN};
use libc::user_regs_struct;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::io;

/// The room for a borrowed thread's arguments.
pub const SCRATCH: u64 = 64;

/// The set of registers that `xsave` writes, and more room than any processor needs for it.
const NT_X86_XSTATE: usize = 0x202;
const LARGEST_VECTOR_STATE: usize = 32 << 10;
/// The marks that the kernel expects in a frame's vector state, and right after it.
const START_MARK: u32 = 0x4650_5853;
const END_MARK: u32 = 0x4650_5845;

fn load(registers: [&mut u64; 6], arguments: &[u64]) {
    for (register, value) in registers.into_iter().zip(arguments) {
        *register = *value;
    }
}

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
            vectors: vec![0; LARGEST_VECTOR_STATE],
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

    /// Points the thread at `function`, with its return address at the stack pointer. A system call
    /// that it is about to make or to restart is dropped.
    pub fn call(
        &self,
        id: Pid,
        way_back: WayBack,
        function: u64,
        arguments: &[u64],
    ) -> nix::Result<()> {
        /// A function may count on this being clear.
        const DIRECTION_FLAG: u64 = 1 << 10;
        let mut r = self.registers;
        load(
            [
                &mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.rcx, &mut r.r8, &mut r.r9,
            ],
            arguments,
        );
        r.rip = function;
        r.rsp = way_back.stack_pointer;
        r.rax = 0;
        r.orig_rax = NO_CALL;
        r.eflags &= !DIRECTION_FLAG;
        ptrace::setregs(id, r)
    }

    /// Points the thread at `code`, which makes this system call and returns like [`Saved::call`].
    pub fn system_call(
        &self,
        id: Pid,
        way_back: WayBack,
        code: u64,
        number: libc::c_long,
        arguments: &[u64],
    ) -> nix::Result<()> {
        let mut r = self.registers;
        load(
            [
                &mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.r10, &mut r.r8, &mut r.r9,
            ],
            arguments,
        );
        r.rip = code;
        r.rsp = way_back.stack_pointer;
        r.rax = number as u64;
        r.orig_rax = NO_CALL;
        ptrace::setregs(id, r)
    }

    /// A signal frame that ends at `top`, from which `sigreturn` restores this state.
    pub fn signal_frame(&self, top: u64, sigreturn: u64) -> SignalFrame {
        /// The frame's return address, `ucontext` and `siginfo`.
        const FRAME_LEN: u64 = 8 + 304 + 128;
        let mut r = self.registers;
        // `sigreturn` restarts nothing, so the frame leads back to the call itself.
        if will_restart(&r) {
            r.rip -= CALL_LEN;
            r.rax = r.orig_rax;
        }
        let vector_state = self.framed_vector_state();
        // `xrstor` needs this alignment, and a function the other.
        let vectors = (top - vector_state.len() as u64) & !63;
        let scratch = vectors - SCRATCH;
        let address = ((scratch - FRAME_LEN) & !15) - RETURN_LEN;
        #[rustfmt::skip]
        let words = [
            sigreturn,
            // The context's flags and link, and the alternate stack.
            0, 0, 0, KEEP_ALTERNATE_STACK, 0,
            r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15,
            r.rdi, r.rsi, r.rbp, r.rbx, r.rdx, r.rax, r.rcx, r.rsp, r.rip, r.eflags,
            r.cs | (r.ss << 48),
            // What describes a fault.
            0, 0, 0, 0,
            vectors,
            // Reserved.
            0, 0, 0, 0, 0, 0, 0, 0,
            self.mask,
        ];
        let mut bytes = bytemuck::cast_slice(&words).to_vec();
        bytes.resize((vectors - address) as usize, 0);
        bytes.extend(vector_state);
        SignalFrame {
            address,
            scratch,
            bytes,
        }
    }

    /// The vector state as a frame has it. `ptrace` puts the mask of features where the frame has a
    /// mark, a size, that mask and a size.
    fn framed_vector_state(&self) -> Vec<u8> {
        /// Where those fields are, and their length.
        const FIELDS: usize = 464;
        const FIELDS_LEN: usize = 20;
        let len = self.vectors.len() as u32;
        let len_with_mark = len + size_of_val(&END_MARK) as u32;
        let (before, rest) = self.vectors.split_at(FIELDS);
        let features = &rest[..8];
        let after = &rest[FIELDS_LEN..];
        [
            before,
            &START_MARK.to_ne_bytes(),
            &len_with_mark.to_ne_bytes(),
            features,
            &len.to_ne_bytes(),
            after,
            &END_MARK.to_ne_bytes(),
        ]
        .concat()
    }

    /// A stack below `frame` on which a return leads to `function`: its address and its bytes.
    pub fn stack_that_returns_to(&self, function: u64, frame: u64) -> (u64, Vec<u8>) {
        (frame - RETURN_LEN, function.to_ne_bytes().into())
    }
}
