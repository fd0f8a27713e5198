//! `unbury sample`.

use crate::flags::values;
use crate::status::Failure;
use crate::terminal;
use engine::{Rate, targets};
use std::process::ExitCode;

const AFTER_HELP: &str = "\
Examples:
  unbury sample mariadbd 16KiB
  unbury sample mariadbd exact";

/// Change how closely a sampled process is tracked, while it runs
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// A process id or a program's name
    target: String,

    /// The bytes between samples, `auto`, or `exact` to track every allocation from now on
    #[arg(value_name = "SIZE", value_parser = values::rate)]
    rate: Rate,
}

pub fn execute(Arguments { target, rate }: Arguments) -> Result<ExitCode, Failure> {
    let pid = targets::require(&target)?.pid;
    engine::set_rate(pid, rate)?;
    terminal::say(match rate {
        Rate::Exact => format!("every allocation of process {pid} is tracked from now on"),
        _ => format!("process {pid} is sampled at the new rate"),
    });
    Ok(ExitCode::SUCCESS)
}
