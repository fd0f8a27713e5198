//! The command line: one module for each command, and the exit statuses in `status`.

#![forbid(unsafe_code)]

mod commands;
mod format;
mod gate;
mod http;
mod live;
mod output;
mod progress;
mod reading;
mod reporting;
mod results;
mod screen;
mod slips;
mod status;
mod target;
mod threads;
mod values;
mod watching;

use clap::{CommandFactory, Parser, Subcommand};
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: capture::Allocator = capture::Allocator::new(status::out_of_memory);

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

/// The tools whose place a copy or a link of the program takes, if it has their name.
const TOOLS: [&str; 3] = ["umdh", "gflags", "valgrind"];

/// Set when the program starts itself, and then takes its own commands whatever its name.
const AS_ITSELF: &str = "UNBURY_AS_ITSELF";

fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let name = arguments
        .first()
        .and_then(|program| Path::new(program).file_stem());
    if let Some(tool) = TOOLS
        .into_iter()
        .find(|tool| name.is_some_and(|name| name.eq_ignore_ascii_case(tool)))
        && std::env::var_os(AS_ITSELF).is_none()
    {
        arguments.insert(1, tool.into());
    }
    arguments
}

fn main() -> ExitCode {
    let arguments = arguments();
    let is_run = arguments.get(1).is_some_and(|word| word == "run");
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            return match slips::explain(&error, &arguments) {
                Some(failure) if is_run => failure.in_run().print(),
                Some(failure) => failure.print(),
                None => status::usage(&error, is_run),
            };
        }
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
    result.unwrap_or_else(status::Failure::print)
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
            // Running text may name a command without its arguments.
            let is_excused = |kind| {
                kind == ErrorKind::DisplayHelp
                    || !example.is_in_block && kind == ErrorKind::MissingRequiredArgument
            };
            if let Err(error) = Cli::try_parse_from(&example.words) {
                assert!(
                    is_excused(error.kind()),
                    "{}: {}\n{error}",
                    example.page,
                    example.line
                );
            }
        }
    }
}
