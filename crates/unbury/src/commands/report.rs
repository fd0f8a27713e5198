//! `unbury report`.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{reading, target};
use recording::{Recording, Writer};
use std::path::PathBuf;
use std::process::ExitCode;

/// Give the verdict on a recording, on files of perfmon, UMDH or xperf, or so far on a tracked process
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unbury report server.4121.unbury -o report.json\n  unbury report DataCollector01.csv DataCollector02.csv\n  unbury report heap.etl"
)]
pub struct Arguments {
    /// A recording, a heap trace, one or more logs, or the id or name of a tracked process
    #[arg(required = true, value_name = "FILE|TARGET")]
    sources: Vec<PathBuf>,

    /// Do not pause a running process to scan it
    #[arg(long)]
    no_scan: bool,

    #[command(flatten)]
    options: reading::Options,
}

fn fetch(arguments: &Arguments) -> Result<Recording, Failure> {
    let (options, source) = (&arguments.options, &arguments.sources[0]);
    let file = match options.open(&arguments.sources) {
        Ok(inputs) if inputs.iter().any(|input| input.kind.is_some()) => return options.import(inputs),
        Ok(mut inputs) if inputs.len() == 1 => reading::read(inputs.remove(0)),
        Ok(_) => Err(Failure::new(
            "only perfmon logs and UMDH logs are read together; report on one recording, or compare snapshots with `unbury diff`",
        )),
        Err(failure) => Err(failure),
    };
    if file.is_ok() || arguments.sources.len() > 1 {
        return file;
    }
    // A program's name is often a file in this folder too.
    let Some(process) = source.to_str().map(target::find).transpose()?.flatten() else {
        return file;
    };
    capture::snapshot(process.pid, !arguments.no_scan).map_err(Failure::new)?.ok_or_else(|| {
        Failure::new(format!(
            "process {0} is not being recorded; watch it with `unbury attach {0}`",
            process.pid
        ))
    })
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (mut analyser, progress) = (Analyser::new(&arguments.options.report)?, Progress::default());
    let mut writer = Writer::from(progress.during("reading the recording", || fetch(&arguments))?);
    let analysis = analyser.analyse(&mut writer, &progress);
    arguments.options.write(writer.recording(), &analysis, &arguments.sources)
}
