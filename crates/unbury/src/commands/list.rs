//! `unbury list`.

use crate::status::Failure;
use crate::terminal;
use engine::enabling;
use engine::targets::{self, Tracked};
use report::printable;
use std::io::{self, Write};
use std::process::ExitCode;

const WITHOUT_RECORDER: &str = "Where the recorder is gone, `unbury detach PID` removes the hooks \
    and `unbury attach PID` starts afresh. If it was a background recorder, `unbury snapshot PID` \
    goes on with its recording.";

/// Show the tracked processes, and the programs that are enabled
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury list")]
pub struct Arguments {}

fn write(enabled: &[String], tracked: &[Tracked], out: &mut dyn Write) -> io::Result<()> {
    if !enabled.is_empty() {
        let names = printable(&enabled.join(", "));
        writeln!(out, "Tracked at every start: {names}\n")?;
    }
    if tracked.is_empty() {
        return writeln!(out, "No process is tracked.");
    }
    writeln!(out, "{:>8}  {:>8}  COMMAND", "PID", "RECORDER")?;
    for Tracked { process, recorder } in tracked {
        let recorder = recorder.map_or("gone".into(), |pid| pid.to_string());
        let command = printable(&targets::brief(process));
        writeln!(out, "{:>8}  {recorder:>8}  {command}", process.pid)?;
    }
    if tracked.iter().any(|one| one.recorder.is_none()) {
        writeln!(out, "\n{WITHOUT_RECORDER}")?;
    }
    Ok(())
}

pub fn execute(_: Arguments) -> Result<ExitCode, Failure> {
    terminal::to_stdout(|out| write(&enabling::enabled(), &targets::tracked(), out))?;
    Ok(ExitCode::SUCCESS)
}
