//! All of a thread's state, and a signal's frame that restores it.

use super::super::trace::signal_mask;
use super::sleeping::lasting_registers;
use super::{VECTORS, read_set, set_system_call, transfer, write_set};
use libc::user_regs_struct;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::io;

/// The room for a borrowed thread's arguments.
pub const SCRATCH: u64 = 64;

const SCALABLE: usize = 0x405;
const STREAMING: usize = 0x40b;
const SHADOW_STACK: usize = 0x410;
/// The 32 vectors, their status and control, and padding.
const VECTORS_LEN: usize = 528;
/// Both sets of scalable vectors begin with a header of this length, and so does their record in a frame.
const HEADER_LEN: usize = 16;
/// A frame has a `siginfo`, a `ucontext` up to its records, and room for those.
const RECORDS: usize = 128 + 176 + 288;
/// Where a frame has the first register: behind the `siginfo`, the start of the `ucontext` and a fault's address.
pub const FIRST_REGISTER: u64 = 128 + 176 + 8;
const FRAME_LEN: usize = RECORDS + 4096;
/// How much of that is used without scalable vectors.
pub const PLAIN_FRAME_LEN: u64 = (RECORDS + VECTORS_LEN + HEADER_LEN) as u64;

/// The length of each vector in bytes, if a header says that the scalable registers are in use.
fn live_vector_len(header: &[u8]) -> Option<u16> {
    (header[12] & 1 == 1).then(|| u16::from_ne_bytes([header[8], header[9]]))
}

/// The length of 32 vectors and 17 predicates.
fn scalable_len(vector: u16) -> usize {
    usize::from(vector) * 32 + usize::from(vector) / 8 * 17
}

#[derive(Clone)]
pub struct Saved {
    registers: user_regs_struct,
    vectors: [u8; VECTORS_LEN],
    /// The length of a scalable vector and the whole set, if they are in use.
    scalable: Option<(u16, Vec<u8>)>,
    mask: u64,
}

impl Saved {
    pub fn read(id: Pid) -> io::Result<Self> {
        let refuse = |why: &str| {
            Err(io::Error::other(format!(
                "{why}; start it under `unbury run` instead"
            )))
        };
        if read_set::<8>(id, SHADOW_STACK).is_ok_and(|features| features[0] & 1 == 1) {
            return refuse("it uses a hardware shadow stack");
        }
        let registers = lasting_registers(id)?;
        let in_use = |set| {
            read_set::<HEADER_LEN>(id, set)
                .ok()
                .and_then(|header| live_vector_len(&header))
        };
        let mut scalable = in_use(SCALABLE).map(|len| (len, vec![0; FRAME_LEN]));
        let is_too_large =
            |len| RECORDS + VECTORS_LEN + scalable_len(len) + 3 * HEADER_LEN > FRAME_LEN;
        if in_use(STREAMING).is_some()
            || scalable.as_ref().is_some_and(|(len, _)| is_too_large(*len))
        {
            return refuse("it uses streaming vectors, or vectors of more than 768 bits");
        }
        if let Some((_, set)) = &mut scalable {
            let len = transfer(libc::PTRACE_GETREGSET, id, SCALABLE, set)?;
            set.truncate(len);
        }
        let vectors = read_set(id, VECTORS)?;
        let mut mask = 0;
        signal_mask(libc::PTRACE_GETSIGMASK, id, &mut mask)?;
        Ok(Saved {
            registers,
            vectors,
            scalable,
            mask,
        })
    }

    /// The state of a thread that has these registers just after a system call, which ends the use of
    /// scalable vectors.
    pub fn after_call(id: Pid, registers: user_regs_struct, mask: u64) -> nix::Result<Self> {
        Ok(Saved {
            registers,
            vectors: read_set(id, VECTORS)?,
            scalable: None,
            mask,
        })
    }

