//! `unbury attach`.

use crate::live::LiveView;
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::{self, Failure};
use crate::{output, target, values, watching};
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

pub fn execute(Arguments { target, duration, wait, mut options }: Arguments) -> Result<ExitCode, Failure> {
    let (analyser, progress) = (Analyser::new(&mut options.report)?, Progress::default());
    // That setting is for test runs, and must not discard a long watch of a server.
    options.report.quiet = false;
    let process = match wait && target.parse::<u32>().is_err() {
        true => progress.during(&format!("waiting for {target}"), || wait_for(&target))?,
        false => target::require(&target)?,
    };
    let program = target::program(&process);
    let destination = options.reserve_outputs(program.as_ref())?;
    capture::catch_interrupts();
    let session = progress
        .during("attaching", || Session::attach(process.pid, options.session()))
        .map_err(Failure::new)?;
    output::say(&format!(
        "watching process {} ({}); Ctrl-C reports and lets it go",
        process.pid,
        target::brief(&process.command)
    ));
    let path = options.recording_path(program.as_ref(), &process.pid.to_string());
    let (mut writer, view) = (destination.begin(&path), LiveView::new(analyser));
    session.record(&mut writer, duration, &view);
    let (analysis, saved) = options.conclude(writer, &path, view.close(), std::io::stdout());
    let gate = status::gate(analysis.verdict).filter(|_| options.report.fail_on_leak);
    Ok(gate.unwrap_or(if saved { 0 } else { status::ERROR }).into())
}
