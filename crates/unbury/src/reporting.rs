//! What every command that ends in a report shares: its options, and the way to an analysis.

use crate::output;
use crate::progress::Progress;
use crate::status::Failure;
use analysis::Analysis;
use recording::{Destination, FrameId, Recording, SiteId, Writer};
use std::path::{Path, PathBuf};
use symbols::{Effort, Resolver};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// List every stack, not only findings
    #[arg(long)]
    pub all: bool,

    /// Exit with 23 if there is a finding, and with 125 if unbury could not see enough
    #[arg(long)]
    pub fail_on_leak: bool,

    /// Also look for binaries and debug files in this folder (may repeat)
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
}

/// Adds names to a recording as its analysis asks for them.
#[derive(Default)]
pub struct Analyser {
    resolver: Resolver,
    all: bool,
}

impl Analyser {
    pub fn new(options: &Options) -> Result<Self, Failure> {
        if let Some(missing) = options.symbols.iter().find(|folder| !folder.is_dir()) {
            return Err(Failure::new(format!(
                "{}: no such folder; --symbols takes the folder that holds debug files",
                missing.display()
            )));
        }
        Ok(Analyser { resolver: Resolver::new(options.symbols.clone()), all: options.all })
    }

    /// Resolves `frames`, and says whether that added anything.
    fn resolve(
        &mut self,
        writer: &mut Writer,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
    ) -> bool {
        let entries = self.resolver.resolve(writer.recording(), frames, effort);
        entries.into_iter().map(|entry| writer.push(entry)).count() > 0
    }

    /// Analyses the recording, resolving only what the report needs.
    pub fn analyse(&mut self, writer: &mut Writer, progress: &Progress) -> Analysis {
        self.analyse_with(writer, progress, analysis::analyse)
    }

    /// The same with another analysis.
    pub fn analyse_with(
        &mut self,
        writer: &mut Writer,
        progress: &Progress,
        analyse: impl FnMut(&Recording) -> Analysis,
    ) -> Analysis {
        if self.all {
            let frames = (0..writer.recording().frames.len() as u32).map(FrameId);
            progress.during("reading symbols", || self.resolve(writer, frames, Effort::Full));
        }
        self.analyse_only(writer, progress, analyse)
    }

    /// The same, whatever `--all` says.
    pub fn analyse_only(
        &mut self,
        writer: &mut Writer,
        progress: &Progress,
        mut analyse: impl FnMut(&Recording) -> Analysis,
    ) -> Analysis {
        progress.during("reading symbols", || {
            let analysis = loop {
                let analysis = analyse(writer.recording());
                if !self.resolve(writer, analysis.consulted.iter().copied(), Effort::Normal) {
                    break analysis;
                }
            };
            for place in
                analysis.findings.iter().chain(&analysis.suspects).filter_map(|finding| finding.trace.blame())
            {
                if let Some(entry) = place.file.as_ref().zip(place.line).and_then(|(file, line)| {
                    self.resolver.source_line(writer.recording(), place.frame, file, line)
                }) {
                    writer.push(entry);
                }
            }
            analysis
        })
    }

    /// Names the frames of some sites of the main process.
    pub fn name_sites(&mut self, writer: &mut Writer, sites: impl Iterator<Item = SiteId>) {
        let recording = writer.recording();
        let stacks = sites.filter_map(|site| Some(recording.main_process()?.stack(site)));
        let frames: Vec<_> = stacks.flat_map(|stack| recording.frames_of(stack)).collect();
        self.resolve(writer, frames, Effort::Cheap);
    }

    /// Saves a recording that was made in memory, with the names that its report needs.
    pub fn save(
        mut self,
        mut writer: Writer,
        destination: Destination,
        path: &Path,
        progress: &Progress,
    ) -> Result<Analysis, Failure> {
        let analysis = self.analyse(&mut writer, progress);
        self.keep_names(&mut writer, &analysis, progress);
        let mut file = destination.begin(path);
        writer.recording().entries().for_each(|entry| file.push(entry));
        file.flush();
        file.error().map_or(Ok(analysis), |error| Err(output::unwritable(path, "-o", error)))
    }

    /// Names the stacks that someone may ask about once the binaries are gone.
    pub fn keep_names(&mut self, writer: &mut Writer, analysis: &Analysis, progress: &Progress) {
        let recording = writer.recording();
        let largest = analysis
            .summaries
            .iter()
            .flat_map(|summary| summary.largest.iter().map(|site| (summary.process, *site)));
        let findings = analysis.findings.iter().chain(&analysis.suspects);
        let sites = largest.chain(
            findings.flat_map(|finding| finding.sites.iter().map(|(site, _)| (finding.process, *site))),
        );
        let frames: Vec<_> = sites
            .flat_map(|(process, site)| recording.frames_of(recording.processes[process].stack(site)))
            .collect();
        progress.during("saving symbols", || self.resolve(writer, frames, Effort::Cheap));
    }
}
