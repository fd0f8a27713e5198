//! What every command that ends in a report shares: its options, and the way to an analysis.

use crate::gate::{self, Settings};
use crate::output::{Guard, Output};
use crate::progress::Progress;
use crate::status::Failure;
use analysis::gate::Gate;
use analysis::{Analysis, Trace};
use recording::{FrameId, Origin, Recording, SiteId, Writer};
use report::units::size;
use std::collections::BTreeSet;
use std::path::PathBuf;
use symbols::{Download, Effort, NoSuchFolder, Resolver, Sources};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// List every stack, not only findings
    #[arg(long)]
    pub all: bool,

    /// Exit with 23 if there is a finding, and with 125 if unbury could not see enough
    #[arg(long)]
    pub fail_on_leak: bool,

    /// Also look for symbols in this folder, or along a symbol path such as srv*CACHE*URL (may repeat)
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,

    /// Leave out arguments, names of users, hosts and data files, folders and source text
    #[arg(long)]
    pub redact: bool,

    /// Whether the project's settings ask for silence on a clean run.
    #[arg(skip)]
    pub quiet: bool,

    /// Print a suppression for each finding
    #[arg(long, help_heading = gate::HEADING)]
    gen_suppressions: bool,

    #[command(flatten)]
    gate: gate::Options,
}

/// Adds names to a recording as its analysis asks for them.
pub struct Analyser {
    resolver: Resolver,
    all: bool,
    redacts: bool,
    gate: Gate,
    /// Knows the files that it has read.
    guard: Guard,
}

impl Default for Analyser {
    fn default() -> Self {
        Self::of(Sources::default(), false)
    }
}

impl Analyser {
    fn of(sources: Sources, redacts: bool) -> Self {
        let resolver = Resolver::new(
            sources
                .with_containers(capture::reach)
                .with_kept_files(capture::kept_files),
        );
        Analyser {
            resolver,
            all: false,
            redacts,
            gate: Gate::default(),
            guard: Guard::default(),
        }
    }

    /// Also completes the options from the project's settings.
    pub fn new(options: &mut Options) -> Result<Self, Failure> {
        let (mut analyser, settings) =
            Self::gated(&options.symbols, options.redact, &options.gate)?;
        (analyser.all, analyser.gate.writes_suppressions) = (options.all, options.gen_suppressions);
        options.fail_on_leak |= settings.fail_on_leak;
        options.quiet = settings.quiet;
        options.redact = analyser.redacts;
        Ok(analyser)
    }

    /// One that follows these options and the project's settings, and those settings.
    pub fn gated(
        symbols: &[PathBuf],
        redacts: bool,
        options: &gate::Options,
    ) -> Result<(Self, Settings), Failure> {
        let settings = options.settings()?;
        let analyser = Self::with(
            &[symbols, &settings.symbols].concat(),
            redacts || settings.redact,
        )?;
        let guard = options.guard(&settings);
        Ok((
            Analyser {
                gate: options.gate(&settings)?,
                guard,
                ..analyser
            },
            settings,
        ))
    }

    /// What keeps outputs off the settings, suppressions and baselines.
    pub fn guard(&self) -> Guard {
        self.guard.clone()
    }

    pub fn redacts(&self) -> bool {
        self.redacts
    }

    pub fn with(symbols: &[PathBuf], redacts: bool) -> Result<Self, Failure> {
        let sources = Sources::new(symbols, |name| std::env::var_os(name));
        let sources = sources.map_err(|NoSuchFolder(missing)| {
            Failure::new(format!(
                "{}: no such folder; --symbols takes the folder that holds debug files, or srv*CACHE*URL",
                missing.display()
            ))
        })?;
        Ok(Self::of(sources, redacts))
    }

    /// Shows progress while `work` reads symbols, and perhaps downloads them.
    fn reading<T>(&mut self, progress: &Progress, work: impl FnOnce(&mut Self) -> T) -> T {
        let downloads = self.resolver.downloads();
        progress.during_with(
            "reading symbols",
            move || downloads.current().map(describe),
            || work(self),
        )
    }

