//! What unbury can and cannot see or do here, and the fix.

use crate::agents::AGENTS;
use crate::error::Result;
use crate::targets::{self, Running};
use std::ffi::OsStr;
use std::path::Path;
use symbols::Available;

pub use capture::Check;

/// The checks of one thing.
pub struct Diagnosis {
    /// What was checked.
    pub title: String,
    /// What works, and what does not.
    pub checks: Vec<Check>,
}

/// Checks this system and this build.
pub fn check_system() -> Diagnosis {
    Diagnosis {
        title: "This system".into(),
        checks: AGENTS.checks().chain(capture::check_system()).collect(),
    }
}

/// Checks a program by its path or its name, or a process by its id. A name means the running
/// program if there is just one.
pub fn check(subject: &OsStr) -> Result<Diagnosis> {
    let name = subject.to_string_lossy();
    if targets::is_id(&name) {
        return Ok(check_process(&targets::require(&name)?));
    }
    let program = capture::check_program(subject);
    let is_path = Path::new(subject).components().count() > 1;
    if !is_path {
        match targets::find(&name) {
            Ok(Some(process)) => return Ok(check_process(&process)),
            // With several processes, their file will do.
            Err(ambiguous) if program.is_err() => return Err(ambiguous),
            Ok(None) | Err(_) => {}
        }
    }
    let (checks, binary) = program?;
    Ok(with_symbols(name.into_owned(), checks, &binary))
}

fn check_process(process: &Running) -> Diagnosis {
    let title = format!("Process {} ({})", process.pid, targets::brief(process));
    let (checks, binary) = capture::check_process(process.pid);
    with_symbols(title, checks, &binary)
}

fn with_symbols(title: String, mut checks: Vec<Check>, binary: &Path) -> Diagnosis {
    let is_readable = std::fs::File::open(binary).is_ok();
    if is_readable {
        checks.push(check_symbols(binary));
    }
    Diagnosis { title, checks }
}

fn check_symbols(binary: &Path) -> Check {
    const FIX: &str =
        "build with -g (or /Zi and /DEBUG), install its debug package, or pass --symbols PATH";
    match symbols::available_in(capture::reach, binary) {
        Available::Lines => Check::passed("symbols", "functions, files and lines"),
        Available::Names => Check::failed("symbols", format!("function names but no lines; {FIX}")),
        Available::Exports => Check::failed(
            "symbols",
            format!("it is stripped, so only exported functions have names; {FIX}"),
        ),
    }
}
