//! How to get from one frame to its caller, packed in a word.

use crate::cpu;

/// How to find the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The stack pointer plus the offset.
    FromStack,
    /// The frame pointer plus the offset.
    FromFrame,
    /// The word at the frame pointer plus the offset, in a function that realigns its stack. The
    /// caller's frame pointer is at the frame pointer.
    Realigned,
    /// The system interrupted the caller, for a signal, an exception or a callback. Its address is
    /// below the stack pointer plus the offset, and its stack pointer is nearby.
    Interrupted,
    /// This is the thread's first frame.
    End,
    /// There is no unwind data, or none that fits a rule.
    Unknown,
}

/// On Windows a function may save registers in the four words above its return address.
const SAVED_TOP: i64 = 32;
const WORD: isize = size_of::<usize>() as isize;

const SLOT_SHIFT: u32 = 32;
const SLOT_BITS: u32 = 12;
const STEP_SHIFT: u32 = SLOT_SHIFT + SLOT_BITS;
const STEP_BITS: u32 = 4;
const MODULE_SHIFT: u32 = STEP_SHIFT + STEP_BITS;

/// From the low end: 32 bits of offset and of the return address's place as the processor packs
/// them, 12 of the frame pointer's slot, 4 of step and 16 of module id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub u64);

/// The number of the slot at this offset, counted down from [`SAVED_TOP`], if a rule can hold it.
/// Slot zero stands for none.
fn slot_at(offset: i64) -> Option<u64> {
    let distance = SAVED_TOP.checked_sub(offset)?;
    let slot = distance / 8;
    let fits = distance % 8 == 0 && (1..1 << SLOT_BITS).contains(&slot);
    fits.then_some(slot as u64)
}

impl Rule {
    pub const UNKNOWN: Rule = Rule((Step::Unknown as u64) << STEP_SHIFT);

    /// `saved` is where the caller's frame pointer is, counted from its stack pointer, unless the
    /// function leaves that register alone. The return address is the word below that stack
    /// pointer.
    pub fn new(step: Step, offset: i64, saved: Option<i64>) -> Rule {
        Rule::returning(step, offset, saved, Some(-WORD as i64))
    }

    /// The same with the return address at `return_at` from there, or with `None`, in its register.
    pub fn returning(step: Step, offset: i64, saved: Option<i64>, return_at: Option<i64>) -> Rule {
        // The two are saved side by side, even in a large frame, so the slot counts from here.
        let above_return_address = return_at.map_or(0, |at| at + WORD as i64);
        let slot = match saved {
            Some(saved) => slot_at(saved.saturating_sub(above_return_address)),
            None => Some(0),
        };
        let Some(slot) = slot else {
            return Rule::UNKNOWN;
        };
        let Some(frame) = cpu::pack_frame(offset, return_at) else {
            return Rule::UNKNOWN;
        };
        Rule((step as u64) << STEP_SHIFT | slot << SLOT_SHIFT | u64::from(frame))
    }

    pub fn in_module(self, module: u16) -> Rule {
        Rule(self.0 | u64::from(module) << MODULE_SHIFT)
    }

    #[inline(always)]
    pub fn module(self) -> u16 {
        (self.0 >> MODULE_SHIFT) as u16
    }

    #[inline(always)]
    pub fn step(self) -> Step {
        match self.0 >> STEP_SHIFT & ((1 << STEP_BITS) - 1) {
            0 => Step::FromStack,
            1 => Step::FromFrame,
            2 => Step::Realigned,
            3 => Step::Interrupted,
            4 => Step::End,
            _ => Step::Unknown,
        }
    }

    /// What the [`Step`] adds to its register.
    #[inline(always)]
    pub fn offset(self) -> isize {
        let (offset, _) = cpu::unpack_frame(self.0 as u32);
        offset
    }

    /// Where the return address is from the caller's stack pointer, unless it is in its register.
    #[inline(always)]
    pub fn return_at(self) -> Option<isize> {
        let (_, return_at) = cpu::unpack_frame(self.0 as u32);
        return_at
    }

    /// The same for the caller's frame pointer.
    #[inline(always)]
    pub fn frame_pointer_at(self) -> Option<isize> {
        let slot = (self.0 >> SLOT_SHIFT & ((1 << SLOT_BITS) - 1)) as isize;
        let above_return_address = self.return_at().map_or(0, |at| at + WORD);
        (slot != 0).then_some(SAVED_TOP as isize - slot * 8 + above_return_address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_keeps_its_fields_or_is_unknown() {
        for step in [
            Step::FromStack,
            Step::FromFrame,
            Step::Realigned,
            Step::Interrupted,
        ] {
            for saved in [None, Some(-32_728), Some(0), Some(24)] {
                let rule = Rule::new(step, -8, saved).in_module(u16::MAX);
                assert_eq!(
                    (
                        rule.step(),
                        rule.offset(),
                        rule.frame_pointer_at().map(|saved| saved as i64),
                        rule.module()
                    ),
                    (step, -8, saved, u16::MAX)
                );
            }
        }
        assert_eq!(
            Rule::new(Step::FromStack, 1 << 31, None).step(),
            Step::Unknown
        );
        for saved in [-32_736, 32, 4] {
            assert_eq!(
                Rule::new(Step::FromStack, 16, Some(saved)).step(),
                Step::Unknown
            );
        }
        assert_eq!(Rule::new(Step::End, 0, None).step(), Step::End);
    }
}
