//! Decides which findings count: suppressions come first, then a baseline, then thresholds, then
//! whether minor ones are ignored.
//!
//! Nothing is dropped. What does not count moves from the findings to the [`Outcome`], with why.

mod baseline;
mod call_paths;
mod suppress;

pub use crate::verdict::excused::{Excused, Outcome, Reason};
pub use baseline::Known;
pub use call_paths::{CallPath, call_paths};

use crate::finding::{self, Finding};
use crate::judge::Note;
use crate::stacks::Namer;
use crate::suppressions::{Matcher, Suppressions};
use crate::verdict::{Analysis, Verdict};
use recording::{FrameId, Recording};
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

impl Gate {
    fn is_below_threshold(&self, finding: &Finding) -> bool {
        // A count of handles or threads has no size to weigh.
        let has_a_size = finding.bytes().is_some_and(|bytes| bytes > 0);
        let is_small = finding.amount.bytes < self.min_size;
        let is_slow = finding
            .bytes_per_second
            .is_some_and(|rate| rate < self.min_rate);
        has_a_size && (is_small || is_slow)
    }

    /// Why a finding that is neither suppressed nor known does not count, if it does not.
    fn reason_to_ignore(&self, finding: &Finding) -> Option<Reason> {
        if self.is_below_threshold(finding) {
            return Some(Reason::BelowThreshold);
        }
        (self.ignores_minor && finding.minor.is_some()).then_some(Reason::Minor)
    }

    /// Moves what does not count out of the findings, and gives the verdict on the rest. Returns
    /// the frames that were matched with suppressions, which may name any function of the runtime.
    pub fn apply(&self, recording: &Recording, analysis: &mut Analysis) -> BTreeSet<FrameId> {
        let mut suppressions = self.suppressions.clone();
        let problems = suppressions.add_from_programs(recording);
        analysis
            .blind_spots
            .extend(problems.into_iter().map(Note::Recorded));

        let namer = Namer::new(recording);
        let mut matcher = Matcher::new(&suppressions, &namer);
        let mut excused = Vec::new();
        if !suppressions.is_empty() {
            for list in [&mut analysis.findings, &mut analysis.suspects] {
                finding::retain_each(list, |finding| {
                    suppress::cut(&namer, &mut matcher, finding, &mut excused)
                });
            }
        }

        let findings = std::mem::take(&mut analysis.findings);
        let baseline = self.baseline.as_deref().unwrap_or_default();
        let known = baseline::find(recording, baseline, &findings);
        for (finding, known) in findings.into_iter().zip(known) {
            match known.or_else(|| self.reason_to_ignore(&finding)) {
                Some(reason) => excused.push(Excused { finding, reason }),
                None => analysis.findings.push(finding),
            }
        }

        if analysis.verdict == Verdict::Leaks && analysis.findings.is_empty() {
            analysis.verdict = Verdict::without_findings(&analysis.blind_spots);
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
