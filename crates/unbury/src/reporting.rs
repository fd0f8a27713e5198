//! What every command that ends in a report shares: its options, and the way to an analysis.

use crate::progress::Progress;
use crate::status::Failure;
use analysis::Analysis;
use recording::{FrameId, Writer};
use std::path::PathBuf;
use symbols::{Effort, Resolver};

#[derive(clap::Args)]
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
        progress.during("reading symbols", || {
            if self.all {
                let frames = (0..writer.recording().frames.len() as u32).map(FrameId);
                self.resolve(writer, frames, Effort::Full);
            }
            let analysis = loop {
                let analysis = analysis::analyse(writer.recording());
                if !self.resolve(writer, analysis.consulted.iter().copied(), Effort::Normal) {
                    break analysis;
                }
            };
            for place in
                analysis.findings.iter().chain(&analysis.suspects).filter_map(|finding| finding.trace.blame())
            {
                if let Some(entry) = place
                    .file
                    .as_ref()
                    .zip(place.line)
                    .and_then(|(file, line)| self.resolver.source_line(file, line))
                {
                    writer.push(entry);
                }
            }
            analysis
        })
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
