//! Command lines that are easy to get wrong, and what to type instead.

use crate::flags::values;
use crate::status::Failure;
use clap::error::{ContextKind, ErrorKind};
use engine::targets;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const JSON_TAKES_A_FILE: &str =
    "--json takes the name of a file; write `--json report.json`, or `--json -` for stdout";

/// What to say if `word`, which follows `--sample`, was meant as its size.
pub fn detached_size(word: &OsStr) -> Option<Failure> {
    let size = word.to_str().filter(|word| values::rate(word).is_ok())?;
    Some(Failure::new(format!(
        "--sample takes its size after an equals sign; write --sample={size}"
    )))
}

/// The word after `flag` among unbury's own arguments.
fn word_after<'a>(flag: &str, arguments: &'a [OsString]) -> Option<&'a OsStr> {
    let own = arguments.split(|word| word == "--").next()?;
    let pair = own.windows(2).find(|pair| pair[0] == flag)?;
    Some(&pair[1])
}

/// What says more than the parser's `error` about these arguments, the first of which is the
/// program.
pub fn explain(error: &clap::Error, arguments: &[OsString]) -> Option<Failure> {
    let culprit = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    match error.kind() {
        ErrorKind::UnknownArgument => explain_unknown(&culprit?, arguments),
        ErrorKind::InvalidValue if culprit?.starts_with("--json") => {
            Some(Failure::new(JSON_TAKES_A_FILE))
        }
        ErrorKind::MissingRequiredArgument => {
            let file = Path::new(word_after("--json", arguments)?);
            if file.extension() == Some("json".as_ref()) {
                return None;
            }
            // It has taken the program or the target for its file.
            Some(Failure::new(format!(
                "{JSON_TAKES_A_FILE}, and then the program"
            )))
        }
        _ => None,
    }
}

fn explain_unknown(culprit: &str, arguments: &[OsString]) -> Option<Failure> {
    let command = arguments.get(1)?.to_str()?;
    match (command, culprit) {
        ("report" | "diff", "--json") => Some(Failure::new(format!(
            "{command} has no --json; write `--format json`, or `-o report.json`"
        ))),
        ("run" | "attach" | "watch", "--format") => Some(Failure::new(format!(
            "{command} has no --format; give -o a name such as report.html, or write `--json -`"
        ))),
        _ if culprit.starts_with('-') => None,
        _ => detached_size(word_after("--sample", arguments)?),
    }
}

/// Whether a word is a process id, or the name of a command on `PATH`.
fn names_a_program(word: &Path) -> bool {
    let is_id = word.to_str().is_some_and(targets::is_id);
    let has_no_folder = word.file_name() == Some(word.as_os_str());
    is_id || has_no_folder && !targets::program_files(word.as_ref()).is_empty()
}

/// Refuses the program's name or id as the file of `--json`, as in `unbury run --json make test`.
pub fn check_json(file: Option<&Path>) -> Result<(), Failure> {
    let Some(file) = file else {
        return Ok(());
    };
    // With `--json=FILE`, or a `--` before the program, there is no doubt.
    let is_separate_word = std::env::args_os().any(|word| word == "--json");
    let has_dashes = std::env::args_os().any(|word| word == "--");
    if is_separate_word && !has_dashes && !file.exists() && names_a_program(file) {
        return Err(Failure::new(format!(
            "{JSON_TAKES_A_FILE}; {} looks like the program",
            file.display()
        )));
    }
    Ok(())
}
