//! A recording with its verdict.

use super::{Judge, Names, frames};
use analysis::lifetimes::Slice;
use analysis::{Analysis, Finding, Verdict};
use recording::{Recording, Writer};
use report::Report;
use std::sync::OnceLock;
use symbols::Effort;

/// A recording with its verdict. If its judge redacts, so does all that it shows and saves.
pub struct Judged {
    /// It has the debug files open, for the names that saving may need.
    pub(super) judge: Judge,
    pub(super) writer: Writer,
    pub(super) analysis: Analysis,
    /// A copy of both, made when it is first shown. The originals keep the folders in which the
    /// judge finds more names.
    redacted: OnceLock<(Recording, Analysis)>,
}

impl Judged {
    pub(crate) fn new(judge: Judge, writer: Writer, analysis: Analysis) -> Self {
        Judged {
            judge,
            writer,
            analysis,
            redacted: OnceLock::new(),
        }
    }

    /// Whether there are leaks, none, or unbury could not see enough to say.
    pub fn verdict(&self) -> Verdict {
        self.analysis.verdict
    }

    /// The leaks that count, worst first.
    pub fn findings(&self) -> &[Finding] {
        &self.analysis().findings
    }

    /// All that was found, with the suspects, the blind spots and what the gate excused.
    pub fn analysis(&self) -> &Analysis {
        self.report().analysis
    }

    /// What a [`Format`](crate::Format) writes.
    pub fn report(&self) -> Report<'_> {
        let mut report = self.unredacted();
        if self.redacts() {
            let (recording, analysis) = self.redacted.get_or_init(|| {
                let mut recording = report.recording.clone();
                let mut analysis = report.analysis.clone();
                report::redact(&mut recording, &mut analysis);
                (recording, analysis)
            });
            report.recording = recording;
            report.analysis = analysis;
        }
        report
    }

    /// Whether it is redacted.
    pub fn redacts(&self) -> bool {
        self.judge.redacts
    }

    /// Has reports count the lifetimes in a range of time. The verdict is still on the whole.
    pub fn set_range(&mut self, range: Slice) {
        self.analysis.range = Some(range);
        self.changed();
    }

    /// Names every frame that costs little to name, for a report that shows every stack.
    pub fn name_every_stack(&mut self) {
        let frames = frames::all(self.writer.recording());
        self.judge.name(&mut self.writer, frames, Effort::Cheap);
        self.changed();
    }

    /// Judges a later state of the same recording in its place.
    pub(crate) fn update(&mut self, mut later: Recording) {
        Names::of(self.writer.recording()).add_to(&mut later);
        self.writer = Writer::from(later);
        self.analysis = self.judge.analyse(&mut self.writer, analysis::analyse);
        self.changed();
    }

    /// From now on, nobody waits for its judge.
    pub(crate) fn leave_unattended(&mut self) {
        self.judge.progress = self.judge.progress.unattended();
    }

    pub(crate) fn unredacted(&self) -> Report<'_> {
        Report {
            recording: self.writer.recording(),
            analysis: &self.analysis,
            all: self.judge.all,
        }
    }

    /// Its judge, and what that has found before any redaction.
    pub(crate) fn into_parts(self) -> (Judge, Recording, Analysis) {
        (self.judge, self.writer.into_recording(), self.analysis)
    }

    pub(super) fn changed(&mut self) {
        self.redacted = OnceLock::new();
    }
}
