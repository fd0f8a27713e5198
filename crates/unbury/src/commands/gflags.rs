//! `unbury gflags`.

use crate::status::Failure;
use crate::terminal;
use engine::{Rate, enabling};
use std::process::ExitCode;

const HELP: &str = "\
Enable and disable with gflags' flags, for existing scripts

Usage: unbury gflags -i IMAGE [+ust | -ust | FFFFFFFF] [-tracedb MB]

  -i IMAGE      the program; alone, it shows the setting
  +ust          as `unbury enable IMAGE`; also 1000 or 0x1000
  -ust          as `unbury disable IMAGE`; also 0 or FFFFFFFF
  -tracedb MB   has no effect, because unbury's table of stacks grows by itself

Options may begin with / too. Other flags need Microsoft's gflags.

Example:
  unbury gflags -i server.exe +ust
";

/// Enable and disable with gflags' flags, for existing scripts
#[derive(clap::Args)]
#[command(disable_help_flag = true, override_help = HELP)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

/// The bit of `+ust` among an image's global flags.
const STACK_TRACES: u32 = 0x1000;
/// In place of the bits, this deletes all of an image's flags.
const DELETE_ALL: u32 = u32::MAX;

fn bits(hexadecimal: &str) -> Option<u32> {
    u32::from_str_radix(hexadecimal.trim_start_matches("0x"), 16).ok()
}

/// Whether a word in lower case turns stack traces on or off, if it does either.
fn switch(word: &str) -> Option<bool> {
    if let Some(removed) = word.strip_prefix('-') {
        let is_stack_traces = removed == "ust" || bits(removed) == Some(STACK_TRACES);
        return is_stack_traces.then_some(false);
    }
    if word == "+ust" {
        return Some(true);
    }
    match bits(word.trim_start_matches('+'))? {
        STACK_TRACES => Some(true),
        0 | DELETE_ALL => Some(false),
        _ => None,
    }
}

/// The image, and whether stack traces are to be on, if the words say.
fn parse(words: &[String]) -> Result<(&str, Option<bool>), Failure> {
    let mut image = None;
    let mut wanted = None;
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match word.to_lowercase().as_str() {
            "-i" | "/i" => image = words.next(),
            "-tracedb" | "/tracedb" => {
                let _megabytes = words.next();
            }
            other if switch(other).is_some() => wanted = switch(other),
            _ => {
                return Err(Failure::new(format!(
                    "of gflags' flags unbury has only +ust and -ust; \
                     use Microsoft's gflags for {word}"
                )));
            }
        }
    }
    let image =
        image.ok_or_else(|| Failure::new("name the program, as in `gflags -i server.exe +ust`"))?;
    Ok((image, wanted))
}

fn asks_for_help(word: &str) -> bool {
    ["-?", "/?", "-h", "--help"].contains(&word)
}

pub fn execute(Arguments { words }: Arguments) -> Result<ExitCode, Failure> {
    if words.is_empty() || words.iter().any(|word| asks_for_help(word)) {
        terminal::print(HELP)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (image, wanted) = parse(&words)?;
    let image = enabling::image_name(image)?;
    // As gflags does, it says nothing of what it has changed, and only shows the result.
    if wanted == Some(true) {
        enabling::enable(&image, Rate::Exact)?;
    } else if wanted == Some(false) {
        enabling::disable(&image)?;
    }
    let setting = if enabling::is_enabled(&image) {
        "00001000\n    ust - Create user mode stack trace database"
    } else {
        "00000000"
    };
    let image = report::printable(&image);
    terminal::print(&format!(
        "Current Registry Settings for {image} executable are: {setting}\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}
