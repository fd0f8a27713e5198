//! How to get from one frame to its caller, packed in a word.

/// How to find the caller's stack pointer. The return address is the word below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The stack pointer plus the offset.
    FromStack,
    /// The frame pointer plus the offset.
    FromFrame,
    /// The word at the frame pointer plus the offset, in a function that realigns its stack. The
    /// caller's frame pointer is at the frame pointer.
    Realigned,
    /// A signal handler returns here, and the interrupted registers are on the stack.
    Signal,
    /// This is the thread's first frame.
    End,
    /// There is no unwind data, or none that fits a rule.
    Unknown,
}

/// From the low end: 32 bits of signed offset, 12 of the frame pointer's slot, 4 of step and 16 of
/// module id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    pub const END: Rule = Rule((Step::End as u64) << 44);
    pub const SIGNAL: Rule = Rule((Step::Signal as u64) << 44);
    pub const UNKNOWN: Rule = Rule((Step::Unknown as u64) << 44);

    /// `saved` is how many bytes below the caller's stack pointer its frame pointer is saved, or
    /// zero if the function leaves that register alone.
    pub fn new(step: Step, offset: i64, saved: u64) -> Rule {
        match i32::try_from(offset) {
            Ok(offset) if saved.is_multiple_of(8) && saved / 8 < 1 << 12 => {
                Rule((step as u64) << 44 | (saved / 8) << 32 | u64::from(offset as u32))
            }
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
            3 => Step::Signal,
            4 => Step::End,
            _ => Step::Unknown,
        }
    }

    #[inline(always)]
    pub fn offset(self) -> isize {
        self.0 as i32 as isize
    }

    #[inline(always)]
    pub fn saved(self) -> usize {
        (self.0 >> 32 & 0xfff) as usize * 8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_keeps_its_fields_or_is_unknown() {
        for step in [Step::FromStack, Step::FromFrame, Step::Realigned] {
            let rule = Rule::new(step, -8, 32_760).in_module(u16::MAX);
            assert_eq!(
                (rule.step(), rule.offset(), rule.saved(), rule.module()),
                (step, -8, 32_760, u16::MAX)
            );
        }
        assert_eq!(Rule::new(Step::FromStack, 1 << 31, 0).step(), Step::Unknown);
        assert_eq!(Rule::new(Step::FromStack, 16, 32_768).step(), Step::Unknown);
        assert_eq!([Rule::END.step(), Rule::SIGNAL.step()], [Step::End, Step::Signal]);
    }
}
