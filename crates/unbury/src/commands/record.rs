//! The background recorder that `unbury snapshot` and an enabled service start. It is not a command for users.
//!
//! It writes its file as it goes. If it is killed, the next command that asks for the process starts
//! another, which goes on in that file.

use crate::output::{self, Output};
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{results, target, watching};
use analysis::{Analysis, Verdict};
use capture::{Running, Session};
use recording::output::{Access, Destination};
use recording::{End, Recording, Writer};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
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
    let take = || {
        progress
            .during("taking the snapshot", || capture::snapshot(pid, scan))
            .map_err(Failure::new)
    };
    let is_afresh = replace_if_killed(pid, progress);
    if let Some(recording) = take()? {
        return Ok((recording, is_afresh));
    }
    // Another snapshot may have started a recorder meanwhile, and that one will do.
    let started = progress.during("attaching", || spawn(pid));
    let ended = || Failure::new(format!("process {pid} ended before the snapshot"));
    Ok((
        take()?.ok_or_else(|| started.err().unwrap_or_else(ended))?,
        true,
    ))
}

/// If the process's background recorder was killed, starts another. True if that had to begin afresh.
pub fn replace_if_killed(pid: u32, progress: &Progress) -> bool {
    let Some(file) = capture::orphaned_file(pid) else {
        return false;
    };
    let is_started = progress.during("attaching", || spawn(pid)).is_ok();
    let is_resumed = is_started
        && capture::file_of(pid).is_some_and(|new| new.as_os_str() == &*file.to_string_lossy());
    let outcome = if is_resumed {
        "another goes on in"
    } else {
        "what it had recorded is in"
    };
    output::say(&format!(
        "the recorder of process {pid} was killed; {outcome} {}",
        from_here(&file).display()
    ));
    is_started && !is_resumed
}

/// An absolute path, as short as it can be in this folder.
pub fn from_here(path: &Path) -> &Path {
    std::env::current_dir()
        .ok()
        .and_then(|here| path.strip_prefix(here).ok())
        .unwrap_or(path)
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
        recorder
            .stderr
            .take()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .read_to_string(&mut complaint)?;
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
    capture::Options {
        scan_live: false,
        ..watching::usual_session()
    }
}

/// The name of a process's recording, unless a file has that already.
pub fn usual_name(process: &Running) -> PathBuf {
    results::default_path(target::program(process).as_ref(), &process.pid.to_string())
}

/// The subcommand that a process's recorder runs, such as `record`, and the recorder's id.
pub fn recorder_of(pid: u32) -> Option<(String, u32)> {
    let recorder = capture::matching(&capture::recorder_of(pid)?.to_string()).pop()?;
    Some((recorder.command.into_iter().nth(1)?, recorder.pid))
}

/// Begins the session's file. Without one, the recording is made in memory.
fn begin(session: &Session, file: Result<Output, Failure>) -> Writer {
    let writer = file.map_or_else(|_| Writer::default(), |file| file.record(false));
    writer.path().inspect(|path| session.allow_successor(path));
    writer
}

/// Completes the recording's file. If it has none, or that has failed, writes the one from `spare`.
fn save(
    mut writer: Writer,
    mut analyser: Analyser,
    analysis: &Analysis,
    spare: impl FnOnce() -> Result<Output, Failure>,
) -> Result<PathBuf, Failure> {
    let progress = Progress::silent();
    analyser.keep_names(&mut writer, analysis, &progress);
    match writer.finish() {
        Ok(Some(path)) => Ok(path),
        _ => analyser.save_analysed(&mut writer, analysis, spare()?, &progress),
    }
}

/// Records an enabled program. It may start thousands of times, so only a run that leaked or failed
/// leaves its file, or one whose recorder is stopped. Returns the program's end, and that file.
pub fn keep_if_notable(
    session: Session,
    program: &OsStr,
) -> (End, Result<Option<PathBuf>, Failure>) {
    let name = results::default_path(program, &session.pid().to_string());
    let file = || {
        let folder = capture::enabling::recordings_folder();
        // If this fails, so does the next step, which says why.
        let _ = std::fs::create_dir_all(&folder);
        Output::unused(&folder.join(&name), "`unbury snapshot -o`", Access::Owner)
    };
    let mut writer = begin(&session, file());
    let progress = Progress::silent();
    let end = session.record(&mut writer, None, &progress);
    let mut analyser = Analyser::default();
    let analysis = (end != End::Replaced).then(|| analyser.analyse(&mut writer, &progress));
    let is_orderly = matches!(
        end,
        End::Exited(0)
            | End::Signaled {
                number: TERMINATE,
                ..
            }
    );
    match analysis.filter(|analysis| analysis.verdict == Verdict::Leaks || !is_orderly) {
        Some(analysis) => (end, save(writer, analyser, &analysis, file).map(Some)),
        None => {
            writer.discard_file();
            (end, Ok(None))
        }
    }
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
    let file = || Output::here_or_temporary(&usual_name(&process));
    let (session, mut writer) = match Session::resume(pid, options()) {
        Some((session, recording, path)) => {
            capture::leave_terminal();
            let writer = match Destination::named(&path, Access::Owner) {
                Ok(destination) => Writer::resume(destination, recording),
                Err(_) => Writer::from(recording),
            };
            (session, writer)
        }
        None => {
            let session = Session::attach(pid, options()).map_err(Failure::new)?;
            capture::leave_terminal();
            let writer = begin(&session, file());
            (session, writer)
        }
    };
    let progress = Progress::silent();
    session.record(&mut writer, None, &progress);
    let mut analyser = Analyser::default();
    let analysis = analyser.analyse(&mut writer, &progress);
    save(writer, analyser, &analysis, file)?;
    Ok(ExitCode::SUCCESS)
}
