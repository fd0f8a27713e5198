//! The background recorder that `unbury snapshot` starts. It is not a command for users.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{target, watching};
use capture::Session;
use recording::{Destination, End, Writer};
use std::io::{self, Read};
use std::process::{Command, ExitCode, Stdio};

/// Track a process in the background
#[derive(clap::Args)]
pub struct Arguments {
    pid: u32,
}

/// Starts a recorder for the process, and waits until it has attached.
pub fn spawn(pid: u32) -> Result<(), Failure> {
    let start = || {
        let mut command = Command::new(std::env::current_exe()?);
        let mut recorder = capture::in_background(&mut command)
            .args(["record", &pid.to_string()])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut complaint = String::new();
        recorder.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?.read_to_string(&mut complaint)?;
        io::Result::Ok(complaint)
    };
    match start()
        .map_err(|error| Failure::new(format!("cannot start the background recorder: {error}")))?
        .trim_end()
    {
        "" => Ok(()),
        complaint => Err(Failure::new(complaint.trim_start_matches("unbury: "))),
    }
}

pub fn execute(Arguments { pid }: Arguments) -> Result<ExitCode, Failure> {
    let process = target::require(&pid.to_string())?;
    capture::catch_interrupts();
    // A snapshot promises not to stop the process, so this scans only when asked, or at its exit.
    let session = Session::attach(pid, capture::Options { scan_live: false, ..watching::usual_session() })
        .map_err(Failure::new)?;
    capture::leave_terminal();
    let (mut writer, progress) = (Writer::default(), Progress::default());
    // If the process dies while it is tracked, this is the only record of why.
    if session.record(&mut writer, None, &progress) != End::Running {
        let path = watching::default_path(process.command[0].as_ref(), &pid.to_string());
        let destination = Destination::reserve(&path).map_err(|error| Failure::new(error.to_string()))?;
        Analyser::default().save(writer, destination, &path, &progress)?;
    }
    Ok(ExitCode::SUCCESS)
}
