//! `unbury attach`.

use crate::live::LiveView;
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::{self, Failure};
use crate::watching::{self, Stream};
use crate::{output, target, values};
use capture::{Running, Session};
use std::process::ExitCode;
use std::time::Duration;

const WAIT_STEP: Duration = Duration::from_millis(20);

/// Watch a program that is already running, name its leaks, and leave it running
#[derive(clap::Args)]
#[command(
    after_help = "Ctrl-C reports and lets the program go.\n\nExample:\n  unbury attach mariadbd --for 10m"
)]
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
    options: watching::Options,
}

fn wait_for(name: &str) -> Result<Running, Failure> {
    loop {
        match target::find(name)? {
            Some(process) if capture::is_ready(process.pid) => return Ok(process),
            _ => std::thread::sleep(WAIT_STEP),
        }
    }
}

pub fn execute(
    Arguments {
        target,
        duration,
        wait,
        mut options,
    }: Arguments,
) -> Result<ExitCode, Failure> {
    let (analyser, progress) = (Analyser::new(&mut options.report)?, Progress::default());
    // That setting is for test runs, and must not discard a long watch of a server.
    options.report.quiet = false;
    let process = match wait && target.parse::<u32>().is_err() {
        true => progress.during(&format!("waiting for {target}"), || wait_for(&target))?,
        false => target::require(&target)?,
    };
    let program = target::program(&process);
    let mut guard = analyser.guard();
    guard.protect_process(&process);
    let results = options
        .reserve(program.as_ref(), guard)?
        .of_process(program.as_ref(), process.pid);
    capture::catch_interrupts();
    let session = progress
        .during("attaching", || {
            Session::attach(process.pid, options.session())
        })
        .map_err(Failure::new)?;
    let mut writer = results.recording.record(analyser.redacts());
    let command = if analyser.redacts() {
        String::new()
    } else {
        format!(" ({})", target::brief(&process.command))
    };
    // A terminal that hangs up gets no later word of the file.
    let file = writer
        .path()
        .map(|path| format!(", into {}", path.display()))
        .unwrap_or_default();
    output::say(&format!(
        "watching process {}{command}{file}; Ctrl-C reports and lets it go",
        process.pid
    ));
    let view = LiveView::new(analyser);
    session.record(&mut writer, duration, &view);
    let stream = Stream::beside(&results.reports);
    let analyser = view.close(&mut writer);
    let conclusion = options.conclude(writer, results.is_named, results.reports, analyser, stream);
    if let Some(recording) = &conclusion.recording {
        output::announce(recording);
    }
    let gate = status::gate(conclusion.analysis.verdict).filter(|_| options.report.fail_on_leak);
    Ok(gate
        .unwrap_or(if conclusion.is_complete {
            0
        } else {
            status::ERROR
        })
        .into())
}
