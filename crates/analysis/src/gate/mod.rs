//! Decides which findings count: suppressions come first, then a baseline, then thresholds, then
//! whether minor ones are ignored.
//!
//! Nothing is dropped. What does not count moves from the findings to the [`Outcome`], with why.

mod baseline;
pub(crate) mod parts;
mod suppress;

pub use baseline::{CallPath, Known, call_paths};

use crate::place::Namer;
use crate::suppressions::{Matcher, Suppressions, Use};
use crate::{Analysis, Finding, Note, Verdict};
use recording::{Amount, FrameId, Recording};
use std::collections::BTreeSet;

/// What the user has accepted.
#[derive(Default)]
pub struct Gate {
    /// Stacks that do not count.
    pub suppressions: Suppressions,
    /// The findings of an earlier report.
    pub baseline: Option<Vec<Known>>,
    /// A finding with fewer bytes does not count.
    pub min_size: u64,
    /// Nor does one that is known to leak fewer bytes a second.
    pub min_rate: f64,
    /// Whether minor findings do not count.
    pub ignores_minor: bool,
    /// Whether the text report is to give a suppression for each finding.
    pub writes_suppressions: bool,
}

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

impl Gate {
    fn is_below_threshold(&self, finding: &Finding) -> bool {
        // A count of handles or threads has no size to weigh.
        finding.bytes().is_some_and(|bytes| bytes > 0)
            && (finding.amount.bytes < self.min_size
                || finding
                    .bytes_per_second
                    .is_some_and(|rate| rate < self.min_rate))
    }

    /// Moves what does not count out of the findings, and gives the verdict on the rest. Returns
    /// the frames that were matched with suppressions, which may name any function of the runtime.
    pub fn apply(&self, recording: &Recording, analysis: &mut Analysis) -> BTreeSet<FrameId> {
        let (namer, mut suppressions) = (Namer::new(recording), self.suppressions.clone());
        analysis.blind_spots.extend(
            suppressions
                .add_from_programs(recording)
                .into_iter()
                .map(Note::Recorded),
        );
        let (mut matcher, mut excused) = (Matcher::new(&suppressions, &namer), Vec::new());
        if !suppressions.is_empty() {
            for list in [&mut analysis.findings, &mut analysis.suspects] {
                crate::family::retain_each(list, |finding| {
                    suppress::cut(&namer, &mut matcher, finding, &mut excused)
                });
            }
        }
        let baseline = self.baseline.as_deref().unwrap_or_default();
        let known = baseline::find(recording, baseline, &analysis.findings);
        for (finding, known) in std::mem::take(&mut analysis.findings)
            .into_iter()
            .zip(known)
        {
            let below = self
                .is_below_threshold(&finding)
                .then_some(Reason::BelowThreshold);
            let minor = (self.ignores_minor && finding.minor.is_some()).then_some(Reason::Minor);
            match known.or(below).or(minor) {
                Some(reason) => excused.push(Excused { finding, reason }),
                None => analysis.findings.push(finding),
            }
        }
        if analysis.verdict == Verdict::Leaks && analysis.findings.is_empty() {
            let is_blind = analysis.blind_spots.iter().any(Note::is_severe);
            analysis.verdict = if is_blind {
                Verdict::Inconclusive
            } else {
                Verdict::Clean
            };
        }
        analysis.gate = Outcome {
            excused,
            suppressions: matcher.uses,
            has_baseline: self.baseline.is_some(),
            writes_suppressions: self.writes_suppressions,
        };
        namer.into_consulted()
    }
}
