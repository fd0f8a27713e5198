//! `unbury run`.

use crate::output;
use crate::progress::Progress;
use crate::reporting::{self, Analyser};
use crate::status::{self, Failure};
use analysis::Verdict;
use capture::{LaunchError, Run};
use recording::{Destination, End};
use report::Report;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const AGENT: &[u8] = include_bytes!(env!("UNBURY_AGENT"));

/// Start a program, record it, and name its leaks when it ends
#[derive(clap::Args)]
#[command(
    after_help = "The report goes to stderr, and unbury ends as the program ended.\n\nExample:\n  unbury run --fail-on-leak -- ./my_tests --quick"
)]
pub struct Arguments {
    /// Where the recording goes [default: PROGRAM.PID.unbury]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write the JSON report there
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    #[command(flatten)]
    report: reporting::Options,

    /// Compare every stack with the system unwinder's (slow; for testing unbury)
    #[arg(long, hide_short_help = true)]
    check_stacks: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Arguments {
    fn recording_path(&self, pid: &str) -> PathBuf {
        self.output.clone().unwrap_or_else(|| {
            let mut name = Path::new(&self.command[0]).file_name().unwrap_or_default().to_owned();
            name.push(format!(".{pid}.unbury"));
            name.into()
        })
    }

    /// Finds out, before the program starts, whether the results can be saved.
    fn reserve_outputs(&self) -> Result<Destination, Failure> {
        let path = self.recording_path("PID");
        if output::is_same_file(&path, self.command[0].as_ref()) && path.exists() {
            return Err(Failure::new(format!(
                "{} is the program itself; choose another name with -o",
                path.display()
            )));
        }
        if let Some(json) = &self.json {
            if output::is_same_file(json, &path) {
                return Err(Failure::new("-o and --json name the same file; give each its own"));
            }
            output::check(json).map_err(|error| output::unwritable(json, "--json", &error))?;
        }
        Destination::reserve(&path).map_err(|error| output::unwritable(&path, "-o", &error))
    }
}

fn launch_failure(error: LaunchError) -> Failure {
    let status = match error {
        LaunchError::NotFound(_) => status::NOT_FOUND,
        LaunchError::CannotExecute(_) => status::CANNOT_EXECUTE,
        LaunchError::Setup(_) => status::OWN_FAILURE,
    };
    Failure { status, message: error.to_string() }
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let mut analyser = Analyser::new(&arguments.report).map_err(Failure::in_run)?;
    let destination = arguments.reserve_outputs().map_err(Failure::in_run)?;
    let options = capture::Options { agent: AGENT, check_stacks: arguments.check_stacks };
    let run = Run::start(&arguments.command, options).map_err(launch_failure)?;
    let path = arguments.recording_path(&run.pid().to_string());
    let (mut writer, progress) = (destination.begin(&path), Progress::default());
    let end = run.record(&mut writer, &|activity| progress.set(activity));

    let analysis = analyser.analyse(&mut writer, &progress);
    writer.flush();
    let report = Report { recording: writer.recording(), analysis: &analysis, all: arguments.report.all };
    let saved = (writer.error().is_none() && path.is_file()).then(|| path.to_string_lossy());
    // If stderr fails, there is nowhere to say so.
    let _ = output::buffered(io::stderr(), |out| {
        report::text::write(report, saved.as_deref(), output::wants_colour(&io::stderr()), out)
    });
    let json = arguments
        .json
        .as_ref()
        .map(|json| output::to_file(json, "--json", |out| report::json::write(report, out)));
    analyser.keep_names(&mut writer, &analysis, &progress);
    writer.flush();

    let failures = json
        .and_then(Result::err)
        .into_iter()
        .chain(writer.error().map(|error| output::unwritable(&path, "-o", error)));
    let failed = failures.map(Failure::print).count() > 0;
    let succeeded = end == End::Exited(0);
    let saw_nothing = analysis.summaries.iter().all(|summary| summary.totals.allocated.is_zero());
    // A program's own failure says more than "unbury could not finish checking it".
    let gate = status::gate(analysis.verdict)
        .filter(|_| analysis.verdict == Verdict::Leaks || succeeded || saw_nothing);
    match gate.filter(|_| arguments.report.fail_on_leak) {
        Some(status) => Ok(status.into()),
        None if failed && succeeded => Ok(status::OWN_FAILURE.into()),
        None => capture::end_like(&end),
    }
}
