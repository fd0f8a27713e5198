//! The flags of every command that gives a verdict.

use engine::gate::{GateOptions, LeakRate, SettingsFile, Size};
use engine::{Judge, JudgeOptions, Progress};
use std::path::PathBuf;

const WHAT_COUNTS: &str = "What counts";

#[derive(clap::Args)]
#[group(skip)]
struct Naming {
    /// Also look for symbols in this folder, or along a symbol path such as srv*CACHE*URL (may
    /// repeat)
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,

    /// Leave out arguments, names of users, hosts and data files, folders and source text
    #[arg(long)]
    redact: bool,
}

#[derive(clap::Args)]
#[group(skip)]
struct Gate {
    /// Do not count the stacks that this file names, in valgrind's or LeakSanitizer's syntax (may
    /// repeat)
    #[arg(long, value_name = "FILE", help_heading = WHAT_COUNTS)]
    suppressions: Vec<PathBuf>,

    /// Count only findings that this earlier JSON report, or folder of them, does not have (may
    /// repeat)
    #[arg(long, value_name = "FILE", help_heading = WHAT_COUNTS)]
    baseline: Vec<PathBuf>,

    /// Do without the baseline that unbury.toml names
    #[arg(long, conflicts_with = "baseline", help_heading = WHAT_COUNTS)]
    no_baseline: bool,

    /// Do not count a finding that is smaller, as in 4KiB
    #[arg(long, value_name = "SIZE", help_heading = WHAT_COUNTS)]
    min_size: Option<Size>,

    /// Do not count a finding that leaks more slowly, as in 1MiB/h
    #[arg(long, value_name = "RATE", help_heading = WHAT_COUNTS)]
    min_rate: Option<LeakRate>,

    /// Do not count minor findings: one-offs and trifles in installed code
    #[arg(long, help_heading = WHAT_COUNTS)]
    ignore_minor: bool,

    /// The project's settings [default: unbury.toml, in this folder or above]
    #[arg(long, value_name = "FILE", help_heading = WHAT_COUNTS)]
    config: Option<PathBuf>,

    /// Read no unbury.toml
    #[arg(long, conflicts_with = "config", help_heading = WHAT_COUNTS)]
    no_config: bool,
}

impl Gate {
    fn options(&self) -> GateOptions {
        let settings = match &self.config {
            Some(path) => SettingsFile::At(path.clone()),
            None if self.no_config => SettingsFile::None,
            None => SettingsFile::Nearest,
        };
        GateOptions {
            suppressions: self.suppressions.clone(),
            baseline: self.baseline.clone(),
            no_baseline: self.no_baseline,
            min_size: self.min_size,
            min_rate: self.min_rate,
            ignore_minor: self.ignore_minor,
            settings,
        }
    }
}

fn judge_options(naming: &Naming, gate: &Gate) -> JudgeOptions {
    JudgeOptions {
        symbols: naming.symbols.clone(),
        redact: naming.redact,
        gate: gate.options(),
        ..JudgeOptions::default()
    }
}

// The flags of a command that serves its verdict.
#[derive(clap::Args)]
#[group(skip)]
pub struct Judging {
    #[command(flatten)]
    naming: Naming,

    #[command(flatten)]
    gate: Gate,
}

impl Judging {
    pub fn options(&self) -> JudgeOptions {
        judge_options(&self.naming, &self.gate)
    }
}

// The flags of a command that ends in a report.
#[derive(clap::Args)]
#[group(skip)]
pub struct Reporting {
    /// List every stack, not only findings
    #[arg(long)]
    all: bool,

    /// Exit with 23 if there is a finding, and with 125 if unbury could not see enough
    #[arg(long)]
    fail_on_leak: bool,

    #[command(flatten)]
    naming: Naming,

    /// Print a suppression for each finding
    #[arg(long, help_heading = WHAT_COUNTS)]
    gen_suppressions: bool,

    #[command(flatten)]
    gate: Gate,
}

impl Reporting {
    pub fn judge(&self, progress: &Progress) -> engine::Result<Judge> {
        let options = JudgeOptions {
            all: self.all,
            gen_suppressions: self.gen_suppressions,
            ..judge_options(&self.naming, &self.gate)
        };
        Judge::new(&options, progress)
    }

    /// Whether the flag or the project's settings ask for a leak to fail the command.
    pub fn fails_on_leak(&self, judge: &Judge) -> bool {
        self.fail_on_leak || judge.settings().fail_on_leak
    }
}
