//! `unbury sample`.

use crate::status::Failure;
use crate::{output, target, watching};
use capture::Rate;
use std::process::ExitCode;

/// Change how closely a sampled process is tracked, while it runs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  unbury sample mariadbd 16KiB\n  unbury sample mariadbd exact")]
pub struct Arguments {
    /// A process id or a program's name
    target: String,

    /// The bytes between samples, `auto`, or `exact` to track every allocation from now on
    #[arg(value_name = "SIZE", value_parser = watching::rate)]
    rate: Rate,
}

pub fn execute(Arguments { target, rate }: Arguments) -> Result<ExitCode, Failure> {
    let pid = target::require(&target)?.pid;
    if !capture::set_rate(pid, rate).map_err(Failure::new)? {
        return Err(Failure::new(format!(
            "process {pid} is not being recorded; start with `unbury attach --sample {pid}`"
        )));
    }
    output::say(&match rate {
        Rate::Exact => format!("every allocation of process {pid} is tracked from now on"),
        _ => format!("process {pid} is sampled at the new rate"),
    });
    Ok(ExitCode::SUCCESS)
}
