//! `unbury manuals`, which packaging runs: man pages and completions from the commands' own
//! definitions.

use crate::status::Failure;
use clap::{Command, ValueEnum};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Write the man pages and the shell completions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury manuals ~/unbury-manuals")]
pub struct Arguments {
    /// Where the folders `man` and `completions` go
    folder: PathBuf,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A section whose lines stay as they are.
fn verbatim(title: &str, text: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control("SH", [title]).control("nf", []);
    for line in text.lines() {
        roff.text([roman(line)]);
    }
    roff.control("fi", []).to_writer(out)
}

fn page(command: &Command, out: &mut dyn Write) -> io::Result<()> {
    // A flag that only the long help lists would get no text.
    let unhidden = command.clone().mut_args(|flag| flag.hide_short_help(false));
    let man = Man::new(unhidden)
        // An empty date would shift the title's fields.
        .date(" ")
        .source(format!("unbury {VERSION}"))
        .manual("unbury manual");
    man.render_title(out)?;
    man.render_name_section(out)?;
    // A command that takes another tool's flags has written its whole help itself.
    if command.is_disable_help_flag_set() {
        let help = command.clone().render_long_help().to_string();
        return verbatim("DESCRIPTION", &help, out);
    }
    let after = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    let (notes, examples) = after.split_at(after.find("Example").unwrap_or(after.len()));
    man.render_synopsis_section(out)?;
    man.render_description_section(out)?;
    if !notes.is_empty() {
        Roff::new()
            .control("PP", [])
            .text([roman(notes.trim())])
            .to_writer(out)?;
    }
    man.render_options_section(out)?;
    if command.has_subcommands() {
        man.render_subcommands_section(out)?;
    }
    let (_heading, commands) = examples.split_once('\n').unwrap_or_default();
    verbatim("EXAMPLES", commands, out)
}

/// The program without its hidden commands, which completions would offer.
fn visible(all: &Command) -> Command {
    let mut program = Command::new("unbury")
        .version(VERSION)
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommands(
            all.get_subcommands()
                .filter(|command| !command.is_hide_set())
                .cloned(),
        );
    program.build();
    program
}

fn save(
    folder: &Path,
    name: &str,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    let path = folder.join(name);
    std::fs::create_dir_all(folder)
        .and_then(|()| engine::output::write_file(&path, content))
        .map_err(|error| {
            Failure::new(format!(
                "cannot write {}: {}; give another folder",
                path.display(),
                engine::cause(&error)
            ))
        })
}

pub fn execute(Arguments { folder }: Arguments, all: Command) -> Result<ExitCode, Failure> {
    let program = visible(&all);
    let pages = folder.join("man");
    for command in [&program].into_iter().chain(program.get_subcommands()) {
        let name = command.get_display_name().unwrap_or(command.get_name());
        save(&pages, &format!("{name}.1"), |out| page(command, out))?;
    }
    let completions = folder.join("completions");
    for shell in Shell::value_variants() {
        // The generator panics if a write fails, and memory does not.
        let mut script = Vec::new();
        clap_complete::generate(*shell, &mut program.clone(), "unbury", &mut script);
        let name = shell.file_name("unbury");
        save(&completions, &name, |out| out.write_all(&script))?;
    }
    Ok(ExitCode::SUCCESS)
}
