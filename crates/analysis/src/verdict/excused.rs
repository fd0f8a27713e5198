//! What a gate took out of the findings. An analysis carries it, so that a report can list it.

use crate::finding::Finding;
use recording::Amount;

/// Why a finding does not count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// The suppression with this index covers it.
    Suppressed(usize),
    /// The baseline has it, and with this many bytes if one of its findings is the same.
    Known(Option<u64>),
    /// It is too small or too slow.
    BelowThreshold,
    /// It is minor.
    Minor,
}

/// A finding, or the part of one, that does not count.
#[derive(Clone, Debug, PartialEq)]
pub struct Excused {
    /// What leaks.
    pub finding: Finding,
    /// Why that is accepted.
    pub reason: Reason,
}

/// A suppression, and what it covered.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    /// Its name, or for LeakSanitizer's, its line.
    pub name: String,
    /// Where it comes from.
    pub file: String,
    /// The line of its name.
    pub line: usize,
    /// The blocks that it covered, with what they alone hold.
    pub amount: Amount,
    /// How many stacks those came from.
    pub stacks: u64,
}

/// What a gate did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Worst first, for each reason.
    pub excused: Vec<Excused>,
    /// Every suppression for leaks, used or not.
    pub suppressions: Vec<Use>,
    /// Whether the findings are only the new ones.
    pub has_baseline: bool,
    /// As in the gate.
    pub writes_suppressions: bool,
}

impl Outcome {
    /// All that the suppressions cover.
    pub fn suppressed(&self) -> Amount {
        self.suppressions.iter().map(|rule| rule.amount).sum()
    }
}
