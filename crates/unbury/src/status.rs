//! Exit statuses and error lines, decided in one place.

use analysis::Verdict;
use std::process::ExitCode;

/// Any error of a command other than `run`.
pub const ERROR: u8 = 2;
/// With `--fail-on-leak`, there is a finding.
pub const LEAK: u8 = 23;
/// `run` itself failed, or with `--fail-on-leak`, unbury could not see enough.
pub const OWN_FAILURE: u8 = 125;
pub const CANNOT_EXECUTE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// One line that names the cause and the fix, and a status.
pub struct Failure {
    pub status: u8,
    pub message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Failure { status: ERROR, message: message.into() }
    }

    /// The same failure in `run`, where the small statuses are the program's.
    pub fn in_run(self) -> Self {
        Failure { status: OWN_FAILURE, ..self }
    }

    pub fn print(self) -> ExitCode {
        crate::output::say(&self.message);
        self.status.into()
    }
}

/// Prints what the argument parser has to say, which may be the help.
pub fn usage(error: &clap::Error, in_run: bool) -> ExitCode {
    let _ = error.print();
    match (error.use_stderr(), in_run) {
        (false, _) => ExitCode::SUCCESS,
        (true, true) => OWN_FAILURE.into(),
        (true, false) => ERROR.into(),
    }
}

/// The status with which `--fail-on-leak` fails, if it does.
pub fn gate(verdict: Verdict) -> Option<u8> {
    match verdict {
        Verdict::Leaks => Some(LEAK),
        Verdict::Inconclusive => Some(OWN_FAILURE),
        Verdict::Clean => None,
    }
}
