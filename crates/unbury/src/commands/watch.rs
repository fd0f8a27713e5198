//! `unbury watch`.

use crate::conclusion::{self, Stream};
use crate::status::{self, Failure};
use crate::terminal::{self, Screen};
use crate::{flags, progress};
use engine::counters::{Round, Separator, Watch, Watched};
use engine::output::{Access, Guard, Named, Reports, Results};
use engine::targets::{self, Running};
use engine::{Report, host, values};
use report::text::graph;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const REDRAW: Duration = Duration::from_millis(250);

const AFTER_HELP: &str = "\
Ctrl-C ends it, with each counter's trend.

Example:
  unbury watch mariadbd --interval 10s -o memory.csv";

/// Log and graph memory counters, as perfmon does; puts nothing in the process
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Process ids, or programs' names, which are followed across restarts
    #[arg(value_name = "TARGET", required_unless_present = "all")]
    targets: Vec<String>,

    /// Watch every process; with targets, list every counter in the report
    #[arg(long)]
    all: bool,

    /// The time between samples, from 100ms up
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "1s",
        value_parser = flags::values::watching_interval
    )]
    interval: Duration,

    /// How long to watch, such as 30s or 10m [default: until Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = values::duration)]
    duration: Option<Duration>,

    /// Where the recording goes; a .csv or .tsv name gives a perfmon log, and one such as
    /// memory.html a report [default: PROGRAM.PID.unbury]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write the JSON report there, into that folder, or with - to stdout
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Exit with 23 if a counter keeps growing, and with 125 if there were too few samples to tell
    #[arg(long)]
    fail_on_leak: bool,
}

/// Where the results go. With `is_log`, `-o` names a perfmon log, which takes the recording's
/// place.
fn reserve(arguments: &Arguments, processes: &[Running], is_log: bool) -> Result<Results, Failure> {
    let mut guard = Guard::default();
    for process in processes {
        guard.protect_process(process);
    }
    let first = processes.first();
    let program = first.map_or("all", targets::program).as_ref();
    let pid = first.map_or(std::process::id(), |process| process.pid);
    let named = match arguments.output.as_deref() {
        // A log has no command lines, so it need not be private.
        Some(path) if is_log => Named::Recording(path, Access::Usual),
        path => Named::of(path),
    };
    let results = conclusion::reserve(named, arguments.json.as_deref(), program, guard)?;
    Ok(results.of_process(program, pid))
}

/// The counters so far, on stderr.
struct Graph {
    screen: Screen,
    /// The age of the watch at which it is next drawn.
    due: Duration,
}

impl Graph {
    fn update(&mut self, round: &Round) {
        if round.age < self.due {
            return;
        }
        let running = Vec::from_iter(round.readings.iter().map(|reading| reading.process));
        self.screen.show(
            |colour, out| graph::view(round.recording, &running, colour, out),
            |out| graph::line(round.recording, &running, out),
        );
        self.due = round.age + self.screen.pause(REDRAW, round.age);
    }
}

fn conclude(arguments: &Arguments, watched: Watched, reports: Reports) -> ExitCode {
    let Watched { judged, saved } = watched;
    let path = saved.as_ref().ok().cloned().flatten();
    let options = conclusion::pointing_to(path.as_deref());
    let report = Report {
        all: arguments.all && !arguments.targets.is_empty(),
        ..judged.report()
    };
    // After a hangup the text has nowhere to go, and the files are still wanted.
    let mut failures = Vec::new();
    if let Err(error) = Stream::beside(&reports).print(report, &options) {
        failures.push(Failure::from(error));
    }
    let errors = reports.write(report, &options).into_iter();
    failures.extend(errors.chain(saved.err()).map(Failure::from));
    if let Some(path) = &path {
        terminal::announce(path);
    }

    let failure = status::of_verdict(judged.verdict(), arguments.fail_on_leak);
    let mut status = failure.unwrap_or(ExitCode::SUCCESS);
    for failure in failures {
        status = failure.print();
    }
    status
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let watch = Watch::of(&arguments.targets, arguments.interval, arguments.duration)?;
    let separator = arguments.output.as_deref().and_then(Separator::of);
    let results = reserve(&arguments, watch.processes(), separator.is_some())?;
    host::catch_interrupts();
    let mut graph = Graph {
        screen: Screen::new(),
        due: Duration::ZERO,
    };
    let watched = watch.record(results.recording, separator, &progress::shown(), |round| {
        graph.update(round)
    });
    graph.screen.clear();
    Ok(conclude(&arguments, watched, results.reports))
}
