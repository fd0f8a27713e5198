//! `unbury view`.

mod http;
mod subject;

use super::record;
use crate::http::Response;
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{output, reading, target};
use http::Server;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use subject::Subject;

/// Show the verdict, timelines, stacks and a flame graph in the browser; live for a process
#[derive(clap::Args)]
#[command(
    after_help = "A process that is not tracked yet is attached to, and let go on Ctrl-C.\n\nExamples:\n  unbury view server.4121.unbury\n  unbury view mariadbd\n  unbury view before.log after.log"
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

    /// Leave out arguments, user and host names, folders and source text
    #[arg(long)]
    redact: bool,

    #[command(flatten)]
    gate: crate::gate::Options,
}

/// A process that this command attached to.
struct Attached(u32);

impl Drop for Attached {
    fn drop(&mut self) {
        if let Err(why) = capture::detach(self.0) {
            output::say(&why);
        }
    }
}

/// If no browser starts, the printed address is still there.
fn open_browser(address: &str) {
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    let words: &[&str] = match cfg!(windows) {
        true => &["rundll32", "url.dll,FileProtocolHandler"],
        false if has_screen => &["xdg-open"],
        false => return,
    };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::spawn(move || capture::in_background(&mut command).status());
}

pub fn execute(
    Arguments { sources, port, no_open, input, symbols, redact, gate }: Arguments,
) -> Result<ExitCode, Failure> {
    let (analyser, progress) = (Analyser::gated(&symbols, redact, &gate)?.0, Progress::default());
    let server = Server::bind(port).map_err(|error| {
        Failure::new(format!(
            "cannot listen on port {port}: {}; choose another with --port",
            capture::cause(&error)
        ))
    })?;
    let read = || input.read(sources.iter().map(|path| reading::open(path)).collect::<Result<_, _>>()?);
    let (recording, pid, _attached) = match progress.during("reading the recording", read) {
        Ok(recording) => (recording, None, None),
        Err(failure) => {
            let name = sources[0].to_str().filter(|_| sources.len() == 1);
            let pid = name.map(target::find).transpose()?.flatten().ok_or(failure)?.pid;
            capture::catch_interrupts();
            let (recording, is_first) = record::snapshot(pid, false, &progress)?;
            (recording, Some(pid), is_first.then(|| Attached(pid)))
        }
    };
    let (subject, [address, ticket]) =
        (Mutex::new(Subject::new(analyser, recording, pid, &progress)), server.addresses());
    capture::catch_interrupts();
    std::thread::spawn(move || {
        server.serve(move |method, path| {
            let answer = subject.lock().unwrap_or_else(PoisonError::into_inner).answer(method, path);
            answer.unwrap_or_else(|error| Response::error("500 Internal Server Error", &error.to_string()))
        })
    });
    output::say("serving the page at this address, until Ctrl-C");
    output::to_stdout(|out| writeln!(out, "{address}"))?;
    if !no_open && io::stdout().is_terminal() {
        open_browser(&ticket);
    }
    while !capture::interrupted() {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(ExitCode::SUCCESS)
}
