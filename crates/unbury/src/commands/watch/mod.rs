//! `unbury watch`.

mod perfmon;

use crate::format::{self, Setting};
use crate::output::{self, Guard};
use crate::results::{Named, Results};
use crate::screen::Screen;
use crate::status::{self, Failure};
use crate::watching::Stream;
use crate::{target, values};
use capture::{Reading, Running, Sampler, Wanted};
use recording::output::Access;
use recording::{Recording, Writer};
use report::Report;
use std::io::stderr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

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

    /// Where the recording goes; a .csv or .tsv name gives a perfmon log, and one such as memory.html a report [default: PROGRAM.PID.unbury]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write the JSON report there, into that folder, or with - to stdout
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

/// What the targets stand for, and the first process of each.
fn resolve(targets: &[String]) -> Result<(Vec<Wanted>, Vec<Running>), Failure> {
    if targets.is_empty() {
        return Ok((vec![Wanted::All], Vec::new()));
    }
    let mut wanted = Vec::new();
    let mut processes = Vec::new();
    for name in targets {
        let matches = capture::matching(name);
        // A name may have many processes. With none, this is the error.
        let process = matches
            .into_iter()
            .next()
            .map_or_else(|| target::require(name), Ok)?;
        wanted.push(if name.parse::<u32>().is_ok() {
            Wanted::Id(process.pid)
        } else {
            Wanted::Name(name.clone())
        });
        processes.push(process);
    }
    Ok((wanted, processes))
}

/// Where the results go. With `is_log`, `-o` names a perfmon log, which takes the recording's place.
fn reserve(arguments: &Arguments, processes: &[Running], is_log: bool) -> Result<Results, Failure> {
    let mut guard = Guard::default();
    processes
        .iter()
        .for_each(|process| guard.protect_process(process));
    let program = processes.first().map_or("all", target::program).as_ref();
    let pid = processes
        .first()
        .map_or(std::process::id(), |process| process.pid);
    let named = match arguments.output.as_deref() {
        // A log has no command lines, so it need not be private.
        Some(path) if is_log => Named::Recording(path, Access::Usual),
        path => Named::of(path),
    };
    Ok(
        Results::reserve(named, arguments.json.as_deref(), program, guard)?
            .of_process(program, pid),
    )
}

fn draw(screen: &mut Screen, recording: &Recording, readings: &[Reading]) {
    let running = Vec::from_iter(readings.iter().map(|reading| reading.process));
    if screen.in_place {
        let mut view = Vec::new();
        let _ = report::text::graph::view(
            recording,
            &running,
            output::wants_colour(&stderr()),
            &mut view,
        );
        screen.replace(&view);
    } else {
        let _ = report::text::graph::line(recording, &running, stderr());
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

/// Takes samples until it is time to stop, and passes each round to `log`.
fn sample(
    arguments: &Arguments,
    wanted: Vec<Wanted>,
    writer: &mut Writer,
    mut log: impl FnMut(&Recording, SystemTime, &[Reading]),
) {
    let mut sampler = Sampler::new(wanted);
    let mut screen = Screen::new();
    let mut view_due = Duration::ZERO;
    loop {
        let (time, readings) = sampler.sample(writer);
        log(writer.recording(), sampler.began() + time, &readings);
        if time >= view_due {
            draw(&mut screen, writer.recording(), &readings);
            view_due = time + screen.pause(REDRAW, time);
        }
        let next = (sampler.elapsed().as_nanos() / arguments.interval.as_nanos() + 1)
            * arguments.interval.as_nanos();
        if sampler.is_over()
            || !wait(
                &sampler,
                Duration::from_nanos(next as u64),
                arguments.duration,
            )
        {
            break;
        }
    }
    screen.replace(b"");
    sampler.finish(writer);
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (wanted, processes) = resolve(&arguments.targets)?;
    let separator = arguments.output.as_deref().and_then(perfmon::separator);
    let Results {
        recording: file,
        reports,
        ..
    } = reserve(&arguments, &processes, separator.is_some())?;
    capture::catch_interrupts();
    let mut writer = Writer::default();
    let saved = match separator {
        Some(separator) => {
            let mut log = perfmon::Log::begin(file, separator);
            sample(
                &arguments,
                wanted,
                &mut writer,
                |recording, time, readings| log.add(recording, time, readings),
            );
            log.finish()
        }
        None => {
            writer = file.record(false);
            sample(&arguments, wanted, &mut writer, |_, _, _| {});
            writer.finish()
        }
    };
    let path = saved.as_ref().ok().cloned().flatten();

    let recording = writer.recording();
    let analysis = analysis::analyse(recording);
    let report = Report {
        recording,
        analysis: &analysis,
        all: arguments.all && !arguments.targets.is_empty(),
    };
    let setting = Setting {
        sources: Vec::from_iter(path.as_deref().map(format::as_argument)),
        host: recording.host.clone(),
        colour: false,
    };
    // After a hangup the text has nowhere to go, and the files are still wanted.
    let mut failures = Vec::from_iter(
        Stream::beside(&reports)
            .print(report, &setting.sources)
            .err(),
    );
    failures.extend(reports.write(report, &setting));
    failures.extend(saved.map_err(output::incomplete).err());
    if let Some(path) = &path {
        output::announce(path);
    }
    if failures.into_iter().map(Failure::print).count() > 0 {
        return Ok(status::ERROR.into());
    }
    Ok(status::gate(analysis.verdict)
        .filter(|_| arguments.fail_on_leak)
        .unwrap_or(0)
        .into())
}
