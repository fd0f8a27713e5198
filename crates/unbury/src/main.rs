//! The command line: flags, the terminal and exit statuses. The work is the `engine` crate's.
//!
//! Each module in `commands` turns its `flags` into the engine's options, and calls it. What the
//! engine says meanwhile goes through `progress` to the `terminal`. A command returns a status or
//! a failure, and `status` has what each of those means. `http` serves `view` and `serve`.

#![forbid(unsafe_code)]

mod commands;
mod conclusion;
mod flags;
mod http;
mod itself;
mod progress;
mod slips;
mod status;
mod terminal;
mod threads;

use clap::{CommandFactory, Parser, Subcommand};
use engine::host::Allocator;
use status::Failure;
use std::ffi::OsString;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator::new(status::out_of_memory);

/// Finds memory leaks in native programs, and names the leak first.
#[derive(Parser)]
#[command(
    name = "unbury",
    version,
    after_help = "Example:\n  unbury run -- ./server --port 8080"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(commands::run::Arguments),
    Attach(commands::attach::Arguments),
    Snapshot(commands::snapshot::Arguments),
    Diff(commands::diff::Arguments),
    Detach(commands::detach::Arguments),
    Sample(commands::sample::Arguments),
    Enable(commands::enable::Enable),
    Disable(commands::enable::Disable),
    List(commands::list::Arguments),
    Watch(commands::watch::Arguments),
    Report(commands::report::Arguments),
    View(commands::view::Arguments),
    Serve(commands::serve::Arguments),
    Doctor(commands::doctor::Arguments),
    Umdh(commands::umdh::Arguments),
    Gflags(commands::gflags::Arguments),
    Valgrind(commands::valgrind::Arguments),
    #[command(hide = true)]
    Launch(commands::launch::Arguments),
    #[command(hide = true)]
    Record(commands::record::Arguments),
    #[command(hide = true)]
    Manuals(commands::manuals::Arguments),
}

/// Says what is wrong with the arguments, or prints the help that they ask for.
fn refuse(error: &clap::Error, arguments: &[OsString]) -> ExitCode {
    let is_run = arguments.get(1).is_some_and(|word| word == "run");
    match slips::explain(error, arguments) {
        Some(failure) if is_run => failure.in_run().print(),
        Some(failure) => failure.print(),
        None => status::usage(error, is_run),
    }
}

fn main() -> ExitCode {
    let arguments = itself::arguments();
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => return refuse(&error, &arguments),
    };
    if matches!(
        cli.command,
        Command::Run(_) | Command::Valgrind(_) | Command::Launch(_)
    ) {
        status::leave_small_statuses_to_the_program();
    }
    let result = match cli.command {
        Command::Run(arguments) => commands::run::execute(arguments),
        Command::Attach(arguments) => commands::attach::execute(arguments),
        Command::Snapshot(arguments) => commands::snapshot::execute(arguments),
        Command::Diff(arguments) => commands::diff::execute(arguments),
        Command::Detach(arguments) => commands::detach::execute(arguments),
        Command::Sample(arguments) => commands::sample::execute(arguments),
        Command::List(arguments) => commands::list::execute(arguments),
        Command::Report(arguments) => commands::report::execute(arguments),
        Command::View(arguments) => commands::view::execute(arguments),
        Command::Serve(arguments) => commands::serve::execute(arguments),
        Command::Doctor(arguments) => commands::doctor::execute(arguments),
        Command::Umdh(arguments) => commands::umdh::execute(arguments),
        Command::Enable(arguments) => commands::enable::enable(arguments),
        Command::Disable(arguments) => commands::enable::disable(arguments),
        Command::Watch(arguments) => commands::watch::execute(arguments),
        Command::Gflags(arguments) => commands::gflags::execute(arguments),
        Command::Valgrind(arguments) => commands::valgrind::execute(arguments),
        Command::Launch(arguments) => commands::launch::execute(arguments),
        Command::Record(arguments) => commands::record::execute(arguments),
        Command::Manuals(arguments) => commands::manuals::execute(arguments, Cli::command()),
    };
    result.unwrap_or_else(Failure::print)
}

#[cfg(test)]
#[path = "../tests/common/manual.rs"]
mod manual;

#[cfg(test)]
mod tests {
    use super::*;
    use clap::error::ErrorKind;

    #[test]
    fn every_command_in_the_manual_parses() {
        for example in manual::examples() {
            let Err(error) = Cli::try_parse_from(&example.words) else {
                continue;
            };
            let asks_for_help = error.kind() == ErrorKind::DisplayHelp;
            // Running text may name a command without its arguments.
            let is_only_named =
                !example.is_in_block && error.kind() == ErrorKind::MissingRequiredArgument;
            assert!(
                asks_for_help || is_only_named,
                "{}: {}\n{error}",
                example.page,
                example.line
            );
        }
    }
}
