//! What an analysis returns.

use super::excused::Outcome;
use crate::finding::{Caveat, Finding};
use crate::judge::Note;
use crate::lifetimes;
use crate::model::PARAMETERS;
use crate::summary::Summary;
use recording::{Amount, FrameId, Recording};
use std::collections::BTreeSet;

/// The answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// There is a finding.
    Leaks,
    /// There is none, and unbury could see enough for that to count.
    Clean,
    /// There is none, but a severe blind spot could hide one.
    Inconclusive,
}

impl Verdict {
    /// The answer for a recording that has no finding, and these blind spots.
    pub(crate) fn without_findings(blind_spots: &[Note]) -> Self {
        if blind_spots.iter().any(Note::is_severe) {
            return Verdict::Inconclusive;
        }
        Verdict::Clean
    }
}

/// What a recording shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Analysis {
    /// The answer.
    pub verdict: Verdict,
    /// Worst first, and the minor ones last.
    pub findings: Vec<Finding>,
    /// Findings with too little evidence to fail a gate.
    pub suspects: Vec<Finding>,
    /// What could not be seen, severe ones first.
    pub blind_spots: Vec<Note>,
    /// What a [`Gate`](crate::gate::Gate) took out of the findings.
    pub gate: Outcome,
    /// The processes.
    pub summaries: Vec<Summary>,
    /// The frames whose names were asked for.
    pub consulted: BTreeSet<FrameId>,
    /// The lifetimes in a range of time, if one was chosen. The verdict is on the whole.
    pub range: Option<lifetimes::Slice>,
}

impl Analysis {
    /// The findings that are worth the user's time, and the minor ones.
    pub fn serious_and_minor(&self) -> (&[Finding], &[Finding]) {
        let serious = self
            .findings
            .partition_point(|finding| finding.minor.is_none());
        self.findings.split_at(serious)
    }

    /// A test for whether a suspect is pressing: material growth that is still undecided, and costs
    /// far more than any finding. Make it once for all suspects.
    pub fn pressing(&self) -> impl Fn(&Finding) -> bool + '_ {
        // Among many processes some always drift, so the largest is the measure.
        let largest = self.summaries.iter().max_by_key(|summary| summary.peak);
        let (serious, _) = self.serious_and_minor();
        let worst = serious.iter().map(Finding::weight).max().unwrap_or(0);
        move |suspect| {
            let weight = suspect.weight();
            let is_memory = suspect.bytes().is_some() && suspect.reserved == 0;
            let is_material = largest.is_some_and(|summary| !summary.is_trifle(weight));
            let stands_out = weight as f64 >= PARAMETERS.stands_out * worst as f64;
            suspect.caveat.is_some_and(Caveat::is_open) && is_memory && is_material && stands_out
        }
    }

    /// The largest suspect that is [pressing](Self::pressing). It comes first in a report.
    pub fn undecided(&self) -> Option<&Finding> {
        let is_pressing = self.pressing();
        self.suspects.iter().find(|suspect| is_pressing(suspect))
    }

    /// What the processes hold that are still there.
    pub fn live(&self, recording: &Recording) -> Amount {
        let is_running = |summary: &&Summary| !recording.processes[summary.process].has_ended();
        let running = self.summaries.iter().filter(is_running);
        running.map(|summary| summary.totals.live()).sum()
    }
}
