//! Exit statuses and error lines, decided in one place.

use analysis::Verdict;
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
pub const CANNOT_EXECUTE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// The status and the end of the message for when memory runs out, since nothing can be made then.
static OUT_OF_MEMORY: AtomicU8 = AtomicU8::new(ERROR);
static WHERE_THE_RECORDING_IS: OnceLock<String> = OnceLock::new();

/// One line that names the cause and the fix, and a status.
pub struct Failure {
    pub status: u8,
    pub message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Failure {
            status: ERROR,
            message: message.into(),
        }
    }

    /// The same failure in `run`, where the small statuses are the program's.
    pub fn in_run(self) -> Self {
        Failure {
            status: OWN_FAILURE,
            ..self
        }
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
