//! The command line: one module for each command, and the exit statuses in `status`.

#![forbid(unsafe_code)]

mod commands;
mod output;
mod progress;
mod reporting;
mod status;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Finds memory leaks in native programs, and names the leak first.
#[derive(Parser)]
#[command(name = "unbury", version, after_help = "Example:\n  unbury run -- ./server --port 8080")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(commands::run::Arguments),
    Report(commands::report::Arguments),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            return status::usage(&error, std::env::args_os().nth(1).is_some_and(|word| word == "run"));
        }
    };
    let result = match cli.command {
        Command::Run(arguments) => commands::run::execute(arguments),
        Command::Report(arguments) => commands::report::execute(arguments),
    };
    result.unwrap_or_else(status::Failure::print)
}
