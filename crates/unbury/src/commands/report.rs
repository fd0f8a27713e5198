//! `unbury report`.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{reading, target, values};
use analysis::lifetimes::{self, Slice};
use recording::{Recording, Writer};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// Give the verdict on a recording, on files of perfmon, UMDH or xperf, or so far on a tracked process
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unbury report server.4121.unbury -o report.html\n  unbury report server.4121.unbury --from 10m --to 20m\n  unbury report DataCollector01.csv DataCollector02.csv\n  unbury report heap.etl"
)]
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
    options: reading::Options,
}

fn fetch(arguments: &Arguments) -> Result<Recording, Failure> {
    let (options, source) = (&arguments.options, &arguments.sources[0]);
    let file = match reading::open_all(&arguments.sources) {
        Ok(inputs) if inputs.iter().any(|input| input.kind.is_some()) => {
            return options.input.import(inputs);
        }
        inputs => inputs.and_then(|inputs| options.input.read(inputs)),
    };
    if file.is_ok() || arguments.sources.len() > 1 {
        return file;
    }
    // A program's name is often a file in this folder too.
    let Some(process) = source.to_str().map(target::find).transpose()?.flatten() else {
        return file;
    };
    super::record::replace_if_killed(process.pid, &Progress::silent());
    capture::snapshot(process.pid, !arguments.no_scan)
        .map_err(Failure::new)?
        .ok_or_else(|| {
            Failure::new(format!(
                "process {0} is not being recorded; watch it with `unbury attach {0}`",
                process.pid
            ))
        })
}

fn range(
    &Arguments { from, to, .. }: &Arguments,
    recording: &Recording,
) -> Result<Option<Slice>, Failure> {
    let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
    let (start, end) = (from.map_or(0, nanoseconds), lifetimes::duration(recording));
    let is_timed =
        |process: &recording::Process| !process.source.is_census() && !process.sites.is_empty();
    match to.map_or(end, nanoseconds) {
        _ if from.or(to).is_none() => Ok(None),
        _ if !recording.processes.iter().any(is_timed) => Err(Failure::new(
            "--from and --to need the times of allocations, which this source lacks; leave them out, or record with `unbury attach`",
        )),
        _ if start >= end => Err(Failure::new(format!(
            "the recording ends at {} s; give an earlier --from",
            end as f64 / 1e9
        ))),
        stop if stop <= start => Err(Failure::new(
            "--to is not after --from; both count from the recording's start",
        )),
        stop => Ok(Some(lifetimes::slice(recording, start, stop.min(end)))),
    }
}

pub fn execute(mut arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments
        .options
        .check(arguments.from.or(arguments.to).is_some())?;
    let (mut analyser, progress) = (
        Analyser::new(&mut arguments.options.report)?,
        Progress::default(),
    );
    let file = arguments
        .options
        .reserve(analyser.guard(), &arguments.sources)?;
    let mut writer = Writer::from(progress.during("reading the recording", || fetch(&arguments))?);
    let range = range(&arguments, writer.recording())?;
    let analysis = analysis::Analysis {
        range,
        ..analyser.analyse(&mut writer, &progress)
    };
    arguments
        .options
        .write(analyser, writer, analysis, &arguments.sources, file)
}
