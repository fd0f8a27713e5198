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

/// From the low end: 32 bits of signed offset, 12 of the frame pointer's slot, 4 of step and 16 of
/// module id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    pub const UNKNOWN: Rule = Rule((Step::Unknown as u64) << 44);

    /// `saved` is where the caller's frame pointer is, counted from its stack pointer, unless the
    /// function leaves that register alone.
    #[cfg_attr(target_arch = "x86", allow(dead_code, reason = "its own walk packs its own rules"))]
    pub fn new(step: Step, offset: i64, saved: Option<i64>) -> Rule {
        let slot = |saved: i64| {
            let slot = SAVED_TOP.checked_sub(saved).filter(|distance| distance % 8 == 0)? / 8;
            (1..1 << 12).contains(&slot).then_some(slot as u64)
        };
        match (i32::try_from(offset), saved.map_or(Some(0), slot)) {
            (Ok(offset), Some(slot)) => Rule((step as u64) << 44 | slot << 32 | u64::from(offset as u32)),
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
        self.0 as i32 as isize
    }

    #[inline(always)]
    pub fn saved(self) -> Option<isize> {
        let slot = (self.0 >> 32 & 0xfff) as isize;
        (slot != 0).then_some(SAVED_TOP as isize - slot * 8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_keeps_its_fields_or_is_unknown() {
        for step in [Step::FromStack, Step::FromFrame, Step::Realigned, Step::Interrupted] {
            for saved in [None, Some(-32_728), Some(0), Some(24)] {
                let rule = Rule::new(step, -8, saved).in_module(u16::MAX);
                assert_eq!(
                    (rule.step(), rule.offset(), rule.saved().map(|saved| saved as i64), rule.module()),
                    (step, -8, saved, u16::MAX)
                );
            }
        }
        assert_eq!(Rule::new(Step::FromStack, 1 << 31, None).step(), Step::Unknown);
        for saved in [-32_736, 32, 4] {
            assert_eq!(Rule::new(Step::FromStack, 16, Some(saved)).step(), Step::Unknown);
        }
        assert_eq!(Rule::new(Step::End, 0, None).step(), Step::End);
    }
}
