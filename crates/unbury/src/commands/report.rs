//! `unbury report`.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{reading, target};
use recording::{Recording, Writer};
use std::path::PathBuf;
use std::process::ExitCode;

/// Give the verdict on a recording, or so far on a tracked process
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury report server.4121.unbury -o report.json")]
pub struct Arguments {
    /// A recording, or the id or name of a tracked process
    #[arg(value_name = "FILE|TARGET")]
    source: PathBuf,

    /// Do not pause a running process to scan it
    #[arg(long)]
    no_scan: bool,

    #[command(flatten)]
    options: reading::Options,
}

fn fetch(arguments: &Arguments) -> Result<Recording, Failure> {
    let file = match arguments.options.read(&arguments.source) {
        Ok(recording) => return Ok(recording),
        Err(failure) => failure,
    };
    // A program's name is often a file in this folder too.
    let Some(process) = arguments.source.to_str().map(target::find).transpose()?.flatten() else {
        return Err(file);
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
    arguments.options.write(writer.recording(), &analysis, &arguments.source.to_string_lossy())
}
