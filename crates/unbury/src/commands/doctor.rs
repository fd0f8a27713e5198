//! `unbury doctor`.

use crate::status::Failure;
use crate::watching::AGENTS;
use crate::{output, target};
use capture::Check;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use symbols::Available;

/// Say what unbury can and cannot see or do here, and the fix
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury doctor ./server")]
pub struct Arguments {
    /// A program's path or name, or a process id
    #[arg(value_name = "PROGRAM|TARGET")]
    subject: Option<OsString>,
}

fn check_symbols(binary: &Path) -> Check {
    const FIX: &str =
        "build with -g (or /Zi and /DEBUG), install its debug package, or pass --symbols PATH";
    let result = match symbols::available_in(capture::reach, binary) {
        Available::Lines => Ok("functions, files and lines"),
        Available::Names => Err(format!("function names but no lines; {FIX}")),
        Available::Exports => Err(format!(
            "it is stripped, so only exported functions have names; {FIX}"
        )),
    };
    Check::new("symbols", result)
}

fn check_subject(subject: &OsString) -> Result<(String, Vec<Check>), Failure> {
    let name = subject.to_string_lossy();
    let is_id = name.parse::<u32>().is_ok();
    let program = (!is_id).then(|| capture::check_program(subject));
    // A path means the file, and a bare name means the running program if there is just one.
    let running = match &program {
        None => Some(target::require(&name)?),
        Some(_) if Path::new(subject).components().count() > 1 => None,
        Some(program) => target::find(&name)
            .or_else(|several| program.as_ref().map(|_| None).map_err(|_| several))?,
    };
    let (title, (mut checks, binary)) = match (running, program) {
        (Some(process), _) => (
            format!(
                "Process {} ({})",
                process.pid,
                target::brief(&process.command)
            ),
            capture::check_process(process.pid),
        ),
        (None, program) => (
            name.into_owned(),
            program
                .transpose()
                .map_err(|error| Failure::new(error.to_string()))?
                .unwrap_or_default(),
        ),
    };
    checks.extend(
        std::fs::File::open(&binary)
            .is_ok()
            .then(|| check_symbols(&binary)),
    );
    Ok((title, checks))
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let subject = arguments.subject.as_ref().map(check_subject).transpose()?;
    output::to_stdout(|out| {
        let system = AGENTS.checks().chain(capture::check_system()).collect();
        for (title, checks) in [("This system".into(), system)].into_iter().chain(subject) {
            writeln!(out, "{}", report::printable(&title))?;
            for Check { subject, result } in checks {
                let (mark, text) = result.map_or_else(|why| ("NO", why), |what| ("ok", what));
                writeln!(out, "  {mark}  {subject:<10} {}", report::printable(&text))?;
            }
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}
