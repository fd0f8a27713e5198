//! `unbury run`.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::{self, Failure};
use crate::{gate, watching};
use analysis::Verdict;
use capture::{LaunchError, Session};
use recording::End;
use std::ffi::OsString;
use std::process::ExitCode;

/// Start a program, record it, and name its leaks when it ends
#[derive(clap::Args)]
#[command(
    after_help = "The report goes to stderr, and unbury ends as the program ended.\n\nExample:\n  unbury run --fail-on-leak -- ./my_tests --quick"
)]
pub struct Arguments {
    #[command(flatten)]
    options: watching::Options,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn launch_failure(error: LaunchError) -> Failure {
    let status = match error {
        LaunchError::NotFound(_) => status::NOT_FOUND,
        LaunchError::CannotExecute(_) => status::CANNOT_EXECUTE,
        LaunchError::Refused(_) | LaunchError::Setup(_) => status::OWN_FAILURE,
    };
    Failure { status, message: error.to_string() }
}

pub fn execute(Arguments { mut options, command }: Arguments) -> Result<ExitCode, Failure> {
    if gate::is_listing_tests(&command) {
        capture::end_like(&capture::run_untracked(&command[0], &command).map_err(launch_failure)?);
    }
    let analyser = Analyser::new(&mut options.report).map_err(Failure::in_run)?;
    let destination = options.reserve_outputs(&command[0]).map_err(Failure::in_run)?;
    let session = Session::start(&command, options.session()).map_err(launch_failure)?;
    let path = options.recording_path(session.guest().unwrap_or(&command[0]), &session.pid().to_string());
    let mut writer = destination.begin(&path);
    let end = session.record(&mut writer, None, &Progress::default());
    let (analysis, saved) = options.conclude(writer, &path, analyser, std::io::stderr());

    let succeeded = end == End::Exited(0);
    let saw_nothing = analysis.summaries.iter().all(|summary| summary.totals.allocated.is_zero());
    // A program's own failure says more than "unbury could not finish checking it".
    let gate = status::gate(analysis.verdict)
        .filter(|_| analysis.verdict == Verdict::Leaks || succeeded || saw_nothing);
    match gate.filter(|_| options.report.fail_on_leak) {
        Some(status) => Ok(status.into()),
        None if !saved && succeeded => Ok(status::OWN_FAILURE.into()),
        None => capture::end_like(&end),
    }
}
