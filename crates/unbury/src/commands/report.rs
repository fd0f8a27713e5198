//! `unbury report`.

use crate::conclusion::Destination;
use crate::status::Failure;
use crate::{flags, itself, progress};
use engine::targets::{self, Running};
use engine::{Error, Progress, Recorded, values};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const AFTER_HELP: &str = "\
Examples:
  unbury report server.4121.unbury -o report.html
  unbury report server.4121.unbury --from 10m --to 20m
  unbury report DataCollector01.csv DataCollector02.csv
  unbury report heap.etl";

/// Give the verdict on a recording, on files of perfmon, UMDH or xperf, or so far on a tracked
/// process
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// A recording, a heap trace, one or more logs, or the id or name of a tracked process
    #[arg(required = true, value_name = "FILE|TARGET")]
    sources: Vec<PathBuf>,

    /// Count lifetimes (AIFI, AIFO, AOFI, AOFO) from this time after the recording's start
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    from: Option<Duration>,

    /// Count lifetimes up to this time after the recording's start
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    to: Option<Duration>,

    /// Do not pause a running process to scan it
    #[arg(long)]
    no_scan: bool,

    #[command(flatten)]
    flags: flags::Reading,
}

/// The process that `sources` stand for, since they could not be read as files. A program's name is
/// often a file in this folder too. If there is no such process, `unreadable` is the error.
pub fn process_instead(sources: &[PathBuf], unreadable: Error) -> engine::Result<Running> {
    if let [source] = sources
        && let Some(target) = source.to_str()
        && let Some(process) = targets::find(target)?
    {
        return Ok(process);
    }
    Err(unreadable)
}

fn fetch(arguments: &Arguments, progress: &Progress) -> engine::Result<Recorded> {
    let sources = &arguments.sources;
    let pid = match engine::open(sources, &arguments.flags.inputs.options()) {
        Ok(recorded) => return Ok(recorded),
        // It is surely another tool's file.
        Err(error @ Error::Import(_)) => return Err(error),
        Err(error) => process_instead(sources, error)?.pid,
    };
    itself::RECORDER.replace_if_killed(pid, &progress.unattended());
    engine::snapshot(pid, !arguments.no_scan)
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { flags, sources, .. } = &arguments;
    let has_range = arguments.from.is_some() || arguments.to.is_some();
    Destination::check_format(flags, has_range)?;
    let progress = progress::shown();
    let judge = flags.reporting.judge(&progress)?;
    let destination = Destination::reserve(flags, &judge, sources)?;

    let recorded = progress.during("reading the recording", || fetch(&arguments, &progress))?;
    let mut range = None;
    if has_range {
        range = Some(recorded.range(arguments.from, arguments.to)?);
    }
    let mut judged = judge.judge(recorded);
    if let Some(range) = range {
        judged.set_range(range);
    }
    destination.conclude(judged, has_range, sources)
}