    pub fn restore(&self, id: Pid) -> io::Result<()> {
        match &self.scalable {
            Some((_, set)) => write_set(id, SCALABLE, set)?,
            None => write_set(id, VECTORS, &self.vectors)?,
        }
        signal_mask(libc::PTRACE_SETSIGMASK, id, &mut self.mask.clone())?;
        Ok(ptrace::setregs(id, self.registers)?)
    }

    /// Points the thread at `function`, which will return to `sigreturn` with this `stack_pointer`. A
    /// system call that it is about to make or to restart is dropped.
    pub fn call(
        &self,
        id: Pid,
        [stack_pointer, sigreturn]: [u64; 2],
        function: u64,
        arguments: &[u64],
    ) -> nix::Result<()> {
        /// These say which landing pad the next instruction must be.
        const BRANCH_TYPE: u64 = 3 << 10;
        let mut r = self.registers;
        r.regs[..arguments.len()].copy_from_slice(arguments);
        (r.pc, r.sp, r.regs[30], r.pstate) =
            (function, stack_pointer, sigreturn, r.pstate & !BRANCH_TYPE);
        // If unbury is killed in between, a `sigreturn` that is under way still finds its frame.
        ptrace::setregs(id, r)?;
        set_system_call(id, -1)
    }

    /// Points the thread at `code`, which makes this system call and returns as for [`Saved::call`].
    pub fn system_call(
        &self,
        id: Pid,
        way_back: [u64; 2],
        code: u64,
        number: libc::c_long,
        arguments: &[u64],
    ) -> nix::Result<()> {
        let mut registers = [0; 9];
        registers[..arguments.len()].copy_from_slice(arguments);
        registers[8] = number as u64;
        self.call(id, way_back, code, &registers)
    }

    /// A signal frame that ends at `top`, from which `sigreturn` restores this state. Returns its
    /// address, the address of [`SCRATCH`] free bytes behind it, and its bytes.
    pub fn signal_frame(&self, top: u64, _sigreturn: u64) -> (u64, u64, Vec<u8>) {
        const VECTORS_MARK: u32 = 0x4650_8001;
        const SCALABLE_MARK: u32 = 0x5356_4501;
        /// Flags that no alternate stack can have, which leave the thread's as it is.
        const NO_CHANGE: u64 = 3;
        let r = &self.registers;
        let context = [
            &[0, 0, 0, NO_CHANGE, 0, self.mask][..],
            &[0; 17],
            &r.regs,
            &[r.sp, r.pc, r.pstate, 0],
        ];
        let mut bytes = [&[0; 128], bytemuck::cast_slice(&context.concat())].concat();
        let mut record = |mark: u32, parts: [&[u8]; 2]| {
            let (start, len) = (
                bytes.len(),
                (8 + parts[0].len() + parts[1].len()).next_multiple_of(16),
            );
            bytes.extend(
                [
                    &mark.to_ne_bytes(),
                    &(len as u32).to_ne_bytes(),
                    parts[0],
                    parts[1],
                ]
                .concat(),
            );
            bytes.resize(start + len, 0);
        };
        record(
            VECTORS_MARK,
            [&self.vectors[512..520], &self.vectors[..512]],
        );
        if let Some((len, set)) = &self.scalable {
            record(
                SCALABLE_MARK,
                [
                    &u64::from(*len).to_le_bytes(),
                    &set[HEADER_LEN..][..scalable_len(*len)],
                ],
            );
        }
        // The kernel reads no further than an empty record.
        bytes.resize(bytes.len() + HEADER_LEN, 0);
        let scratch = (top - SCRATCH) & !15;
        (scratch - bytes.len() as u64, scratch, bytes)
    }

    /// A stack below `frame` on which a return leads to `function`: its address and its bytes.
    pub fn stack_that_returns_to(&self, function: u64, frame: u64) -> (u64, Vec<u8>) {
        let registers = user_regs_struct {
            pc: function,
            sp: frame,
            pstate: 0,
            ..self.registers
        };
        let (address, _, bytes) = Saved {
            registers,
            mask: u64::MAX,
            ..self.clone()
        }
        .signal_frame(frame, 0);
        (address, bytes)
    }
}
