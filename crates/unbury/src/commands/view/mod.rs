//! `unbury view`.

mod pages;
mod server;

use super::report::process_instead;
use crate::status::{self, Failure};
use crate::{flags, itself, progress, terminal, threads};
use engine::follow::{Attachment, Subject};
use engine::{Judge, Progress, Recording, host};
use server::Server;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const AFTER_HELP: &str = "\
A process that is not tracked yet is attached to, recorded to PROGRAM.PID.unbury, \
and let go on Ctrl-C.

Examples:
  unbury view server.4121.unbury
  unbury view mariadbd
  unbury view before.log after.log";

/// Show the verdict, timelines, stacks and a flame graph in the browser; live for a process
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// A recording, a heap trace, one or more logs, or a process id or a program's name
    #[arg(required = true, value_name = "FILE|TARGET")]
    sources: Vec<PathBuf>,

    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,

    /// Only print the address
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    inputs: flags::Inputs,

    #[command(flatten)]
    judging: flags::Judging,
}

/// The command that shows an address in the user's browser, if there is a screen for one.
fn browser() -> Option<Command> {
    if cfg!(windows) {
        let mut command = Command::new("rundll32");
        command.arg("url.dll,FileProtocolHandler");
        return Some(command);
    }
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    has_screen.then(|| Command::new("xdg-open"))
}

fn open_browser(address: &str) {
    let Some(mut command) = browser() else {
        return;
    };
    command
        .arg(address)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // If no browser starts, the printed address is still there.
    let _ = threads::spawn(move || host::in_background(&mut command).status());
}

fn bind(port: u16) -> Result<Server, Failure> {
    Server::bind(port).map_err(|error| {
        Failure::new(format!(
            "cannot listen on port {port}: {}; choose another with --port",
            engine::cause(&error)
        ))
    })
}

fn lock(subject: &Mutex<Subject>) -> MutexGuard<'_, Subject> {
    subject.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One run of the command.
struct View {
    arguments: Arguments,
    progress: Progress,
    /// Set while this command records a process itself.
    attachment: Option<Attachment>,
    has_failed_to_save: bool,
}

impl View {
    fn new_judge(&self) -> engine::Result<Judge> {
        Judge::new(&self.arguments.judging.options(), &self.progress)
    }

    /// The files to show, or else the process.
    fn open(&mut self, judge: Judge) -> engine::Result<Subject> {
        let sources = &self.arguments.sources;
        let options = self.arguments.inputs.options();
        let read = || engine::open(sources, &options);
        let process = match self.progress.during("reading the recording", read) {
            Ok(recorded) => return Ok(Subject::of_recording(judge, recorded)),
            Err(error) => process_instead(sources, error)?,
        };
        itself::RECORDER.replace_if_killed(process.pid, &self.progress);
        host::catch_interrupts();
        if Attachment::is_needed(process.pid) {
            self.attachment = Some(Attachment::start(&process, self.new_judge()?)?);
        }
        Subject::of_process(judge, process.pid)
    }

    /// Ends this command's own recording, if there is one, and returns it.
    fn stop_recording(&mut self) -> Option<Recording> {
        let attachment = self.attachment.take()?;
        let stop = || attachment.stop();
        let outcome = self.progress.during("saving the recording", stop).ok();
        self.has_failed_to_save = outcome.as_ref().is_none_or(|outcome| !outcome.is_saved);
        Some(outcome?.recording)
    }

    /// Serves the page until Ctrl-C.
    fn serve(&mut self) -> Result<(), Failure> {
        let judge = self.new_judge()?;
        let server = bind(self.arguments.port)?;
        let subject = Arc::new(Mutex::new(self.open(judge)?));
        let address = server.address();
        let ticket = server.ticket();
        host::catch_interrupts();
        let shown = subject.clone();
        server.start(move |method, path| pages::answer(&mut lock(&shown), method, path))?;

        terminal::say("serving the page at this address, until Ctrl-C");
        terminal::print(&format!("{address}\n"))?;
        if !self.arguments.no_open && io::stdout().is_terminal() {
            open_browser(&ticket);
        }
        while !host::interrupted() {
            if self.attachment.as_ref().is_some_and(Attachment::has_ended)
                && let Some(recording) = self.stop_recording()
            {
                lock(&subject).show_last(recording);
            }
            std::thread::sleep(terminal::INTERRUPT_STEP);
        }
        Ok(())
    }
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let mut view = View {
        arguments,
        progress: progress::shown(),
        attachment: None,
        has_failed_to_save: false,
    };
    let served = view.serve();
    // Also after a failure, the process is let go and its recording is kept.
    view.stop_recording();
    served?;
    if view.has_failed_to_save {
        return Ok(status::ERROR.into());
    }
    Ok(ExitCode::SUCCESS)
}
