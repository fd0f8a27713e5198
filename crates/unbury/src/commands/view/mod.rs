//! `unbury view`.

mod http;
mod recorder;
mod subject;

use crate::http::Response;
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::{self, Failure};
use crate::{output, reading, target, threads};
use http::Server;
use recorder::Recorder;
use recording::Recording;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use subject::Subject;

/// How soon Ctrl-C is noticed.
const STEP: Duration = Duration::from_millis(100);

/// Show the verdict, timelines, stacks and a flame graph in the browser; live for a process
#[derive(clap::Args)]
#[command(
    after_help = "A process that is not tracked yet is attached to, recorded to PROGRAM.PID.unbury, and let go on Ctrl-C.\n\nExamples:\n  unbury view server.4121.unbury\n  unbury view mariadbd\n  unbury view before.log after.log"
)]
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
    input: reading::Inputs,

    /// Also look for symbols in this folder, or along a symbol path such as srv*CACHE*URL (may repeat)
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,

    /// Leave out arguments, names of users, hosts and data files, folders and source text
    #[arg(long)]
    redact: bool,

    #[command(flatten)]
    gate: crate::gate::Options,
}

/// If no browser starts, the printed address is still there.
fn open_browser(address: &str) {
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    let words: &[&str] = match cfg!(windows) {
        true => &["rundll32", "url.dll,FileProtocolHandler"],
        false if has_screen => &["xdg-open"],
        false => return,
    };
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .arg(address)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let _ = threads::spawn(move || capture::in_background(&mut command).status());
}

fn lock(subject: &Mutex<Subject>) -> MutexGuard<'_, Subject> {
    subject.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One run of the command.
struct View {
    arguments: Arguments,
    progress: Progress,
    /// Set while this command records a process itself.
    recorder: Option<Recorder>,
    has_failed_to_save: bool,
}

impl View {
    fn analyser(&self) -> Result<Analyser, Failure> {
        let Arguments {
            symbols,
            redact,
            gate,
            ..
        } = &self.arguments;
        Ok(Analyser::gated(symbols, *redact, gate)?.0)
    }

    /// The recording to show, and the id of its process if that is running.
    fn open(&mut self) -> Result<(Recording, Option<u32>), Failure> {
        let Arguments { sources, input, .. } = &self.arguments;
        let read = || input.read(reading::open_all(sources)?);
        let failure = match self.progress.during("reading the recording", read) {
            Ok(recording) => return Ok((recording, None)),
            Err(failure) => failure,
        };
        let name = sources[0].to_str().filter(|_| sources.len() == 1);
        let process = name
            .map(target::find)
            .transpose()?
            .flatten()
            .ok_or(failure)?;
        let pid = process.pid;
        super::record::replace_if_killed(pid, &self.progress);
        capture::catch_interrupts();
        if capture::recorder_of(pid).is_none() {
            let analyser = self.analyser()?;
            self.recorder = Some(
                self.progress
                    .during("attaching", || Recorder::start(&process, analyser))?,
            );
        }
        let snapshot = self
            .progress
            .during("taking the snapshot", || capture::snapshot(pid, false));
        let ended = || Failure::new(format!("process {pid} is no longer tracked"));
        Ok((
            snapshot.map_err(Failure::new)?.ok_or_else(ended)?,
            Some(pid),
        ))
    }

    /// Ends this command's own recording, if there is one, and returns it.
    fn stop_recording(&mut self) -> Option<Recording> {
        let recorder = self.recorder.take()?;
        let outcome = self
            .progress
            .during("saving the recording", || recorder.stop());
        self.has_failed_to_save = !outcome.as_ref().is_some_and(|outcome| outcome.is_saved);
        Some(outcome?.recording)
    }

    /// Serves the page until Ctrl-C.
    fn serve(&mut self) -> Result<(), Failure> {
        let analyser = self.analyser()?;
        let port = self.arguments.port;
        let server = Server::bind(port).map_err(|error| {
            Failure::new(format!(
                "cannot listen on port {port}: {}; choose another with --port",
                capture::cause(&error)
            ))
        })?;
        let (recording, pid) = self.open()?;
        let subject = Arc::new(Mutex::new(Subject::new(
            analyser,
            recording,
            pid,
            &self.progress,
        )));
        let [address, ticket] = server.addresses();
        capture::catch_interrupts();
        let shown = subject.clone();
        threads::spawn(move || {
            server.serve(move |method, path| {
                let answer = lock(&shown).answer(method, path);
                answer.unwrap_or_else(|error| {
                    Response::error("500 Internal Server Error", &error.to_string())
                })
            })
        })?;
        output::say("serving the page at this address, until Ctrl-C");
        output::to_stdout(|out| writeln!(out, "{address}"))?;
        if !self.arguments.no_open && io::stdout().is_terminal() {
            open_browser(&ticket);
        }
        while !capture::interrupted() {
            if self.recorder.as_ref().is_some_and(Recorder::has_ended)
                && let Some(recording) = self.stop_recording()
            {
                lock(&subject).show_last(recording);
            }
            std::thread::sleep(STEP);
        }
        Ok(())
    }
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let mut view = View {
        arguments,
        progress: Progress::default(),
        recorder: None,
        has_failed_to_save: false,
    };
    let served = view.serve();
    // Also after a failure, the process is let go and its recording is kept.
    view.stop_recording();
    served?;
    Ok(if view.has_failed_to_save {
        status::ERROR.into()
    } else {
        ExitCode::SUCCESS
    })
}
