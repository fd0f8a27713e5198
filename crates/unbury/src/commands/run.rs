//! `unbury run`.

use crate::conclusion::{self, Conclusion, Plan, Stream};
use crate::status::{self, Failure};
use crate::{flags, progress, slips, terminal};
use engine::output::{Named, Results};
use engine::{End, Judge, Judged, Progress, Recorded, Session, Verdict, host, targets};
use std::ffi::OsString;
use std::process::ExitCode;

const AFTER_HELP: &str = "\
The report goes to stderr, and unbury ends as the program ended.

Example:
  unbury run --fail-on-leak -- ./my_tests --quick";

/// Start a program, record it, and name its leaks when it ends
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(flatten)]
    flags: flags::Recording,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Whether nextest is only asking for the names of tests. A failure then would stop all of them.
fn is_listing_tests(command: &[OsString]) -> bool {
    let mut triples = command.windows(3);
    let asks_for_list = triples.any(|words| words == ["--list", "--format", "terse"]);
    asks_for_list && std::env::var_os("NEXTEST").is_some()
}

/// Does all that can fail before the program is started.
fn prepare(arguments: &Arguments, progress: &Progress) -> Result<(Judge, Results), Failure> {
    let Arguments { flags, command } = arguments;
    let program = &command[0];
    if flags.sampling.is_given()
        && let Some(failure) = slips::detached_size(program)
        && targets::program_files(program).is_empty()
    {
        return Err(failure);
    }
    let judge = flags.reporting.judge(progress)?;
    let mut guard = judge.guard();
    guard.protect_command(command);
    let named = Named::of(flags.output.as_deref());
    let results = conclusion::reserve(named, flags.json.as_deref(), program, guard)?;
    Ok((judge, results))
}

/// Whether the verdict may decide the status. A program's own failure says more than "unbury could
/// not finish checking it".
fn outranks_the_program(judged: &Judged, succeeded: bool) -> bool {
    let mut processes = judged.analysis().summaries.iter();
    let saw_nothing = processes.all(|summary| summary.totals.allocated.is_zero());
    judged.verdict() == Verdict::Leaks || succeeded || saw_nothing
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { flags, command } = &arguments;
    if is_listing_tests(command) {
        let end = engine::run_untracked(command).map_err(Failure::of_launch)?;
        host::end_like(&end);
    }
    let progress = progress::shown();
    let (judge, results) = prepare(&arguments, &progress).map_err(Failure::in_run)?;

    let session = Session::start(command, &flags.options()).map_err(Failure::of_launch)?;
    let results = results.of_process(session.guest().unwrap_or(&command[0]), session.pid());
    let mut recorded = Recorded::in_file(results.recording, judge.redacts(), &progress);
    let end = session.record(&mut recorded, &progress);
    // One Ctrl-C too many, meant for the program, must not cost the report.
    host::catch_interrupts();

    let fail_on_leak = flags.reporting.fails_on_leak(&judge);
    let plan = Plan {
        stream: Stream::Stderr,
        reports: results.reports,
        is_named: results.is_named,
        is_quiet: flags.quiet || judge.settings().quiet,
    };
    let Conclusion {
        judged,
        is_complete,
        recording,
        mentioned,
    } = plan.conclude(judge.judge(recorded));
    let is_known = recording == mentioned || recording == flags.output;
    if !is_known && let Some(recording) = &recording {
        terminal::announce(recording);
    }

    let succeeded = end == End::Exited(0);
    if let Some(status) = status::of_verdict(judged.verdict(), fail_on_leak)
        && outranks_the_program(&judged, succeeded)
    {
        return Ok(status);
    }
    if succeeded && !is_complete {
        return Ok(status::OWN_FAILURE.into());
    }
    host::end_like(&end)
}
