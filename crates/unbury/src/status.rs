//! Exit statuses and error lines, decided in one place.

use crate::terminal::{self, StdoutError};
use engine::{Error, LaunchError, Verdict};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// Any error of a command other than `run`.
pub const ERROR: u8 = 2;
/// With `--fail-on-leak`, there is a finding.
pub const LEAK: u8 = 23;
/// `run` itself failed, or with `--fail-on-leak`, unbury could not see enough.
pub const OWN_FAILURE: u8 = 125;
/// As a shell ends when it cannot run a program.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// The status and the end of the message for when memory runs out, since nothing can be made then.
static OUT_OF_MEMORY: AtomicU8 = AtomicU8::new(ERROR);
static WHERE_THE_RECORDING_IS: OnceLock<String> = OnceLock::new();

/// How a command ends badly: one line that names the cause and the fix, and a status.
pub struct Failure {
    pub status: u8,
    message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Failure {
            status: ERROR,
            message: message.into(),
        }
    }

    /// An error of a command that starts a program, and ends as a shell would if it cannot.
    pub fn of_launch(error: Error) -> Self {
        let status = match &error {
            Error::Launch(LaunchError::NotFound(_)) => NOT_FOUND,
            Error::Launch(LaunchError::CannotExecute(_)) => CANNOT_EXECUTE,
            _ => OWN_FAILURE,
        };
        Failure::from(error).with_status(status)
    }

    pub fn with_status(mut self, status: u8) -> Self {
        self.status = status;
        self
    }

    /// The same failure in `run`, where the small statuses are the program's.
    pub fn in_run(self) -> Self {
        self.with_status(OWN_FAILURE)
    }

    pub fn print(self) -> ExitCode {
        terminal::say(&self.message);
        self.status.into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::new(error.to_string())
    }
}

impl From<StdoutError> for Failure {
    fn from(error: StdoutError) -> Self {
        Failure::new(error.to_string())
    }
}

/// Prints what the argument parser has to say, which may be the help.
pub fn usage(error: &clap::Error, in_run: bool) -> ExitCode {
    // If this fails, there is nowhere to say so.
    let _ = error.print();
    if !error.use_stderr() {
        ExitCode::SUCCESS
    } else if in_run {
        OWN_FAILURE.into()
    } else {
        ERROR.into()
    }
}

/// The status with which `--fail-on-leak` fails, if it was given and does.
pub fn of_verdict(verdict: Verdict, fail_on_leak: bool) -> Option<ExitCode> {
    if !fail_on_leak {
        return None;
    }
    match verdict {
        Verdict::Leaks => Some(LEAK.into()),
        Verdict::Inconclusive => Some(OWN_FAILURE.into()),
        Verdict::Clean => None,
    }
}

/// For a command that ends as the program does.
pub fn leave_small_statuses_to_the_program() {
    OUT_OF_MEMORY.store(OWN_FAILURE, Relaxed);
}

/// Notes the file that is being recorded to, for [`out_of_memory`] to name.
pub fn note_recording(path: &Path) {
    let name = report::printable(&path.to_string_lossy());
    let _ = WHERE_THE_RECORDING_IS.set(format!(". The recording so far is in {name}"));
}

/// Ends unbury with one line. It runs inside the allocator, so it allocates nothing.
pub fn out_of_memory() -> ! {
    // Other threads that run out too wait here for the end.
    static FIRST: Mutex<()> = Mutex::new(());
    let _first = FIRST.lock();
    let recording = WHERE_THE_RECORDING_IS.get().map_or("", String::as_str);
    let _ = writeln!(
        std::io::stderr(),
        "unbury: out of memory; raise the limit on it, or use a machine that has more{recording}"
    );
    std::process::exit(OUT_OF_MEMORY.load(Relaxed).into())
}
