//! The chain of frame pointers, for the checking mode and for the end of the process.

use super::code::Loaded;
use crate::cpu;
use crate::cpu::i686::decode::EBP;
use crate::os::{Image, is_readable};
use crate::unwind::i686::trace;
use crate::unwind::windows::caller::Caller;

/// The word at an address on the calling thread's stack.
fn read(address: usize) -> Option<usize> {
    // SAFETY: the word is aligned, and was just found readable.
    (address.is_multiple_of(4) && is_readable(address))
        .then(|| unsafe { (address as *const usize).read_volatile() })
}

/// One frame of the calling thread.
#[derive(Clone, Copy)]
pub struct SystemFrame {
    saved: [usize; 4],
    stack_pointer: usize,
    address: usize,
}

impl SystemFrame {
    /// The caller's frame.
    #[inline(always)]
    pub fn here() -> Self {
        let mut registers = [0; 6];
        cpu::capture(&mut registers);
        let [saved @ .., stack_pointer, address] = registers;
        SystemFrame {
            saved,
            stack_pointer,
            address,
        }
    }

    /// Moves to the frame's caller, and returns the base of the image that it left. That takes a
    /// prologue which shows where all of the caller's registers are.
    pub fn step(&mut self) -> Option<usize> {
        let base = Image::at(self.address)?.bias();
        let frame = self.saved[EBP];
        let places = trace::from_prologue(&Loaded::default(), self.address as u32)?;
        for (value, place) in self.saved.iter_mut().zip(places) {
            if let Some(place) = place {
                *value = read(frame.wrapping_add_signed(place? as isize))?;
            }
        }
        if frame < self.stack_pointer {
            return None;
        }
        self.address = read(frame.wrapping_add(4))?;
        self.stack_pointer = frame.wrapping_add(8);
        Some(base)
    }

    pub fn stack_pointer(&self) -> usize {
        self.stack_pointer
    }

    /// The registers that a call preserves.
    pub fn saved(&self) -> [u64; 4] {
        self.saved.map(|value| value as u64)
    }
}

/// Passes each frame's address to `visit`, from `caller` outwards. As `RtlCaptureStackBackTrace`
/// does, it leaves out the caller of each function that has no frame pointer.
#[inline(never)]
pub fn system_backtrace(caller: Caller, visit: &mut dyn FnMut(usize)) -> bool {
    let outer = |frame: &usize| read(*frame).filter(|outer| outer > frame);
    let frames = core::iter::successors(Some(caller.frame_pointer()), outer);
    visit(caller.return_address() - 1);
    for address in frames.map_while(|frame| read(frame.wrapping_add(4))?.checked_sub(1)) {
        visit(address);
    }
    true
}
