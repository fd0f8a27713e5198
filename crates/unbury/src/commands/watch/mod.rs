//! `unbury watch`.

mod perfmon;

use crate::screen::Screen;
use crate::status::{self, Failure};
use crate::{output, target, values, watching};
use capture::{Sampler, Wanted};
use recording::{Destination, Writer};
use report::Report;
use std::io::{stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const REDRAW: Duration = Duration::from_millis(250);
/// How soon Ctrl-C is noticed.
const STEP: Duration = Duration::from_millis(100);

/// Log and graph memory counters, as perfmon does; puts nothing in the process
#[derive(clap::Args)]
#[command(
    after_help = "Ctrl-C ends it, with each counter's trend.\n\nExample:\n  unbury watch mariadbd --interval 10s -o memory.csv"
)]
pub struct Arguments {
    /// Process ids, or programs' names, which are followed across restarts
    #[arg(value_name = "TARGET", required_unless_present = "all")]
    targets: Vec<String>,

    /// Watch every process; with targets, list every counter in the report
    #[arg(long)]
    all: bool,

    /// The time between samples, from 100ms up
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    interval: Duration,

    /// How long to watch, such as 30s or 10m [default: until Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = values::duration)]
    duration: Option<Duration>,

    /// Where the recording goes; a .csv or .tsv name gives a perfmon log [default: PROGRAM.PID.unbury]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write the JSON report there
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Exit with 23 if a counter keeps growing, and with 125 if there were too few samples to tell
    #[arg(long)]
    fail_on_leak: bool,
}

fn interval(text: &str) -> Result<Duration, String> {
    Some(values::duration(text)?)
        .filter(|interval| *interval >= SHORTEST_INTERVAL)
        .ok_or_else(|| "the shortest is 100ms".into())
}

/// What the targets stand for, and the recording's usual name.
fn resolve(targets: &[String]) -> Result<(Vec<Wanted>, PathBuf), Failure> {
    let (mut wanted, mut first) = (Vec::new(), None);
    for name in targets {
        let matches = capture::matching(name);
        // A name may have many processes. With none, this is the error.
        let process = matches.into_iter().next().map_or_else(|| target::require(name), Ok)?;
        wanted.push(if name.parse::<u32>().is_ok() {
            Wanted::Id(process.pid)
        } else {
            Wanted::Name(name.clone())
        });
        first.get_or_insert(process);
    }
    Ok(match first {
        Some(process) => {
            (wanted, watching::default_path(target::program(&process).as_ref(), &process.pid.to_string()))
        }
        None => (vec![Wanted::All], watching::default_path("all".as_ref(), &std::process::id().to_string())),
    })
}

/// The recording, and a perfmon log in place of its file if the name asks for one.
fn open(path: &Path, json: Option<&Path>) -> Result<(Writer, Option<perfmon::Log>), Failure> {
    watching::check_json(json, path)?;
    let unwritable = |error| output::unwritable(path, "-o", &error);
    match perfmon::separator(path) {
        Some(separator) => {
            Ok((Writer::default(), Some(perfmon::Log::create(path, separator).map_err(unwritable)?)))
        }
        None => Ok((Destination::reserve(path).map_err(unwritable)?.begin(path), None)),
    }
}

/// Sleeps until `due`, and says whether to go on. Samples keep to their times, however long each takes.
fn wait(sampler: &Sampler, due: Duration, end: Option<Duration>) -> bool {
    let until = end.map_or(due, |end| due.min(end));
    while !capture::interrupted() && sampler.elapsed() < until {
        std::thread::sleep(until.saturating_sub(sampler.elapsed()).min(STEP));
    }
    !capture::interrupted() && until == due
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (wanted, usual_path) = resolve(&arguments.targets)?;
    let path = arguments.output.unwrap_or(usual_path);
    let (mut writer, mut log) = open(&path, arguments.json.as_deref())?;
    capture::catch_interrupts();
    let (mut sampler, mut screen, mut view_due) = (Sampler::new(wanted), Screen::new(), Duration::ZERO);
    loop {
        let (time, readings) = sampler.sample(&mut writer);
        if let Some(log) = &mut log {
            log.add(writer.recording(), sampler.began() + time, &readings);
        }
        if time >= view_due {
            let (running, mut view): (Vec<_>, _) =
                (readings.iter().map(|reading| reading.process).collect(), Vec::new());
            if screen.in_place {
                let _ = report::text::graph::view(
                    writer.recording(),
                    &running,
                    output::wants_colour(&stderr()),
                    &mut view,
                );
                screen.replace(&view);
            } else {
                let _ = report::text::graph::line(writer.recording(), &running, stderr());
            }
            view_due = time + screen.pause(REDRAW, time);
        }
        let next = (sampler.elapsed().as_nanos() / arguments.interval.as_nanos() + 1)
            * arguments.interval.as_nanos();
        if sampler.is_over() || !wait(&sampler, Duration::from_nanos(next as u64), arguments.duration) {
            break;
        }
    }
    screen.replace(b"");
    sampler.finish(&mut writer);

    let analysis = analysis::analyse(writer.recording());
    let report = Report {
        recording: writer.recording(),
        analysis: &analysis,
        all: arguments.all && !arguments.targets.is_empty(),
    };
    let error = log.as_ref().map_or(writer.error(), perfmon::Log::error);
    let saved = (error.is_none() && path.is_file()).then(|| path.to_string_lossy());
    output::to_stdout(|out| {
        report::text::write(report, saved.as_deref(), output::wants_colour(&stdout()), out)
    })?;
    if let Some(json) = &arguments.json {
        output::to_file(json, "--json", |out| report::json::write(report, out))?;
    }
    if let Some(missing @ 1..) = log.as_ref().map(|log| log.left_out(writer.recording())) {
        output::say(&format!(
            "a perfmon log cannot gain columns, so it lacks {missing} of these processes, which started later; a recording has them all"
        ));
    }
    error.map_or(Ok(()), |error| Err(output::unwritable(&path, "-o", error)))?;
    Ok(status::gate(analysis.verdict).filter(|_| arguments.fail_on_leak).unwrap_or(0).into())
}
