//! `unbury umdh`.

mod flags;

use crate::status::Failure;
use crate::{itself, progress, terminal};
use engine::output::{Access, Guard, Output};
use engine::targets;
use engine::umdh::{Comparison, Log};
use flags::Flags;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

/// Take and compare snapshots with UMDH's flags and formats, for existing scripts
#[derive(clap::Args)]
#[command(disable_help_flag = true, override_help = flags::HELP)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

fn reserve(guard: &mut Guard, path: Option<&Path>, flag: &str) -> engine::Result<Option<Output>> {
    path.map(|path| guard.reserve(path, flag, Access::Usual))
        .transpose()
}

/// Writes to the file, or else to stdout.
fn write(
    file: Option<Output>,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    if let Some(file) = file {
        file.write(content)?;
    } else {
        terminal::to_stdout(content)?;
    }
    Ok(())
}

fn snapshot(flags: &Flags, target: &str) -> Result<(), Failure> {
    let process = targets::require(target)?;
    let pid = process.pid;
    let mut guard = Guard::default();
    guard.protect_process(&process);
    let file = reserve(&mut guard, flags.output.as_deref(), "-f:")?;
    let diagnostics = reserve(&mut guard, flags.diagnostics.as_deref(), "-v:")?;

    let progress = progress::shown();
    let snapshot = itself::RECORDER.snapshot(pid, flags.only_lost, &progress)?;
    if snapshot.is_first {
        terminal::say(format!(
            "process {pid} is now tracked, so its logs list what it allocates from here on. \
             Stop with `unbury detach {pid}`."
        ));
    }
    let log = Log::of(&snapshot.recorded, pid, flags.only_lost, &progress)?;
    write(file, |out| log.write(out))?;

    let live = log.live();
    let summary = format!(
        "process {pid} has {} bytes in {} tracked blocks, from {} stacks",
        live.bytes,
        live.blocks,
        log.stacks()
    );
    if let Some(file) = diagnostics {
        file.write(|out| writeln!(out, "{summary}"))?;
    } else if flags.is_verbose {
        terminal::say(summary);
    }
    Ok(())
}

fn compare(flags: &Flags) -> Result<(), Failure> {
    let mut guard = Guard::default();
    guard.protect("one of the logs", &flags.logs);
    let file = reserve(&mut guard, flags.output.as_deref(), "-f:")?;
    let comparison = Comparison::of(&flags.logs, &progress::shown())?;
    write(file, |out| comparison.write(flags.is_decimal, out))
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let flags = Flags::parse(arguments.words)?;
    if flags.wants_help {
        terminal::print(flags::HELP)?;
        return Ok(ExitCode::SUCCESS);
    }
    match (&flags.target, flags.logs.len()) {
        (Some(target), 0) => snapshot(&flags, target)?,
        (None, 1 | 2) => compare(&flags)?,
        _ => {
            return Err(Failure::new(
                "give -p:PID to take a snapshot, or one or two logs to compare; \
                 `unbury diff` takes more",
            ));
        }
    }
    Ok(ExitCode::SUCCESS)
}
