//! The flags and the files that say which findings count.

mod baseline;
mod files;
mod runner;
mod settings;
mod thresholds;

pub use files::{is_trusted, read, suppressions};
pub use runner::is_listing_tests;
pub use settings::Settings;

use crate::output::Guard;
use crate::status::Failure;
use analysis::gate::Gate;
use std::path::PathBuf;
use thresholds::Rate;
pub use thresholds::Size;

pub const HEADING: &str = "What counts";

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Options {
    /// Do not count the stacks that this file names, in valgrind's or LeakSanitizer's syntax (may repeat)
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    suppressions: Vec<PathBuf>,

    /// Count only findings that this earlier JSON report, or folder of them, does not have (may repeat)
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    baseline: Vec<PathBuf>,

    /// Do without the baseline that unbury.toml names
    #[arg(long, conflicts_with = "baseline", help_heading = HEADING)]
    no_baseline: bool,

    /// Do not count a finding that is smaller, as in 4KiB
    #[arg(long, value_name = "SIZE", help_heading = HEADING)]
    min_size: Option<Size>,

    /// Do not count a finding that leaks more slowly, as in 1MiB/h
    #[arg(long, value_name = "RATE", help_heading = HEADING)]
    min_rate: Option<Rate>,

    /// Do not count minor findings: one-offs and trifles in installed code
    #[arg(long, help_heading = HEADING)]
    ignore_minor: bool,

    /// The project's settings [default: unbury.toml, in this folder or above]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    config: Option<PathBuf>,

    /// Read no unbury.toml
    #[arg(long, conflicts_with = "config", help_heading = HEADING)]
    no_config: bool,
}

impl Options {
    pub fn settings(&self) -> Result<Settings, Failure> {
        let path = self.config.clone().or_else(|| {
            if self.no_config {
                None
            } else {
                settings::find()
            }
        });
        path.map_or(Ok(Settings::default()), |path| settings::read(&path))
    }

    fn baseline<'a>(&'a self, settings: &'a Settings) -> &'a [PathBuf] {
        if self.no_baseline || !self.baseline.is_empty() {
            &self.baseline
        } else {
            &settings.baseline
        }
    }

    /// What keeps outputs off the files that the gate reads.
    pub fn guard(&self, settings: &Settings) -> Guard {
        let mut guard = Guard::default();
        guard.protect("the project's settings", &settings.file);
        guard.protect(
            "a file of suppressions",
            self.suppressions.iter().chain(&settings.suppressions),
        );
        let baseline = baseline::reports(self.baseline(settings));
        guard.protect(
            "the baseline (to make it anew, give --no-baseline)",
            baseline,
        );
        guard
    }

    /// Suppressions add to those of the settings, and the other flags replace theirs.
    pub fn gate(&self, settings: &Settings) -> Result<Gate, Failure> {
        let baseline = self.baseline(settings);
        Ok(Gate {
            suppressions: suppressions(self.suppressions.iter().chain(&settings.suppressions))?,
            baseline: (!baseline.is_empty())
                .then(|| baseline::read(baseline))
                .transpose()?,
            min_size: self.min_size.or(settings.min_size).map_or(0, |size| size.0),
            min_rate: self
                .min_rate
                .or(settings.min_rate)
                .map_or(0.0, |rate| rate.bytes_per_second),
            ignores_minor: self.ignore_minor || settings.ignore_minor,
            writes_suppressions: false,
        })
    }
}
