//! The background recorder that `unbury snapshot` and an enabled service start. It is not a command for users.

use crate::output::{self, Output};
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{results, target, watching};
use analysis::Verdict;
use capture::{Running, Session};
use recording::output::Access;
use recording::{End, Recording, Writer};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::PathBuf;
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

/// The name of a process's recording, unless a file has that already.
pub fn usual_name(process: &Running) -> PathBuf {
    results::default_path(target::program(process).as_ref(), &process.pid.to_string())
}

/// Whether a process's recorder is one of these, which have no file until the process ends.
pub fn is_in_background(pid: u32) -> bool {
    let recorder =
        capture::recorder_of(pid).and_then(|recorder| capture::matching(&recorder.to_string()).pop());
    let command = recorder.and_then(|recorder| recorder.command.into_iter().nth(1));
    matches!(command.as_deref(), Some("record" | "launch"))
}

/// Records an enabled program. It may start thousands of times, so only a run that leaked or failed
/// leaves a file, or one whose recorder is told to stop. Returns the program's end, and that file.
pub fn keep_if_notable(session: Session, program: &OsStr) -> (End, Result<Option<PathBuf>, Failure>) {
    let name = results::default_path(program, &session.pid().to_string());
    let mut writer = Writer::default();
    let progress = Progress::silent();
    let end = session.record(&mut writer, None, &progress);
    // `unbury detach` has saved the recording itself.
    let is_detached = end == End::Running && !capture::interrupted();
    if is_detached || end == End::Replaced {
        return (end, Ok(None));
    }
    let mut analyser = Analyser::default();
    let analysis = analyser.analyse(&mut writer, &progress);
    let is_notable = analysis.verdict == Verdict::Leaks
        || !matches!(end, End::Exited(0) | End::Signaled { number: TERMINATE, .. });
    if !is_notable {
        return (end, Ok(None));
    }
    let folder = capture::enabling::recordings_folder();
    // If this fails, so does the next step, which says why.
    let _ = std::fs::create_dir_all(&folder);
    let file = Output::unused(&folder.join(&name), "`unbury snapshot -o`", Access::Owner);
    let saved = file.and_then(|file| analyser.save_analysed(&mut writer, &analysis, file, &progress));
    (end, saved.map(Some))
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
        let (end, saved) = keep_if_notable(session, target::program(&process).as_ref());
        // What is said here goes to the system's journal.
        if let Some(path) = saved? {
            output::announce(&path);
        }
        if end != End::Replaced {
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
    let end = session.record(&mut writer, None, &progress);
    // If the process dies while it is tracked, this is the only record of why. `unbury detach` saves its own.
    if end != End::Running || capture::interrupted() {
        Analyser::default().save(
            &mut writer,
            Output::here_or_temporary(&usual_name(&process))?,
            &progress,
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
