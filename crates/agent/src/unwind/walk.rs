//! Steps through a thread's frames, and notes which words of the stack decided the result.

use super::Step;
use super::memo::{self, Evidence};
use crate::cpu::{self, Caller};
use crate::memory::{Local, zeroable};
use crate::os;
use crate::tracker::Tracker;
use ledger::{Frame, root};

/// A deeper stack keeps its innermost frames and is marked as truncated.
const MAX_FRAMES: usize = 512;
const READABLE_PAGES: usize = 64;

zeroable! {
    /// A thread's buffers. They are not on its stack, which may be tiny.
    #[repr(C)]
    pub struct Walk {
        /// Page numbers that were found readable, so that wrong unwind data cannot cause a fault.
        readable: [Local<usize>; READABLE_PAGES],
        frames: [Local<u64>; MAX_FRAMES],
        scratch: [Local<u64>; MAX_FRAMES],
        slots: [Local<u64>; 2 * MAX_FRAMES],
    }
}

pub struct Trace<'a> {
    /// Innermost first.
    pub frames: &'a [Local<u64>],
    /// As long as `frames`.
    pub scratch: &'a [Local<u64>],
    /// How the stack ends: one of [`root`].
    pub root: u32,
    /// `None` if the memo cannot express it.
    pub evidence: Option<Evidence<'a>>,
}

/// Where the frame pointer's current value is. It is only read when a rule needs it: most code
/// uses that register for data, which would make equal stacks look different.
#[derive(Clone, Copy)]
pub enum FramePointer {
    Register,
    SavedAt(usize),
    Known(usize),
}

/// Reads words of the stack, and keeps them as evidence.
pub struct Reader<'a> {
    walk: &'a Walk,
    pub caller: Caller,
    slots: usize,
    used_register: bool,
    expressible: bool,
}

impl Reader<'_> {
    #[inline(always)]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        self.read_without(address, 0)
    }

    /// The address inside the call that the word at `slot` returns from.
    #[inline(always)]
    fn call_site(&mut self, slot: usize) -> Option<usize> {
        Some(cpu::unsigned(self.read_without(slot, cpu::SIGNATURE)?).wrapping_sub(1))
    }

    #[inline(always)]
    fn read_without(&mut self, address: usize, bits: usize) -> Option<usize> {
        let page = address / os::PAGE;
        let known = &self.walk.readable[page % READABLE_PAGES];
        // Stored inverted, so that a zeroed entry does not vouch for page zero.
        if !address.is_multiple_of(cpu::WORD) || (known.get() != !page && !Self::probe(known, page))
        {
            self.expressible = false;
            return None;
        }
        // SAFETY: the word is aligned, and its page was found readable.
        let value = unsafe { (address as *const usize).read_volatile() } & !bits;
        match (
            memo::slot(self.caller, address, value),
            self.walk.slots.get(self.slots),
        ) {
            (Some(slot), Some(place)) => {
                place.set(slot);
                self.slots += 1;
            }
            _ => self.expressible = false,
        }
        Some(value)
    }

    #[cold]
    fn probe(known: &Local<usize>, page: usize) -> bool {
        os::is_readable(page * os::PAGE)
            .then(|| known.set(!page))
            .is_some()
    }

    #[inline(always)]
    pub fn frame_pointer(&mut self, place: &mut FramePointer) -> Option<usize> {
        let value = match *place {
            FramePointer::Register => {
                self.used_register = true;
                self.caller.frame_pointer
            }
            FramePointer::SavedAt(address) => self.read(address)?,
            FramePointer::Known(value) => value,
        };
        *place = FramePointer::Known(value);
        Some(value)
    }

    /// Fills in frames, and returns the stack's root. `None` means that it is broken.
    #[inline(always)]
    fn follow(&mut self, tracker: &Tracker, count: &mut usize) -> Option<u32> {
        let mut address = self.call_site(self.caller.return_slot)?;
        let mut stack_pointer = self.caller.return_slot + 8;
        let mut frame_pointer = FramePointer::Register;
        // Where the link register is, in a function that was interrupted and may not have saved it.
        let mut link = None;
        for frame in self.walk.frames.iter().skip(*count) {
            if address.wrapping_add(1) < os::PAGE {
                return (address == usize::MAX).then_some(root::COMPLETE);
            }
            let rule = tracker.rules.get(tracker, address);
            frame.set(Frame::new(rule.module(), address as u64).0);
            *count += 1;
            let next = match rule.step() {
                Step::FromStack => stack_pointer.wrapping_add_signed(rule.offset()),
                Step::FromFrame => self
                    .frame_pointer(&mut frame_pointer)?
                    .wrapping_add_signed(rule.offset()),
                Step::Realigned => {
                    let base = self.frame_pointer(&mut frame_pointer)?;
                    frame_pointer = FramePointer::SavedAt(base);
                    self.read(base.wrapping_add_signed(rule.offset()))?
                }
                Step::Interrupted => {
                    let frame = stack_pointer.wrapping_add_signed(rule.offset());
                    if let Some(saved) = rule.saved() {
                        frame_pointer = FramePointer::SavedAt(frame.wrapping_add_signed(saved));
                    }
                    address = self.read(frame.wrapping_sub(8))?;
                    stack_pointer =
                        self.read(frame.wrapping_add_signed(cpu::INTERRUPTED_STACK_POINTER))?;
                    link = cpu::INTERRUPTED_LINK.map(|offset| frame.wrapping_add_signed(offset));
                    continue;
                }
                Step::End => return Some(root::COMPLETE),
                Step::Unknown => return None,
            };
            let return_slot = match (rule.return_at(), link.take()) {
                (Some(offset), _) if next > stack_pointer => next.wrapping_add_signed(offset),
                (None, Some(link)) => link,
                _ => return None,
            };
            if let Some(saved) = rule.saved() {
                frame_pointer = FramePointer::SavedAt(next.wrapping_add_signed(saved));
            }
            stack_pointer = next;
            address = self.call_site(return_slot)?;
        }
        Some(root::TRUNCATED)
    }
}

impl Walk {
    /// Call this when another thread takes the buffers over.
    pub fn forget_readable(&self) {
        self.readable.iter().for_each(|page| page.set(0));
    }

    #[inline(always)]
    pub fn run(&self, tracker: &Tracker, caller: Caller) -> Trace<'_> {
        let mut reader = Reader {
            walk: self,
            caller,
            slots: 0,
            used_register: false,
            expressible: true,
        };
        let heap = caller.heap().id();
        self.frames[0].set(Frame::of_heap(heap).0);
        let mut count = usize::from(heap != 0);
        let root = match cpu::OWN_WALK {
            Some(follow) => follow(&mut reader, tracker, &self.frames, &mut count),
            None => reader.follow(tracker, &mut count),
        };
        let root = root.unwrap_or(root::BROKEN);
        let count = count.min(MAX_FRAMES);
        let slots = self
            .slots
            .get(..reader.slots)
            .filter(|_| reader.expressible);
        let evidence = slots.map(|slots| Evidence {
            slots,
            used_register: reader.used_register,
        });
        Trace {
            frames: &self.frames[..count],
            scratch: &self.scratch[..count],
            root,
            evidence,
        }
    }
}
