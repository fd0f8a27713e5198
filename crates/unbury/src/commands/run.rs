//! `unbury run`.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::{self, Failure};
use crate::watching::{self, Conclusion, Stream};
use crate::{gate, output, slips, target};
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
    Failure {
        status,
        message: error.to_string(),
    }
}

pub fn execute(
    Arguments {
        mut options,
        command,
    }: Arguments,
) -> Result<ExitCode, Failure> {
    if gate::is_listing_tests(&command) {
        capture::end_like(&capture::run_untracked(&command[0], &command).map_err(launch_failure)?);
    }
    let program = &command[0];
    if options.samples()
        && let Some(failure) = slips::detached_size(program)
        && target::program_files(program).is_empty()
    {
        return Err(failure.in_run());
    }
    let analyser = Analyser::new(&mut options.report).map_err(Failure::in_run)?;
    let mut guard = analyser.guard();
    guard.protect_command(&command);
    let results = options.reserve(program, guard).map_err(Failure::in_run)?;
    let session = Session::start(&command, options.session()).map_err(launch_failure)?;
    let results = results.of_process(session.guest().unwrap_or(program), session.pid());
    let mut writer = results.recording.record(analyser.redacts());
    let end = session.record(&mut writer, None, &Progress::default());
    // One Ctrl-C too many, meant for the program, must not cost the report.
    capture::catch_interrupts();
    let Conclusion {
        analysis,
        is_complete,
        recording,
        is_known,
    } = options.conclude(
        writer,
        results.is_named,
        results.reports,
        analyser,
        Stream::Stderr,
    );
    if let Some(recording) = recording.filter(|_| !is_known) {
        output::announce(&recording);
    }

    let succeeded = end == End::Exited(0);
    let saw_nothing = analysis
        .summaries
        .iter()
        .all(|summary| summary.totals.allocated.is_zero());
    // A program's own failure says more than "unbury could not finish checking it".
    let gate = status::gate(analysis.verdict)
        .filter(|_| analysis.verdict == Verdict::Leaks || succeeded || saw_nothing);
    match gate.filter(|_| options.report.fail_on_leak) {
        Some(status) => Ok(status.into()),
        None if !is_complete && succeeded => Ok(status::OWN_FAILURE.into()),
        None => capture::end_like(&end),
    }
}
