//! Records a program: from its start, or from an attach.

mod debug_files;
mod live;
mod options;
mod shield;

pub use live::LiveView;
pub use options::{RecordOptions, parse_pool};

use crate::error::{Error, Result};
use crate::judge::Judge;
use crate::progress::{Event, Notice, Progress};
use crate::recorded::Recorded;
use live::Live;
use recording::End;
use shield::Shield;
use std::ffi::{OsStr, OsString};
use std::time::Duration;

/// Starts a program, and records it in memory until it ends. `command` is the program and its
/// arguments. The [crate's documentation](crate) has an example, and says what this does to the
/// caller meanwhile.
pub fn run(
    command: &[impl AsRef<OsStr>],
    options: &RecordOptions,
    progress: &Progress,
) -> Result<Recorded> {
    let mut recorded = Recorded::default();
    Session::start(command, options)?.record(&mut recorded, progress);
    Ok(recorded)
}

/// Records a running process in memory until it ends, [`RecordOptions::duration`] has passed or
/// someone [detaches](crate::detach). Then the process goes on as before.
///
/// ```
/// # #[cfg(target_os = "linux")] {
/// # mod common { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/mod.rs")); }
/// # let server = common::Server::start();
/// # let pid = server.pid();
/// use std::time::Duration;
/// use unbury_engine::{Judge, Progress, RecordOptions};
///
/// let options = RecordOptions {
///     duration: Some(Duration::from_secs(1)),
///     ..RecordOptions::default()
/// };
/// let recorded = unbury_engine::attach(pid, &options, &Progress::none())?;
/// let judged = Judge::default().judge(recorded);
/// assert!(judged.analysis().summaries[0].totals.allocated.blocks > 0);
/// # }
/// # Ok::<(), unbury_engine::Error>(())
/// ```
pub fn attach(pid: u32, options: &RecordOptions, progress: &Progress) -> Result<Recorded> {
    let mut recorded = Recorded::default();
    Session::attach(pid, options, progress)?.record(&mut recorded, progress);
    Ok(recorded)
}

/// Runs a program without watching it, and waits for its end. The caller
/// [stands in](RecordOptions::stands_in) for it.
pub fn run_untracked(command: &[OsString]) -> Result<End> {
    let program = command.first().ok_or(Error::NoCommand)?;
    Ok(capture::run_untracked(program, command)?)
}

/// A process with the agent inside, which is yet to be recorded.
///
/// [`run`] and [`attach`] in two steps, for a caller that needs the process's id first, wants the
/// recording [in a file](Recorded::in_file), or shows a live view.
///
/// ```
/// # #[cfg(target_os = "linux")] {
/// use unbury_engine::{End, Progress, RecordOptions, Recorded, Session};
///
/// let session = Session::start(&["sh", "-c", "exit 3"], &RecordOptions::default())?;
/// println!("recording process {}", session.pid());
/// let mut recorded = Recorded::default();
/// assert_eq!(session.record(&mut recorded, &Progress::none()), End::Exited(3));
/// # }
/// # Ok::<(), unbury_engine::Error>(())
/// ```
pub struct Session {
    pub(crate) inner: capture::Session,
    duration: Option<Duration>,
    /// After `inner`, since it undoes what that leaves behind when it is dropped.
    _shield: Option<Shield>,
}

impl Session {
    /// Starts a program. One that cannot take the agent runs without it, and its verdict says so.
    ///
    /// Unless the caller stands in for it, this waits until no other started session is left.
    pub fn start(command: &[impl AsRef<OsStr>], options: &RecordOptions) -> Result<Self> {
        let command = Vec::from_iter(command.iter().map(|word| word.as_ref().to_owned()));
        let program = command.first().ok_or(Error::NoCommand)?;
        Self::start_as(program, &command, options.for_capture(), options.stands_in)
    }

    /// The same for a `program` that need not be the command's first word.
    pub(crate) fn start_as(
        program: &OsStr,
        command: &[OsString],
        options: capture::Options,
        stands_in: bool,
    ) -> Result<Self> {
        let start = || capture::Session::start_as(program, command, options);
        if stands_in {
            return Ok(Session::of(start()?));
        }
        let (inner, shield) = Shield::around(start)?;
        Ok(Session {
            inner,
            duration: None,
            _shield: Some(shield),
        })
    }

    /// Puts the agent into a running process.
    pub fn attach(pid: u32, options: &RecordOptions, progress: &Progress) -> Result<Self> {
        let attach = || capture::Session::attach(pid, options.for_capture());
        let attached = progress.during("attaching", attach);
        Ok(Session {
            inner: attached?,
            duration: options.duration,
            _shield: None,
        })
    }

    pub(crate) fn of(inner: capture::Session) -> Self {
        Session {
            inner,
            duration: None,
            _shield: None,
        }
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.inner.pid()
    }

    /// The argument that names the program, if an emulator runs that.
    pub fn guest(&self) -> Option<&OsStr> {
        self.inner.guest()
    }

    /// Records until the process ends or is let go, and says which.
    pub fn record(self, recorded: &mut Recorded, progress: &Progress) -> End {
        self.inner
            .record(&mut recorded.writer, self.duration, progress)
    }

    /// The same, and shows the verdict so far in `view` now and then. Returns the judge, which has
    /// the debug files open by then.
    pub fn record_live(self, recorded: &mut Recorded, judge: Judge, view: impl LiveView) -> Judge {
        let live = Live::new(judge, view);
        self.inner
            .record(&mut recorded.writer, self.duration, &live);
        live.close(&mut recorded.writer)
    }
}

impl capture::Observer for Progress {
    fn shows_growth(&self, process: &recording::Process) -> bool {
        analysis::shows_growth(process)
    }

    fn busy(&self, activity: Option<&str>) {
        self.tell_of_wait(match activity {
            Some(words) => Event::Began(words.into()),
            None => Event::Ended,
        });
    }

    fn waiting(&self, name: &str, pid: u32) {
        let name = name.into();
        self.tell_of_wait(Event::Notice(Notice::GoesOn { name, pid }));
    }
}
