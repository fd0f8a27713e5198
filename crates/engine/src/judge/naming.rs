//! Adds names to a recording as its analysis asks for them.

use super::{Judge, frames};
use crate::progress::Activity;
use analysis::{Analysis, Note};
use recording::{FrameId, Recording, SiteId, Writer};
use symbols::Effort;

/// Whether to wait for a symbol server.
#[derive(Clone, Copy)]
pub(super) enum Downloads {
    Wait,
    /// A download goes on by itself, and a later look has its names.
    DoNotWait,
}

impl Judge {
    /// Analyses a recording, and names only what the report needs.
    pub(super) fn analyse(
        &mut self,
        writer: &mut Writer,
        analyse: impl FnMut(&Recording) -> Analysis,
    ) -> Analysis {
        if self.all {
            let frames = frames::all(writer.recording());
            self.name(writer, frames, Effort::Full);
        }
        let mut analysis = self.reading(|judge| judge.settle(writer, analyse, Downloads::Wait));
        let shown = frames::shown(&analysis);
        for mut spot in self.resolver.missing(writer.recording(), shown) {
            // It may quote the address of a symbol server.
            spot.message = recording::secrets::mask_sentence(&spot.message);
            analysis.blind_spots.push(Note::Recorded(spot));
        }
        analysis
    }

    /// The analysis for a live view: whatever `all` says, and without waiting for a symbol server.
    pub(crate) fn glance(&mut self, writer: &mut Writer) -> Analysis {
        self.reading(|judge| judge.settle(writer, analysis::analyse, Downloads::DoNotWait))
    }

    /// Names these frames, as far as `effort` allows.
    pub(crate) fn name(
        &mut self,
        writer: &mut Writer,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
    ) {
        self.reading(|judge| judge.resolve(writer, frames, effort, Downloads::Wait));
    }

    /// Names the frames of some call sites of the main process.
    pub(crate) fn name_sites(&mut self, writer: &mut Writer, sites: impl Iterator<Item = SiteId>) {
        let frames = frames::of_sites(writer.recording(), sites);
        self.resolve(writer, frames, Effort::Cheap, Downloads::Wait);
    }

    /// Tells of the wait while `work` reads symbols, and perhaps downloads them.
    fn reading<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let activity = Activity::reading_symbols(self.resolver.downloads());
        self.progress.clone().during(activity, || work(self))
    }

    /// Analyses and names in turn, until there are no new names.
    fn settle(
        &mut self,
        writer: &mut Writer,
        mut analyse: impl FnMut(&Recording) -> Analysis,
        downloads: Downloads,
    ) -> Analysis {
        loop {
            let mut analysis = analyse(writer.recording());
            let consulted = analysis.consulted.iter().copied();
            if self.resolve(writer, consulted, Effort::Normal, downloads) {
                continue;
            }
            // One analysis is not enough here. Only an analysis says which lines are blamed, and
            // the text of those decides the findings' ids, which are minor, and so their order.
            if self.read_blamed_lines(writer, &analysis) {
                continue;
            }
            // A suppression may name any function of the runtime.
            let matched = self.gate.apply(writer.recording(), &mut analysis);
            if !self.resolve(writer, matched, Effort::Full, downloads) {
                return analysis;
            }
        }
    }

    /// Adds the names of these frames to the recording, and says whether any was new.
    pub(super) fn resolve(
        &mut self,
        writer: &mut Writer,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
        downloads: Downloads,
    ) -> bool {
        let recording = writer.recording();
        let entries = match downloads {
            Downloads::Wait => self.resolver.resolve(recording, frames, effort),
            Downloads::DoNotWait => self.resolver.resolve_at_once(recording, frames, effort),
        };
        let has_news = !entries.is_empty();
        for entry in entries {
            writer.push(entry);
        }
        has_news
    }

    /// Adds the text of the lines that the findings blame, and says whether any was new.
    fn read_blamed_lines(&mut self, writer: &mut Writer, analysis: &Analysis) -> bool {
        let lines_before = writer.recording().source_lines.len();
        for finding in analysis.findings.iter().chain(&analysis.suspects) {
            let recording = writer.recording();
            if let Some(place) = finding.trace.blame()
                && let Some(file) = &place.file
                && let Some(line) = place.line
                && let Some(entry) = self
                    .resolver
                    .source_line(recording, place.frame, file, line)
            {
                writer.push(entry);
            }
        }
        writer.recording().source_lines.len() > lines_before
    }
}
