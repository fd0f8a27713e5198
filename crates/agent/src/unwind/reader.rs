//! Reads a thread's stack for a walk, and notes which words of it decided the result.

use super::memo::{self, WalkInputs};
use super::platform::Caller;
use crate::memory::{Local, zeroable};
use crate::{cpu, os};

/// A deeper stack keeps its innermost frames and is marked as truncated.
const MAX_FRAMES: usize = 512;
const READABLE_PAGES: usize = 64;

zeroable! {
    /// A thread's buffers. They are not on its stack, which may be tiny.
    #[repr(C)]
    pub struct WalkBuffers {
        /// Page numbers that were found readable, so that wrong unwind data cannot cause a fault.
        /// They are inverted, so that a zeroed entry does not vouch for page zero.
        readable: [Local<usize>; READABLE_PAGES],
        /// Innermost first.
        pub frames: [Local<u64>; MAX_FRAMES],
        /// Scratch space for looking the frames up.
        pub hashes: [Local<u64>; MAX_FRAMES],
        /// The words that were read: as a rule a return address a frame, and some frame pointers.
        words: [Local<u64>; 2 * MAX_FRAMES],
    }
}

impl WalkBuffers {
    /// Call this when another thread takes the buffers over.
    pub fn forget_readable(&self) {
        for page in &self.readable {
            page.set(0);
        }
    }
}

/// Where the frame pointer's current value is. It is only read when a rule needs it: most code
/// uses that register for data, which would make equal stacks look different.
#[derive(Clone, Copy)]
pub enum FramePointer {
    Register,
    SavedAt(usize),
    Known(usize),
}

/// Reads words of the stack, and keeps them for the memo.
pub struct StackReader<'a> {
    buffers: &'a WalkBuffers,
    pub caller: Caller,
    word_count: usize,
    used_frame_register: bool,
    /// Whether the memo can hold all that was read.
    fits_memo: bool,
}

impl<'a> StackReader<'a> {
    #[inline(always)]
    pub fn new(buffers: &'a WalkBuffers, caller: Caller) -> Self {
        StackReader {
            buffers,
            caller,
            word_count: 0,
            used_frame_register: false,
            fits_memo: true,
        }
    }

    #[inline(always)]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        self.read_without(address, 0)
    }

    /// The word at `address`, without the `ignored_bits`.
    #[inline(always)]
    pub fn read_without(&mut self, address: usize, ignored_bits: usize) -> Option<usize> {
        if !address.is_multiple_of(cpu::WORD) || !self.is_readable(address / os::PAGE) {
            self.fits_memo = false;
            return None;
        }
        // SAFETY: the word is aligned, and its page was found readable.
        let value = unsafe { (address as *const usize).read_volatile() } & !ignored_bits;
        if let Some(packed) = memo::pack_word(self.caller, address, value)
            && let Some(slot) = self.buffers.words.get(self.word_count)
        {
            slot.set(packed);
            self.word_count += 1;
        } else {
            self.fits_memo = false;
        }
        Some(value)
    }

    #[inline(always)]
    fn is_readable(&self, page: usize) -> bool {
        let known = &self.buffers.readable[page % READABLE_PAGES];
        known.get() == !page || Self::probe(known, page)
    }

    #[cold]
    fn probe(known: &Local<usize>, page: usize) -> bool {
        let is_readable = os::is_readable(page * os::PAGE);
        if is_readable {
            known.set(!page);
        }
        is_readable
    }

    /// The frame pointer's value, which is then known.
    #[inline(always)]
    pub fn frame_pointer(&mut self, location: &mut FramePointer) -> Option<usize> {
        let value = match *location {
            FramePointer::Register => {
                self.used_frame_register = true;
                self.caller.frame_pointer()
            }
            FramePointer::SavedAt(address) => self.read(address)?,
            FramePointer::Known(value) => value,
        };
        *location = FramePointer::Known(value);
        Some(value)
    }

    /// All that the walk depended on, unless the memo cannot hold it.
    #[inline(always)]
    pub fn inputs(&self) -> Option<WalkInputs<'a>> {
        let words = self.buffers.words.get(..self.word_count)?;
        let inputs = WalkInputs {
            words,
            used_frame_register: self.used_frame_register,
        };
        self.fits_memo.then_some(inputs)
    }
}
