//! `unbury attach`.

use crate::conclusion::{self, Plan, Stream};
use crate::status::{self, Failure};
use crate::terminal::{self, Screen};
use crate::{flags, progress};
use engine::output::Named;
use engine::targets::{self, Running};
use engine::{LiveView, RecordOptions, Recorded, Report, Session, SiteId, host, values};
use report::text::live;
use std::process::ExitCode;
use std::time::Duration;

const REDRAW: Duration = Duration::from_secs(1);

const AFTER_HELP: &str = "\
Ctrl-C reports and lets the program go.

Example:
  unbury attach mariadbd --for 10m";

/// Watch a program that is already running, name its leaks, and leave it running
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// A process id or a program's name
    target: String,

    /// How long to watch, such as 30s or 10m [default: until Ctrl-C or the program's end]
    #[arg(long = "for", value_name = "DURATION", value_parser = values::duration)]
    duration: Option<Duration>,

    /// Wait for a program of that name to start
    #[arg(long)]
    wait: bool,

    #[command(flatten)]
    flags: flags::Recording,
}

/// The verdict so far, on stderr.
struct View(Screen);

impl LiveView for View {
    fn show(&mut self, report: Report, growers: &[(SiteId, f64)], age: Duration) -> Duration {
        self.0.show(
            |colour, out| live::view(report, growers, colour, out),
            |out| live::line(report, growers, out),
        );
        self.0.pause(REDRAW, age)
    }

    fn close(&mut self) {
        self.0.clear();
    }
}

fn say_watching(process: &Running, recorded: &Recorded, redacts: bool) {
    let mut line = format!("watching process {}", process.pid);
    if !redacts {
        line += &format!(" ({})", targets::brief(process));
    }
    // A terminal that hangs up gets no later word of the file.
    if let Some(path) = recorded.path() {
        line += &format!(", into {}", path.display());
    }
    terminal::say(line + "; Ctrl-C reports and lets it go");
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { target, flags, .. } = &arguments;
    let progress = progress::shown();
    let judge = flags.reporting.judge(&progress)?;
    let process = if arguments.wait && !targets::is_id(target) {
        targets::wait_for(target, &progress)?
    } else {
        targets::require(target)?
    };
    let program = targets::program(&process).as_ref();
    let mut guard = judge.guard();
    guard.protect_process(&process);
    let named = Named::of(flags.output.as_deref());
    let results = conclusion::reserve(named, flags.json.as_deref(), program, guard)?
        .of_process(program, process.pid);

    host::catch_interrupts();
    let options = RecordOptions {
        duration: arguments.duration,
        ..flags.options()
    };
    let session = Session::attach(process.pid, &options, &progress)?;
    let mut recorded = Recorded::in_file(results.recording, judge.redacts(), &progress);
    say_watching(&process, &recorded, judge.redacts());
    let judge = session.record_live(&mut recorded, judge, View(Screen::new()));

    let fail_on_leak = flags.reporting.fails_on_leak(&judge);
    let plan = Plan {
        stream: Stream::beside(&results.reports),
        reports: results.reports,
        is_named: results.is_named,
        // The project's `quiet` is for test runs, and must not discard a long watch of a server.
        is_quiet: flags.quiet,
    };
    let conclusion = plan.conclude(judge.judge(recorded));
    if let Some(recording) = &conclusion.recording {
        terminal::announce(recording);
    }
    match status::of_verdict(conclusion.judged.verdict(), fail_on_leak) {
        Some(status) => Ok(status),
        None if conclusion.is_complete => Ok(ExitCode::SUCCESS),
        None => Ok(status::ERROR.into()),
    }
}
