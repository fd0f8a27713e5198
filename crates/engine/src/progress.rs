//! How the caller hears of slow work, and of what its user should know.

use crate::error::Error;
use report::units::size;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use symbols::{Download, Downloads};

/// A callback for [`Event`]s. It is called from any thread, and the work waits for it.
///
/// ```
/// # #[cfg(target_os = "linux")] {
/// use unbury_engine::{Event, Progress, RecordOptions};
///
/// let progress = Progress::new(|event| match event {
///     Event::Began(activity) => eprintln!("{activity}…"),
///     Event::Notice(notice) => eprintln!("note: {notice}"),
///     _ => {}
/// });
/// unbury_engine::run(&["true"], &RecordOptions::default(), &progress)?;
/// # }
/// # Ok::<(), unbury_engine::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Progress {
    callback: Option<Arc<dyn Fn(Event) + Send + Sync>>,
    is_unattended: bool,
}

/// What a [`Progress`] is told.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// Work that may be slow has begun, in place of any that was under way.
    Began(Activity),
    /// That work has ended.
    Ended,
    /// A recording or a log grows in this file from now on. It can be read if the caller dies.
    Writing(PathBuf),
    /// The user should know this.
    Notice(Notice),
}

/// Work that may be slow. It displays as a few words, which follow a download as that goes on.
#[derive(Clone)]
pub struct Activity {
    words: String,
    downloads: Option<Downloads>,
}

/// Something that the user should know, and that does not stop the work. It displays as one line.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of each variant describes it")]
pub enum Notice {
    /// The program has ended, and the recording goes on with this child of it.
    GoesOn { name: String, pid: u32 },
    /// A process is recorded to this file.
    Recording { pid: u32, path: PathBuf },
    /// A recording is complete.
    Saved(PathBuf),
    /// The current folder takes no file, so the recording goes to this one.
    TemporaryFolder(PathBuf),
    /// A process is no longer tracked.
    Detached { pid: u32 },
    /// A background recorder was killed. If `is_resumed`, another goes on in its file.
    RecorderKilled {
        pid: u32,
        path: PathBuf,
        is_resumed: bool,
    },
    /// Snapshots were not given oldest first, and are compared in this order.
    Reordered(Vec<PathBuf>),
    /// A file that nobody named belongs to another user, and is ignored.
    Untrusted { path: PathBuf, fix: &'static str },
    /// `min-rate` in these settings is a size alone.
    RateWithoutTime(PathBuf),
    /// A stray line among suppressions is skipped.
    Skipped(Error),
    /// unbury could not see or do something, as this sentence of a report says.
    BlindSpot(String),
    /// Work on another thread has failed.
    Failed(Error),
}

impl Progress {
    /// Tells `callback` of each event.
    pub fn new(callback: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Progress {
            callback: Some(Arc::new(callback)),
            is_unattended: false,
        }
    }

    /// Tells nobody.
    pub fn none() -> Self {
        Progress::default()
    }

    /// The same callback for work that nobody is waiting for, so that it hears nothing of waits.
    pub fn unattended(&self) -> Self {
        Progress {
            callback: self.callback.clone(),
            is_unattended: true,
        }
    }

    /// Says that `activity` is under way while `work` runs.
    pub fn during<T>(&self, activity: impl Into<Activity>, work: impl FnOnce() -> T) -> T {
        self.tell_of_wait(Event::Began(activity.into()));
        let result = work();
        self.tell_of_wait(Event::Ended);
        result
    }

    pub(crate) fn tell(&self, event: Event) {
        if let Some(callback) = &self.callback {
            callback(event);
        }
    }

    pub(crate) fn notice(&self, notice: Notice) {
        self.tell(Event::Notice(notice));
    }

    pub(crate) fn tell_of_wait(&self, event: Event) {
        if !self.is_unattended {
            self.tell(event);
        }
    }
}

impl Activity {
    pub(crate) fn reading_symbols(downloads: Downloads) -> Self {
        Activity {
            words: "reading symbols".into(),
            downloads: Some(downloads),
        }
    }
}

impl From<&str> for Activity {
    fn from(words: &str) -> Self {
        Activity {
            words: words.into(),
            downloads: None,
        }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(download) = self.downloads.as_ref().and_then(Downloads::current) else {
            return out.write_str(&self.words);
        };
        let Download { name, .. } = &download;
        let received = size(download.received);
        match download.total {
            Some(total) => write!(out, "downloading {name}, {received} of {}", size(total)),
            None if download.received > 0 => write!(out, "downloading {name}, {received}"),
            None => write!(out, "asking a symbol server for {name}"),
        }
    }
}

impl fmt::Debug for Activity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Activity({self})")
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Notice::GoesOn { name, pid } => write!(
                out,
                "{name} ({pid}) goes on in the background; \
                 the report comes when it ends, or on Ctrl-C"
            ),
            Notice::Recording { pid, path } => {
                write!(out, "recording process {pid} to {}", path.display())
            }
            Notice::Saved(path) => write!(out, "the recording is in {}", path.display()),
            Notice::TemporaryFolder(folder) => write!(
                out,
                "cannot write in this folder, so the recording goes to {}",
                folder.display()
            ),
            Notice::Detached { pid } => write!(out, "process {pid} is no longer tracked"),
            Notice::RecorderKilled {
                pid,
                path,
                is_resumed,
            } => {
                let outcome = if *is_resumed {
                    "another goes on in"
                } else {
                    "what it had recorded is in"
                };
                let path = path.display();
                write!(
                    out,
                    "the recorder of process {pid} was killed; {outcome} {path}"
                )
            }
            Notice::Reordered(paths) => {
                let names = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
                write!(
                    out,
                    "the snapshots were out of order; comparing them oldest first: {}",
                    names.join(" ")
                )
            }
            Notice::Untrusted { path, fix } => write!(
                out,
                "{} belongs to another user, so it is ignored; {fix}",
                path.display()
            ),
            Notice::RateWithoutTime(path) => write!(
                out,
                "{}: min-rate has no time, so it counts for each second; \
                 write one, as in \"1MiB/h\" or \"1MiB/s\"",
                path.display()
            ),
            Notice::Skipped(line) => write!(out, "skipping {line}"),
            Notice::BlindSpot(sentence) => out.write_str(sentence),
            Notice::Failed(error) => error.fmt(out),
        }
    }
}