    fn resolve(
        &mut self,
        writer: &mut Writer,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
    ) {
        let entries = self.resolver.resolve(writer.recording(), frames, effort);
        entries.into_iter().for_each(|entry| writer.push(entry));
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
            self.reading(progress, |this| this.resolve(writer, frames, Effort::Full));
        }
        let mut analysis = self.settle(writer, progress, analyse, true);
        let shown = traces(&analysis).flat_map(shown_frames);
        let mut missing = self.resolver.missing(writer.recording(), shown);
        for spot in &mut missing {
            // It may quote the address of a symbol server.
            spot.message = recording::secrets::mask_sentence(&spot.message);
        }
        analysis
            .blind_spots
            .extend(missing.into_iter().map(analysis::Note::Recorded));
        analysis
    }

    /// The same for a live view: whatever `--all` says, and without waiting for a symbol server.
    pub fn analyse_only(
        &mut self,
        writer: &mut Writer,
        progress: &Progress,
        analyse: impl FnMut(&Recording) -> Analysis,
    ) -> Analysis {
        self.settle(writer, progress, analyse, false)
    }

    /// Analyses and resolves in turn, until there are no new names.
    fn settle(
        &mut self,
        writer: &mut Writer,
        progress: &Progress,
        mut analyse: impl FnMut(&Recording) -> Analysis,
        waits: bool,
    ) -> Analysis {
        self.reading(progress, |Analyser { resolver, gate, .. }| {
            let learns = |resolver: &mut Resolver,
                          writer: &mut Writer,
                          frames: BTreeSet<FrameId>,
                          effort| {
                let entries = match waits {
                    true => resolver.resolve(writer.recording(), frames, effort),
                    false => resolver.resolve_at_once(writer.recording(), frames, effort),
                };
                entries.into_iter().map(|entry| writer.push(entry)).count() > 0
            };
            loop {
                let mut analysis = analyse(writer.recording());
                if learns(resolver, writer, analysis.consulted.clone(), Effort::Normal) {
                    continue;
                }
                // Ids, a baseline and what is minor all depend on these lines.
                let known_lines = writer.recording().source_lines.len();
                let findings = analysis.findings.iter().chain(&analysis.suspects);
                for place in findings.filter_map(|finding| finding.trace.blame()) {
                    if let Some(entry) =
                        place
                            .file
                            .as_ref()
                            .zip(place.line)
                            .and_then(|(file, line)| {
                                resolver.source_line(writer.recording(), place.frame, file, line)
                            })
                    {
                        writer.push(entry);
                    }
                }
                if writer.recording().source_lines.len() > known_lines {
                    continue;
                }
                let matched = gate.apply(writer.recording(), &mut analysis);
                if !learns(resolver, writer, matched, Effort::Full) {
                    break analysis;
                }
            }
        })
    }

    /// Names these frames as fully as their debug files allow.
    pub fn name_fully(
        &mut self,
        writer: &mut Writer,
        progress: &Progress,
        frames: BTreeSet<FrameId>,
    ) {
        self.reading(progress, |this| this.resolve(writer, frames, Effort::Full));
    }

    /// Names the frames of some sites of the main process.
    pub fn name_sites(&mut self, writer: &mut Writer, sites: impl Iterator<Item = SiteId>) {
        let recording = writer.recording();
        let stacks = sites.filter_map(|site| Some(recording.main_process()?.stack(site)));
        let frames: Vec<_> = stacks
            .flat_map(|stack| recording.frames_of(stack))
            .collect();
        self.resolve(writer, frames, Effort::Cheap);
    }

    /// Names every frame that costs little to name.
    pub fn name_all(&mut self, writer: &mut Writer, progress: &Progress) {
        let frames = (0..writer.recording().frames.len() as u32).map(FrameId);
        self.reading(progress, |this| this.resolve(writer, frames, Effort::Cheap));
    }

    /// With `--redact`, redacts the analysis and returns the recording to show with it.
    pub fn redacted(&self, recording: &Recording, analysis: &mut Analysis) -> Option<Recording> {
        let mut copy = self.redacts.then(|| recording.clone())?;
        report::redact(&mut copy, analysis);
        Some(copy)
    }

    /// Saves a recording that was made in memory, with the names that its report needs. Returns the
    /// file's name.
    pub fn save(
        &mut self,
        writer: &mut Writer,
        output: Output,
        progress: &Progress,
    ) -> Result<PathBuf, Failure> {
        let analysis = self.analyse(writer, progress);
        self.save_analysed(writer, &analysis, output, progress)
    }

    /// The same for one that this analyser has analysed.
    pub fn save_analysed(
        &mut self,
        writer: &mut Writer,
        analysis: &Analysis,
        output: Output,
        progress: &Progress,
    ) -> Result<PathBuf, Failure> {
        self.keep_names(writer, analysis, progress);
        output.write(|out| recording::file::write(writer.recording(), out))
    }

    /// Names the stacks that someone may ask about once the binaries are gone.
    pub fn keep_names(&mut self, writer: &mut Writer, analysis: &Analysis, progress: &Progress) {
        if self.redacts {
            // Without its folders, a recording cannot find its symbols later.
            return self.name_all(writer, progress);
        }
        let recording = writer.recording();
        let largest = analysis
            .summaries
            .iter()
            .flat_map(|summary| summary.largest.iter().map(|site| (summary.process, *site)));
        let excused = analysis.gate.excused.iter().map(|excused| &excused.finding);
        let findings = analysis
            .findings
            .iter()
            .chain(&analysis.suspects)
            .chain(excused);
        let sites = largest.chain(findings.flat_map(|finding| {
            finding
                .heap_sites()
                .iter()
                .map(|(site, _)| (finding.process, *site))
        }));
        // A container's files cannot be asked later.
        let is_contained = Vec::from_iter(recording.modules.iter().map(symbols::is_contained));
        let contained = (0..recording.frames.len() as u32)
            .map(FrameId)
            .filter(|frame| {
                recording.frames[frame.index()]
                    .module
                    .is_some_and(|id| is_contained[id.index()])
            });
        let frames: Vec<_> = sites
            .flat_map(|(process, site)| {
                recording.frames_of(recording.processes[process].stack(site))
            })
            .chain(contained)
            .collect();
        progress.during("saving symbols", || {
            self.resolve(writer, frames, Effort::Cheap)
        });
    }
}

fn describe(
    Download {
        name,
        received,
        total,
    }: Download,
) -> String {
    match total {
        Some(total) => format!("downloading {name}, {} of {}", size(received), size(total)),
        None if received > 0 => format!("downloading {name}, {}", size(received)),
        None => format!("asking a symbol server for {name}"),
    }
}

/// The stacks that a report shows.
fn traces(analysis: &Analysis) -> impl Iterator<Item = &Trace> {
    let outstanding = analysis
        .summaries
        .iter()
        .flat_map(|summary| &summary.outstanding);
    let findings = analysis.findings.iter().chain(&analysis.suspects);
    findings
        .map(|finding| &finding.trace)
        .chain(outstanding.map(|(_, trace)| trace))
}

fn shown_frames(trace: &Trace) -> impl Iterator<Item = FrameId> {
    let (inner, outer) = trace.places.split_at(trace.blamed.min(trace.places.len()));
    let is_shown = |place: &&analysis::Place| place.origin != Origin::Runtime;
    let outer = outer
        .iter()
        .filter(is_shown)
        .take(1 + report::text::CALLERS);
    inner
        .iter()
        .filter(is_shown)
        .chain(outer)
        .map(|place| place.frame)
}
