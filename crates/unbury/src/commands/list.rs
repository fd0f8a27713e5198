//! `unbury list`.

use crate::status::Failure;
use crate::{output, target};
use std::io::Write;
use std::process::ExitCode;

/// Show the tracked processes, and the programs that are enabled
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury list")]
pub struct Arguments {}

pub fn execute(_: Arguments) -> Result<ExitCode, Failure> {
    let tracked = capture::tracked();
    output::to_stdout(|out| {
        if let enabled @ [_, ..] = capture::enabling::enabled().as_slice() {
            writeln!(
                out,
                "Tracked at every start: {}\n",
                report::printable(&enabled.join(", "))
            )?;
        }
        if tracked.is_empty() {
            return writeln!(out, "No process is tracked.");
        }
        writeln!(out, "{:>8}  {:>8}  COMMAND", "PID", "RECORDER")?;
        for capture::Tracked { process, recorder } in &tracked {
            let recorder = recorder.map_or("gone".into(), |pid| pid.to_string());
            writeln!(
                out,
                "{:>8}  {recorder:>8}  {}",
                process.pid,
                report::printable(&target::brief(&process.command))
            )?;
        }
        if tracked.iter().any(|one| one.recorder.is_none()) {
            writeln!(
                out,
                "\nWhere the recorder is gone, `unbury detach PID` removes the hooks and `unbury attach PID` starts afresh. If it was a background recorder, `unbury snapshot PID` goes on with its recording."
            )?;
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}
