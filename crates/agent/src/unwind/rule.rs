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

/// From the low end: 32 bits of offset and of the return address's place as the processor packs them,
/// 12 of the frame pointer's slot, 4 of step and 16 of module id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    pub const UNKNOWN: Rule = Rule((Step::Unknown as u64) << 44);

    /// `saved` is where the caller's frame pointer is, counted from its stack pointer, unless the
    /// function leaves that register alone. The return address is the word below that stack pointer.
    #[cfg_attr(
        target_arch = "x86",
        allow(dead_code, reason = "its own walk packs its own rules")
    )]
    pub fn new(step: Step, offset: i64, saved: Option<i64>) -> Rule {
        Rule::returning(step, offset, saved, Some(-WORD as i64))
    }

    /// The same with the return address at `return_at` from there, or with `None`, in its register.
    pub fn returning(step: Step, offset: i64, saved: Option<i64>, return_at: Option<i64>) -> Rule {
        // The two are saved side by side, even in a large frame.
        let saved =
            saved.map(|saved| saved.saturating_sub(return_at.map_or(0, |at| at + WORD as i64)));
        let slot = |saved: i64| {
            let slot = SAVED_TOP
                .checked_sub(saved)
                .filter(|distance| distance % 8 == 0)?
                / 8;
            (1..1 << 12).contains(&slot).then_some(slot as u64)
        };
        match (
            cpu::pack_frame(offset, return_at),
            saved.map_or(Some(0), slot),
        ) {
            (Some(frame), Some(slot)) => Rule((step as u64) << 44 | slot << 32 | u64::from(frame)),
            _ => Rule::UNKNOWN,
        }
    }

    pub fn in_module(self, module: u16) -> Rule {
        Rule(self.0 | u64::from(module) << 48)
    }

    #[inline(always)]
    pub fn module(self) -> u16 {
        (self.0 >> 48) as u16
    }

    #[inline(always)]
    pub fn step(self) -> Step {
        match self.0 >> 44 & 15 {
            0 => Step::FromStack,
            1 => Step::FromFrame,
            2 => Step::Realigned,
            3 => Step::Interrupted,
            4 => Step::End,
            _ => Step::Unknown,
        }
    }

    #[inline(always)]
    pub fn offset(self) -> isize {
        cpu::unpack_frame(self.0 as u32).0
    }

    #[inline(always)]
    pub fn return_at(self) -> Option<isize> {
        cpu::unpack_frame(self.0 as u32).1
    }

    #[inline(always)]
    pub fn saved(self) -> Option<isize> {
        let slot = (self.0 >> 32 & 0xfff) as isize;
        (slot != 0)
            .then_some(SAVED_TOP as isize - slot * 8 + self.return_at().map_or(0, |at| at + WORD))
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
                        rule.saved().map(|saved| saved as i64),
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
