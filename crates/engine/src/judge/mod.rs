//! From a recording to a verdict.
//!
//! Symbols are expensive, so nothing is named in advance. The analysis says which frames it looked
//! at, `naming` names those, and the two take turns until the analysis asks for nothing new.
//! `frames` lists the other frames that a report or a saved recording needs, and `saving`
//! writes those.

mod frames;
mod judged;
mod names;
mod naming;
mod saving;

pub use judged::Judged;
pub(crate) use names::Names;

use crate::error::{Error, Result};
use crate::files::Snapshots;
use crate::gate::{GateOptions, Settings};
use crate::output::Guard;
use crate::progress::Progress;
use crate::recorded::Recorded;
use analysis::Analysis;
use analysis::gate::Gate;
use recording::Recording;
use std::path::PathBuf;
use symbols::{NoSuchFolder, Resolver, Sources};

/// How to judge, and what reports show.
#[derive(Clone, Debug, Default)]
pub struct JudgeOptions {
    /// More folders with debug files, or symbol paths such as `srv*CACHE*URL`.
    pub symbols: Vec<PathBuf>,
    /// Whether to leave out arguments, names of users, hosts and data files, folders and source
    /// text.
    pub redact: bool,
    /// Whether reports list every stack, and not only findings.
    pub all: bool,
    /// Whether the text report gives a suppression for each finding.
    pub gen_suppressions: bool,
    /// Which findings count.
    pub gate: GateOptions,
}

/// Names the stacks of one recording, and gives the verdict on it.
///
/// The default one excuses no finding, and tells nobody of its progress.
pub struct Judge {
    resolver: Resolver,
    gate: Gate,
    settings: Settings,
    /// Knows the files that it has read.
    guard: Guard,
    progress: Progress,
    all: bool,
    redacts: bool,
}

impl Default for Judge {
    fn default() -> Self {
        Self::with_sources(Sources::default())
    }
}

impl Judge {
    fn with_sources(sources: Sources) -> Self {
        let sources = sources
            .with_containers(capture::reach)
            .with_kept_files(capture::kept_files);
        Judge {
            resolver: Resolver::new(sources),
            gate: Gate::default(),
            settings: Settings::default(),
            guard: Guard::default(),
            progress: Progress::none(),
            all: false,
            redacts: false,
        }
    }

    /// Reads the settings, suppressions and baselines that the options name. Symbols are also
    /// looked for where the environment says, as in `DEBUGINFOD_URLS` and `_NT_SYMBOL_PATH`.
    pub fn new(options: &JudgeOptions, progress: &Progress) -> Result<Self> {
        let settings = options.gate.settings.read(progress)?;
        let symbol_paths = [options.symbols.as_slice(), &settings.symbols].concat();
        let sources = Sources::new(&symbol_paths, |name| std::env::var_os(name))
            .map_err(|NoSuchFolder(path)| Error::NoSymbolFolder { path })?;
        let mut gate = options.gate.read(&settings, progress)?;
        gate.writes_suppressions = options.gen_suppressions;
        Ok(Judge {
            gate,
            guard: options.gate.guard(&settings),
            progress: progress.clone(),
            all: options.all,
            redacts: options.redact || settings.redact,
            settings,
            ..Self::with_sources(sources)
        })
    }

    /// The same judge, which tells `progress` from now on.
    pub fn with_progress(mut self, progress: &Progress) -> Self {
        self.set_progress(progress.clone());
        self
    }

    pub(crate) fn set_progress(&mut self, progress: Progress) {
        self.progress = progress;
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The project's settings, some of which only the caller can follow.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What keeps outputs off the settings, suppressions and baselines.
    pub fn guard(&self) -> Guard {
        self.guard.clone()
    }

    /// Whether the options or the settings ask for redaction.
    pub fn redacts(&self) -> bool {
        self.redacts
    }

    /// Finds the leaks in a recording.
    pub fn judge(self, recorded: Recorded) -> Judged {
        self.judge_with(recorded, analysis::analyse)
    }

    /// Finds what leaked between the first and the last of some snapshots.
    pub fn diff(self, snapshots: Snapshots) -> Judged {
        let earlier = snapshots.earlier;
        let newest = Recorded::from(snapshots.newest);
        if earlier.is_empty() {
            return self.judge(newest);
        }
        self.judge_with(newest, |newest| {
            analysis::diff(&Vec::from_iter(earlier.iter().chain([newest])))
        })
    }

    /// As [`Judge::judge`], with another analysis.
    pub(crate) fn judge_with(
        mut self,
        recorded: Recorded,
        analyse: impl FnMut(&Recording) -> Analysis,
    ) -> Judged {
        let mut writer = recorded.writer;
        let analysis = self.analyse(&mut writer, analyse);
        Judged::new(self, writer, analysis)
    }
}
