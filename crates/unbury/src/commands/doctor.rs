//! `unbury doctor`.

use crate::status::Failure;
use crate::terminal;
use engine::doctor::{self, Diagnosis};
use report::printable;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

/// Say what unbury can and cannot see or do here, and the fix
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury doctor ./server")]
pub struct Arguments {
    /// A program's path or name, or a process id
    #[arg(value_name = "PROGRAM|TARGET")]
    subject: Option<OsString>,
}

fn write(diagnosis: &Diagnosis, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", printable(&diagnosis.title))?;
    for check in &diagnosis.checks {
        let subject = check.subject;
        match &check.result {
            Ok(what) => writeln!(out, "  ok  {subject:<10} {}", printable(what))?,
            Err(why) => writeln!(out, "  NO  {subject:<10} {}", printable(why))?,
        }
    }
    Ok(())
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let subject = arguments.subject.as_deref();
    let of_subject = subject.map(doctor::check).transpose()?;
    terminal::to_stdout(|out| {
        write(&doctor::check_system(), out)?;
        if let Some(diagnosis) = &of_subject {
            write(diagnosis, out)?;
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}
