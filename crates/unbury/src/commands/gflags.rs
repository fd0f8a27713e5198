//! `unbury gflags`.

use crate::status::Failure;
use crate::{output, watching};
use capture::enabling;
use std::io::Write;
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

/// The image, and whether stack traces are to be on, if the words say.
fn parse(words: &[String]) -> Result<(&str, Option<bool>), Failure> {
    let (mut words, mut image, mut wanted) = (words.iter(), None, None);
    while let Some(word) = words.next() {
        let lower = word.to_lowercase();
        let bits = |digits: &str| u32::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
        match (
            lower.as_str(),
            lower.strip_prefix('-').map(bits),
            bits(lower.trim_start_matches('+')),
        ) {
            ("-i" | "/i", ..) => image = words.next(),
            ("-tracedb" | "/tracedb", ..) => _ = words.next(),
            ("+ust", ..) | (_, _, Some(0x1000)) => wanted = Some(true),
            ("-ust", ..) | (_, Some(Some(0x1000)), _) | (_, _, Some(0 | u32::MAX)) => {
                wanted = Some(false)
            }
            _ => {
                return Err(Failure::new(format!(
                    "of gflags' flags unbury has only +ust and -ust; use Microsoft's gflags for {word}"
                )));
            }
        }
    }
    let image =
        image.ok_or_else(|| Failure::new("name the program, as in `gflags -i server.exe +ust`"))?;
    Ok((image, wanted))
}

pub fn execute(Arguments { words }: Arguments) -> Result<ExitCode, Failure> {
    if words.is_empty()
        || words
            .iter()
            .any(|word| ["-?", "/?", "-h", "--help"].contains(&word.as_str()))
    {
        return output::to_stdout(|out| out.write_all(HELP.as_bytes())).map(|()| ExitCode::SUCCESS);
    }
    let (image, wanted) = parse(&words)?;
    let image = enabling::image_name(image).map_err(Failure::new)?;
    match wanted {
        Some(true) => enabling::enable(&image, watching::AGENTS, capture::Rate::Exact).map(drop),
        Some(false) => enabling::disable(&image).map(drop),
        None => Ok(()),
    }
    .map_err(Failure::new)?;
    let heading = format!(
        "Current Registry Settings for {} executable are:",
        report::printable(&image)
    );
    output::to_stdout(|out| match enabling::is_enabled(&image) {
        true => writeln!(
            out,
            "{heading} 00001000\n    ust - Create user mode stack trace database"
        ),
        false => writeln!(out, "{heading} 00000000"),
    })?;
    Ok(ExitCode::SUCCESS)
}
