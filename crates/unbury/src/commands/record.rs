//! The background recorder that `unbury snapshot` and an enabled service start. It is not a command
//! for users.

use crate::progress;
use crate::status::Failure;
use engine::background;
use std::process::ExitCode;

/// Track a process in the background
#[derive(clap::Args)]
pub struct Arguments {
    pid: u32,

    /// The process is an enabled service that has just started
    #[arg(long)]
    service: bool,
}

pub fn execute(Arguments { pid, service }: Arguments) -> Result<ExitCode, Failure> {
    if service {
        // What this says goes to the system's journal.
        background::record_service(pid, &progress::shown())?;
    } else {
        background::record(pid, &progress::shown())?;
    }
    Ok(ExitCode::SUCCESS)
}
