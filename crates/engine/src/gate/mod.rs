//! Which findings count.
//!
//! A gate excuses the findings that the user has accepted: by suppressions, by a baseline, or for
//! being small. They stay in the report, apart from those that decide the verdict. Its rules come
//! from [`GateOptions`], and from the project's [`Settings`] if those options ask for them.
//!
//! ```
//! # #[cfg(target_os = "linux")] {
//! # mod common { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/mod.rs")); }
//! # let _folder = common::enter_folder_with_leaky();
//! use unbury_engine::{Judge, JudgeOptions, Progress, RecordOptions, Verdict};
//!
//! std::fs::write("known.supp", "leak:AllocSmallAmount").unwrap();
//! let mut options = JudgeOptions::default();
//! options.gate.suppressions.push("known.supp".into());
//! let judge = Judge::new(&options, &Progress::none())?;
//!
//! let recorded = unbury_engine::run(&["./leaky"], &RecordOptions::default(), &Progress::none())?;
//! let judged = judge.judge(recorded);
//! assert_eq!(judged.verdict(), Verdict::Clean);
//! assert_eq!(judged.analysis().gate.suppressed().bytes, 40);
//! # }
//! # Ok::<(), unbury_engine::Error>(())
//! ```

mod baseline;
mod files;
mod settings;
mod thresholds;

pub use analysis::suppressions::Suppressions;
pub use files::{is_trusted, read_suppressions, read_text};
pub use settings::{Settings, SettingsFile};
pub use thresholds::{LeakRate, Size};

use crate::error::Result;
use crate::output::Guard;
use crate::progress::Progress;
use analysis::gate::Gate;
use std::path::PathBuf;

/// What the user has accepted. By default that is nothing.
///
/// Suppressions add to those of the project's settings, and the other fields replace theirs.
#[derive(Clone, Debug, Default)]
pub struct GateOptions {
    /// Files that name stacks, in valgrind's or LeakSanitizer's syntax.
    pub suppressions: Vec<PathBuf>,
    /// Earlier JSON reports, or folders of them, whose findings are known.
    pub baseline: Vec<PathBuf>,
    /// Whether to do without the baseline that the settings name.
    pub no_baseline: bool,
    /// A finding that is smaller does not count.
    pub min_size: Option<Size>,
    /// Nor does one that leaks more slowly.
    pub min_rate: Option<LeakRate>,
    /// Whether one-offs and trifles in installed code do not count.
    pub ignore_minor: bool,
    /// Where the project's settings are.
    pub settings: SettingsFile,
}

impl GateOptions {
    fn baseline<'a>(&'a self, settings: &'a Settings) -> &'a [PathBuf] {
        if self.no_baseline || !self.baseline.is_empty() {
            &self.baseline
        } else {
            &settings.baseline
        }
    }

    fn suppressions(&self, settings: &Settings) -> Vec<PathBuf> {
        [self.suppressions.as_slice(), &settings.suppressions].concat()
    }

    /// What keeps outputs off the files that the gate reads.
    pub(crate) fn guard(&self, settings: &Settings) -> Guard {
        let mut guard = Guard::default();
        guard.protect("the project's settings", &settings.file);
        guard.protect("a file of suppressions", self.suppressions(settings));
        guard.protect(
            "the baseline (to make it anew, give --no-baseline)",
            baseline::reports(self.baseline(settings)),
        );
        guard
    }

    /// Reads the files that these options and the settings name.
    pub(crate) fn read(&self, settings: &Settings, progress: &Progress) -> Result<Gate> {
        let suppressions = read_suppressions(&self.suppressions(settings), progress)?;
        let baseline = match self.baseline(settings) {
            [] => None,
            paths => Some(baseline::read(paths)?),
        };
        let min_size = self.min_size.or(settings.min_size);
        let min_rate = self.min_rate.or(settings.min_rate);
        Ok(Gate {
            suppressions,
            baseline,
            min_size: min_size.map_or(0, |size| size.0),
            min_rate: min_rate.map_or(0.0, LeakRate::bytes_per_second),
            ignores_minor: self.ignore_minor || settings.ignore_minor,
            writes_suppressions: false,
        })
    }
}
