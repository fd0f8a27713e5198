//! The background recorder that `unbury snapshot` and an enabled service start. It is not a command for users.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{target, watching};
use analysis::Verdict;
use capture::Session;
use recording::{Destination, End, Recording, Writer};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

/// Track a process in the background
#[derive(clap::Args)]
pub struct Arguments {
    pid: u32,

    /// The process is an enabled service that has just started
    #[arg(long)]
    service: bool,
}

/// The signal with which systemd stops a service.
const TERMINATE: i32 = 15;
/// How long a service may take to load the agent, before it is attached to instead.
const SERVICE_PATIENCE: Duration = Duration::from_secs(2);

/// The process's recording so far, and whether tracking had to be started for it.
pub fn snapshot(pid: u32, scan: bool, progress: &Progress) -> Result<(Recording, bool), Failure> {
    let take =
        || progress.during("taking the snapshot", || capture::snapshot(pid, scan)).map_err(Failure::new);
    if let Some(recording) = take()? {
        return Ok((recording, false));
    }
    // Another snapshot may have started a recorder meanwhile, and that one will do.
    let started = progress.during("attaching", || spawn(pid));
    let ended = || Failure::new(format!("process {pid} ended before the snapshot"));
    Ok((take()?.ok_or_else(|| started.err().unwrap_or_else(ended))?, true))
}

/// Starts a recorder for the process, and waits until it has attached.
fn spawn(pid: u32) -> Result<(), Failure> {
    let start = || {
        let mut command = Command::new(std::env::current_exe()?);
        let mut recorder = capture::in_background(&mut command)
            .args(["record", &pid.to_string()])
            .env(crate::AS_ITSELF, "1")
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

/// A snapshot promises not to stop the process, so a recorder scans only when asked, or at its exit.
pub fn options() -> capture::Options {
    capture::Options { scan_live: false, ..watching::usual_session() }
}

/// Records an enabled program. It may start thousands of times, so only a run that leaked or failed
/// leaves a file, and there is nobody to tell if that cannot be written.
pub fn keep_if_notable(session: Session, program: &OsStr) -> End {
    let (pid, mut writer, progress) = (session.pid(), Writer::default(), Progress::silent());
    let end = session.record(&mut writer, None, &progress);
    if matches!(end, End::Running | End::Replaced) {
        return end;
    }
    let mut analyser = Analyser::default();
    let analysis = analyser.analyse(&mut writer, &progress);
    let is_notable = analysis.verdict == Verdict::Leaks
        || !matches!(end, End::Exited(0) | End::Signaled { number: TERMINATE, .. });
    let folder = capture::enabling::recordings_folder();
    let path = folder.join(watching::default_path(program, &pid.to_string()));
    if is_notable
        && let Ok(destination) = std::fs::create_dir_all(folder).and_then(|()| Destination::reserve(&path))
    {
        let _ = analyser.save_analysed(writer, &analysis, destination, &path, &progress);
    }
    end
}

/// Records a service's main process, through each program that it becomes.
fn follow_service(pid: u32) -> Result<ExitCode, Failure> {
    loop {
        let start = Instant::now();
        while !capture::is_tracked(pid) && start.elapsed() < SERVICE_PATIENCE {
            std::thread::sleep(Duration::from_millis(20));
        }
        let process = target::require(&pid.to_string())?;
        let session = Session::attach(pid, options()).map_err(Failure::new)?;
        if keep_if_notable(session, target::program(&process).as_ref()) != End::Replaced {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

pub fn execute(Arguments { pid, service }: Arguments) -> Result<ExitCode, Failure> {
    capture::catch_interrupts();
    if service {
        return follow_service(pid);
    }
    let process = target::require(&pid.to_string())?;
    let session = Session::attach(pid, options()).map_err(Failure::new)?;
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
