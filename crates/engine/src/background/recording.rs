//! The work of a recorder that nobody waits for.

use crate::error::Result;
use crate::judge::{Judge, Judged};
use crate::output::{self, Output};
use crate::progress::{Notice, Progress};
use crate::recorded::Recorded;
use crate::session::{RecordOptions, Session};
use crate::targets;
use analysis::Verdict;
use capture::Rate;
use recording::output::{Access, Destination};
use recording::{End, Writer};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The signal with which systemd stops a service.
const SIGTERM: i32 = 15;
/// How long a service may take to load the agent, before it is attached to instead.
const SERVICE_PATIENCE: Duration = Duration::from_secs(2);
const WAIT_STEP: Duration = Duration::from_millis(20);

/// Records a process until it ends or is let go, into a file with the usual name. Once it has
/// attached, the calling process leaves its terminal and closes its stderr.
pub fn record(pid: u32, progress: &Progress) -> Result<()> {
    let progress = &progress.unattended();
    capture::catch_interrupts();
    let process = targets::require(&pid.to_string())?;
    let new_file = || Output::here_or_temporary(&output::usual_name(&process), progress);
    let (session, mut recorded) = match resume(pid) {
        Some(resumed) => resumed,
        None => {
            let session = Session::attach(pid, &RecordOptions::for_snapshots(), progress)?;
            capture::leave_terminal();
            let recorded = begin(&session, new_file(), progress);
            (session, recorded)
        }
    };
    session.record(&mut recorded, progress);
    save(Judge::default().judge(recorded), new_file)?;
    Ok(())
}

/// Goes on where a recorder that was killed left off, if there was one.
fn resume(pid: u32) -> Option<(Session, Recorded)> {
    let options = RecordOptions::for_snapshots().for_capture();
    let (session, recording, path) = capture::Session::resume(pid, options)?;
    capture::leave_terminal();
    let writer = match Destination::named(&path, Access::Owner) {
        Ok(destination) => Writer::resume(destination, recording),
        Err(_) => Writer::from(recording),
    };
    Some((Session::of(session), Recorded { writer }))
}

/// Records the main process of an enabled service that has just started, through each program that
/// it becomes. A notice names each recording that is kept.
pub fn record_service(pid: u32, progress: &Progress) -> Result<()> {
    let progress = &progress.unattended();
    capture::catch_interrupts();
    loop {
        let start = Instant::now();
        while !capture::is_tracked(pid) && start.elapsed() < SERVICE_PATIENCE {
            std::thread::sleep(WAIT_STEP);
        }
        let process = targets::require(&pid.to_string())?;
        let session = Session::attach(pid, &RecordOptions::for_snapshots(), progress)?;
        let program = targets::program(&process).as_ref();
        let (end, saved) = keep_if_notable(session, program, progress);
        if let Some(path) = saved? {
            progress.notice(Notice::Saved(path));
        }
        if end != End::Replaced {
            return Ok(());
        }
    }
}

/// Runs an enabled program, for which Windows has started the caller, and says how it ended.
/// Whoever started the program is waiting, so it runs even if it cannot be tracked.
pub fn launch(image: &OsStr, command: &[OsString], rate: Rate, progress: &Progress) -> Result<End> {
    let program = program_in(command, image);
    let options = RecordOptions {
        rate,
        ..RecordOptions::for_snapshots()
    };
    let stands_in = true;
    let Ok(session) = Session::start_as(&program, command, options.for_capture(), stands_in) else {
        return Ok(capture::run_untracked(&program, command)?);
    };
    // There is nobody to tell of the file, or that it could not be written.
    let (end, _saved) = keep_if_notable(session, image, &progress.unattended());
    Ok(end)
}

/// The system passes on the command line alone, where a path may have spaces and no quotes.
fn program_in(command: &[OsString], image: &OsStr) -> OsString {
    (1..=command.len())
        .map(|count| command[..count].join(OsStr::new(" ")))
        .find(|words| lowercase_stem(words) == lowercase_stem(image))
        .unwrap_or_else(|| image.into())
}

fn lowercase_stem(path: &OsStr) -> Option<OsString> {
    Path::new(path).file_stem().map(OsStr::to_ascii_lowercase)
}

/// Records an enabled program. It may start thousands of times, so only a run that leaked or failed
/// leaves its file, or one whose recorder is stopped. Returns the program's end, and that file.
fn keep_if_notable(
    session: Session,
    program: &OsStr,
    progress: &Progress,
) -> (End, Result<Option<PathBuf>>) {
    let name = output::recording_name(program, session.pid());
    let mut recorded = begin(&session, in_recordings_folder(&name), progress);
    let end = session.record(&mut recorded, progress);
    if end == End::Replaced {
        recorded.writer.discard_file();
        return (end, Ok(None));
    }
    let mut judged = Judge::default().judge(recorded);
    if is_orderly(&end) && judged.verdict() != Verdict::Leaks {
        judged.discard_file();
        return (end, Ok(None));
    }
    let saved = save(judged, || in_recordings_folder(&name));
    (end, saved.map(Some))
}

fn is_orderly(end: &End) -> bool {
    match end {
        End::Exited(status) => *status == 0,
        End::Signaled { number, .. } => *number == SIGTERM,
        _ => false,
    }
}

fn in_recordings_folder(name: &Path) -> Result<Output> {
    let folder = capture::enabling::recordings_folder();
    // If this fails, so does the next step, which says why.
    let _ = std::fs::create_dir_all(&folder);
    Output::for_unnamed_recording(&folder.join(name))
}

/// Begins the session's file. Without one, the recording is made in memory.
fn begin(session: &Session, file: Result<Output>, progress: &Progress) -> Recorded {
    let Ok(file) = file else {
        return Recorded::default();
    };
    let redact = false;
    let recorded = Recorded::in_file(file, redact, progress);
    if let Some(path) = recorded.path() {
        session.inner.allow_successor(path);
    }
    recorded
}

/// Completes the recording's file. If it has none, or that has failed, writes the one from `spare`.
fn save(mut judged: Judged, spare: impl FnOnce() -> Result<Output>) -> Result<PathBuf> {
    match judged.finish() {
        Ok(Some(path)) => Ok(path),
        Ok(None) | Err(_) => judged.save_recording(spare()?),
    }
}
