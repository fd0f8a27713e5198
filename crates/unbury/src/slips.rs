//! Command lines that are easy to get wrong, and what to type instead.

use crate::status::Failure;
use crate::{target, watching};
use clap::error::{ContextKind, ErrorKind};
use std::ffi::{OsStr, OsString};
use std::path::Path;

const JSON_TAKES_A_FILE: &str =
    "--json takes the name of a file; write `--json report.json`, or `--json -` for stdout";

/// What to say if `word`, which follows `--sample`, was meant as its size.
pub fn detached_size(word: &OsStr) -> Option<Failure> {
    let size = word.to_str().filter(|word| watching::rate(word).is_ok())?;
    Some(Failure::new(format!(
        "--sample takes its size after an equals sign; write --sample={size}"
    )))
}

/// What says more than the parser's `error` about these arguments, the first of which is the program.
pub fn explain(error: &clap::Error, arguments: &[OsString]) -> Option<Failure> {
    let command = arguments.get(1)?.to_str()?;
    let own = arguments.split(|word| word == "--").next()?;
    let culprit = error
        .get(ContextKind::InvalidArg)
        .map(ToString::to_string)
        .unwrap_or_default();
    let after = |flag: &str| {
        own.windows(2)
            .find(|pair| pair[0] == flag)
            .map(|pair| pair[1].as_os_str())
    };
    match error.kind() {
        ErrorKind::UnknownArgument
            if culprit == "--json" && ["report", "diff"].contains(&command) =>
        {
            Some(Failure::new(format!(
                "{command} has no --json; write `--format json`, or `-o report.json`"
            )))
        }
        ErrorKind::UnknownArgument
            if culprit == "--format" && ["run", "attach", "watch"].contains(&command) =>
        {
            Some(Failure::new(format!(
                "{command} has no --format; give -o a name such as report.html, or write `--json -`"
            )))
        }
        ErrorKind::UnknownArgument if !culprit.starts_with('-') => {
            detached_size(after("--sample")?)
        }
        ErrorKind::InvalidValue if culprit.starts_with("--json") => {
            Some(Failure::new(JSON_TAKES_A_FILE))
        }
        // It has taken the program or the target for its file.
        ErrorKind::MissingRequiredArgument => {
            after("--json").filter(|file| Path::new(file).extension() != Some("json".as_ref()))?;
            Some(Failure::new(format!(
                "{JSON_TAKES_A_FILE}, and then the program"
            )))
        }
        _ => None,
    }
}

/// Refuses the program's name or id as the file of `--json`, as in `unbury run --json make test`.
pub fn check_json(file: &Path) -> Result<(), Failure> {
    let arguments = Vec::from_iter(std::env::args_os());
    // With `--json=FILE`, or a `--` before the program, there is no doubt.
    let is_separate =
        arguments.iter().any(|word| word == "--json") && arguments.iter().all(|word| word != "--");
    let is_id = file
        .to_str()
        .is_some_and(|text| text.parse::<u32>().is_ok());
    let is_command = || {
        file.file_name() == Some(file.as_os_str())
            && !target::program_files(file.as_ref()).is_empty()
    };
    if is_separate && !file.exists() && (is_id || is_command()) {
        return Err(Failure::new(format!(
            "{JSON_TAKES_A_FILE}; {} looks like the program",
            file.display()
        )));
    }
    Ok(())
}
