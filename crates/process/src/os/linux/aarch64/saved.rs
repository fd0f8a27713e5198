//! All of a thread's state, and a signal's frame that restores it.

use super::super::frame::{KEEP_ALTERNATE_STACK, SignalFrame, WayBack};
use super::super::trace::signal_mask;
use super::sleeping::lasting_registers;
use super::{
    CALL_NUMBER, LINK, NO_CALL, VECTOR_BYTES, VECTORS, read_set, set_system_call, transfer,
    write_set,
};
use libc::user_regs_struct;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::io;

/// The room for a borrowed thread's arguments.
pub const SCRATCH: u64 = 64;

/// More sets of registers.
const SCALABLE: usize = 0x405;
const STREAMING: usize = 0x40b;
const SHADOW_STACK: usize = 0x410;
/// The 32 vectors, their status and control, and padding.
const VECTORS_LEN: usize = 528;
/// Both sets of scalable vectors begin with a header of this length, and so does their record in a
/// frame.
const HEADER_LEN: usize = 16;
/// A frame has a `siginfo`, a `ucontext` up to its records, and room for those.
const RECORDS: usize = 128 + 176 + 288;
/// Where a frame has the first register: behind the `siginfo`, the start of the `ucontext` and a
/// fault's address.
pub const FIRST_REGISTER: u64 = 128 + 176 + 8;
const FRAME_LEN: usize = RECORDS + 4096;
/// How much of that is used without scalable vectors.
pub const PLAIN_FRAME_LEN: u64 = (RECORDS + VECTORS_LEN + HEADER_LEN) as u64;

/// The length of each vector in bytes, if this `set` of scalable registers is in use.
fn live_vector_len(id: Pid, set: usize) -> Option<u16> {
    /// Where the header has that length, and its flags.
    const LEN: usize = 8;
    const FLAGS: usize = 12;
    let header = read_set::<HEADER_LEN>(id, set).ok()?;
    let is_in_use = header[FLAGS] & 1 == 1;
    is_in_use.then(|| u16::from_ne_bytes([header[LEN], header[LEN + 1]]))
}

/// The length of 32 vectors and 17 predicates.
fn scalable_len(vector: u16) -> usize {
    usize::from(vector) * 32 + usize::from(vector) / 8 * 17
}

/// Whether a plain frame has room for scalable vectors of this length.
fn fits_in_frame(vector: u16) -> bool {
    RECORDS + VECTORS_LEN + scalable_len(vector) + 3 * HEADER_LEN <= FRAME_LEN
}

fn refusal(why: &str) -> io::Error {
    io::Error::other(format!("{why}; start it under `unbury run` instead"))
}

/// Appends a record to a `frame`: its mark, its length, its `parts` and padding.
fn add_record(frame: &mut Vec<u8>, mark: u32, parts: [&[u8]; 2]) {
    let start = frame.len();
    let contents = parts.concat();
    let len = (2 * size_of::<u32>() + contents.len()).next_multiple_of(16);
    frame.extend(mark.to_ne_bytes());
    frame.extend((len as u32).to_ne_bytes());
    frame.extend(contents);
    frame.resize(start + len, 0);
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
        if read_set::<8>(id, SHADOW_STACK).is_ok_and(|features| features[0] & 1 == 1) {
            return Err(refusal("it uses a hardware shadow stack"));
        }
        let registers = lasting_registers(id)?;
        let vector_len = live_vector_len(id, SCALABLE);
        let is_streaming = live_vector_len(id, STREAMING).is_some();
        if is_streaming || vector_len.is_some_and(|len| !fits_in_frame(len)) {
            return Err(refusal(
                "it uses streaming vectors, or vectors of more than 768 bits",
            ));
        }
        let mut scalable = None;
        if let Some(vector_len) = vector_len {
            let mut set = vec![0; FRAME_LEN];
            let len = transfer(libc::PTRACE_GETREGSET, id, SCALABLE, &mut set)?;
            set.truncate(len);
            scalable = Some((vector_len, set));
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

    /// The state of a thread that has these registers just after a system call, which ends the use
    /// of scalable vectors.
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

    /// Points the thread at `function`, which will return by this `way_back`. A system call that it
    /// is about to make or to restart is dropped.
    pub fn call(
        &self,
        id: Pid,
        way_back: WayBack,
        function: u64,
        arguments: &[u64],
    ) -> nix::Result<()> {
        /// These say which landing pad the next instruction must be.
        const BRANCH_TYPE: u64 = 3 << 10;
        let mut r = self.registers;
        r.regs[..arguments.len()].copy_from_slice(arguments);
        r.pc = function;
        r.sp = way_back.stack_pointer;
        r.regs[LINK] = way_back.sigreturn;
        r.pstate &= !BRANCH_TYPE;
        // If unbury is killed in between, a `sigreturn` that is under way still finds its frame.
        ptrace::setregs(id, r)?;
        set_system_call(id, NO_CALL)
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
        let mut registers = [0; CALL_NUMBER + 1];
        registers[..arguments.len()].copy_from_slice(arguments);
        registers[CALL_NUMBER] = number as u64;
        self.call(id, way_back, code, &registers)
    }

    /// A signal frame that ends at `top`, from which `sigreturn` restores this state.
    pub fn signal_frame(&self, top: u64, _sigreturn: u64) -> SignalFrame {
        const VECTORS_MARK: u32 = 0x4650_8001;
        const SCALABLE_MARK: u32 = 0x5356_4501;
        let r = &self.registers;
        let context = [
            // The context's flags and link, the alternate stack and the mask.
            &[0, 0, 0, KEEP_ALTERNATE_STACK, 0, self.mask][..],
            // Padding, and a fault's address.
            &[0; 17],
            &r.regs,
            &[r.sp, r.pc, r.pstate, 0],
        ];
        let mut bytes = vec![0; size_of::<libc::siginfo_t>()];
        bytes.extend_from_slice(bytemuck::cast_slice(&context.concat()));
        // A frame has the status and the control before the vectors, and `ptrace` after them.
        let (vectors, rest) = self.vectors.split_at(VECTOR_BYTES);
        add_record(&mut bytes, VECTORS_MARK, [&rest[..8], vectors]);
        if let Some((len, set)) = &self.scalable {
            let registers = &set[HEADER_LEN..][..scalable_len(*len)];
            add_record(
                &mut bytes,
                SCALABLE_MARK,
                [&u64::from(*len).to_le_bytes(), registers],
            );
        }
        // The kernel reads no further than an empty record.
        bytes.resize(bytes.len() + HEADER_LEN, 0);
        let scratch = (top - SCRATCH) & !15;
        SignalFrame {
            address: scratch - bytes.len() as u64,
            scratch,
            bytes,
        }
    }

    /// A stack below `frame` on which a return leads to `function`: its address and its bytes.
    pub fn stack_that_returns_to(&self, function: u64, frame: u64) -> (u64, Vec<u8>) {
        let registers = user_regs_struct {
            pc: function,
            sp: frame,
            pstate: 0,
            ..self.registers
        };
        // Here a return leads to `sigreturn`, so it takes another frame to go anywhere else.
        let in_function = Saved {
            registers,
            mask: u64::MAX,
            ..self.clone()
        };
        let SignalFrame { address, bytes, .. } = in_function.signal_frame(frame, 0);
        (address, bytes)
    }
}
