//! All that can go wrong.

use capture::{AttachError, ControlError, EnablingError, LaunchError, PoolError, Running, cause};
use report::units::size;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// What the library's functions return.
pub type Result<T> = std::result::Result<T, Error>;

/// Why something could not be done. It displays as one line that names the cause and the fix, in
/// the words of the command line.
///
/// ```
/// use unbury_engine::{Error, OpenOptions};
///
/// let Err(error) = unbury_engine::open(&["missing.unbury"], &OpenOptions::default()) else {
///     panic!("there is no such file");
/// };
/// assert!(matches!(error, Error::Unreadable { .. }));
/// assert!(error.to_string().starts_with("cannot read missing.unbury: "));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of each variant describes it")]
pub enum Error {
    // Finding a process.
    #[error(
        "no running program has the id {pid}; `{}` lists them",
        capture::words::LIST_PROCESSES
    )]
    NoSuchId { pid: u32 },
    #[error(
        "no running program is called {name}; \
         check the name, or wait for it with `unbury attach --wait`"
    )]
    NoSuchName { name: String },
    #[error(
        "{} processes are called {name}; give one's id: {}",
        .matches.len(),
        list(.matches)
    )]
    AmbiguousName { name: String, matches: Vec<Running> },

    // Recording.
    #[error("no program was given")]
    NoCommand,
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// The system or the process does not let unbury in.
    #[error(transparent)]
    Attach(#[from] AttachError),
    /// The same for a background recorder, which is another process and so gives only its words.
    #[error("{why}")]
    BackgroundAttach { pid: u32, why: String },
    /// A process's recorder could not be asked, or could not do what was asked.
    #[error(transparent)]
    Recorder(#[from] ControlError),
    #[error("cannot start the background recorder: {0}")]
    BackgroundRecorder(#[source] io::Error),
    #[error("process {pid} is not being recorded; watch it with `unbury attach {pid}`")]
    NotRecorded { pid: u32 },
    #[error("process {pid} is not being recorded; start with `unbury attach --sample {pid}`")]
    NotSampled { pid: u32 },
    #[error("process {pid} is not tracked; `unbury list` shows those that are")]
    NotTracked { pid: u32 },
    #[error("process {pid} is no longer tracked")]
    NoLongerTracked { pid: u32 },
    #[error("the recorder of process {pid} is gone; start another with `unbury snapshot {pid}`")]
    RecorderGone { pid: u32 },
    #[error("process {pid} ended before the snapshot")]
    EndedBeforeSnapshot { pid: u32 },
    #[error("process {pid} could not be scanned, which -g needs; see `unbury doctor {pid}`")]
    NotScanned { pid: u32 },
    /// The functions of a pool are not named as `ALLOC,FREE[,RESET]`.
    #[error(transparent)]
    BadPool(#[from] PoolError),
    /// The system's settings for later starts of a program could not be changed.
    #[error(transparent)]
    Enabling(#[from] EnablingError),

    // Reading recordings and other tools' files.
    #[error(
        "cannot read {name}: {}; give the path of a recording or a log that you can read",
        cause(.source)
    )]
    Unreadable { name: String, source: io::Error },
    #[error(
        "{name}: not an unbury recording, a perfmon log as CSV or TSV, a UMDH log or an xperf \
         trace; give one of those, or record one with `unbury run -o FILE -- PROGRAM`"
    )]
    UnknownFormat { name: String },
    #[error("{name}: {source}")]
    BadRecording {
        name: String,
        source: recording::file::Error,
    },
    #[error(transparent)]
    Import(#[from] import::Error),
    #[error("{name}: not a UMDH log; take one with `umdh -p:PID -f:FILE`")]
    NotUmdhLog { name: String },
    #[error(
        "only perfmon logs and UMDH logs are read together; \
         give one recording, or compare snapshots with `unbury diff`"
    )]
    NotOneRecording,

    // Comparing snapshots.
    #[error(
        "diff takes two or more snapshots, as in `unbury diff OLD NEW`; `unbury report` takes one"
    )]
    TooFewSnapshots,
    #[error(
        "{} and {} are from different runs ({}); compare snapshots of one run",
        .paths[0].display(),
        .paths[1].display(),
        why_different(*.pids)
    )]
    DifferentRuns { paths: [PathBuf; 2], pids: [u32; 2] },
    #[error(
        "{} and {} are the same snapshot; take another later",
        .paths[0].display(),
        .paths[1].display()
    )]
    SameSnapshot { paths: [PathBuf; 2] },

    // Ranges of time.
    #[error(
        "--from and --to need the times of allocations, which this source lacks; \
         leave them out, or record with `unbury attach`"
    )]
    RangeWithoutTimes,
    #[error("the recording ends at {} s; give an earlier --from", .end.as_nanos() as f64 / 1e9)]
    RangeAfterEnd { end: Duration },
    #[error("--to is not after --from; both count from the recording's start")]
    EmptyRange,

    // Settings, suppressions, baselines and symbols. `fix` says what to give in the file's place.
    #[error("cannot read {}: {}; {fix}", .path.display(), cause(.source))]
    UnreadableSettings {
        path: PathBuf,
        source: io::Error,
        fix: &'static str,
    },
    #[error("{} is larger than {}; {fix}", .path.display(), size(*.limit))]
    TooLarge {
        path: PathBuf,
        limit: u64,
        fix: &'static str,
    },
    /// A line of settings or of suppressions makes no sense.
    #[error("{}:{line}: {why}", .path.display())]
    BadLine {
        path: PathBuf,
        line: usize,
        why: String,
    },
    #[error("{} is not one of unbury's JSON reports ({source}); {fix}", .path.display())]
    BadBaseline {
        path: PathBuf,
        source: serde_json::Error,
        fix: &'static str,
    },
    #[error("{} is from a later unbury; upgrade this one", .path.display())]
    LaterBaseline { path: PathBuf },
    #[error(
        "{}: no such folder; --symbols takes the folder that holds debug files, or srv*CACHE*URL",
        .path.display()
    )]
    NoSymbolFolder { path: PathBuf },

    // Writing. `flag` is what chooses the file.
    #[error("cannot write {}: {}", .path.display(), why_unwritable(.source, .flag))]
    Unwritable {
        path: PathBuf,
        flag: String,
        source: io::Error,
    },
    /// A recording or a log could not be written to its end.
    #[error(
        "cannot write {}: {}{}",
        .path.display(),
        why_unwritable(.source, "-o"),
        where_beginning_is(.beginning)
    )]
    Incomplete {
        path: PathBuf,
        source: io::Error,
        /// Where its beginning went, if an older file got its place back.
        beginning: Option<PathBuf>,
    },
    #[error(
        "{} is {what}, and {flag} would replace it; give {flag} the name of another file",
        .path.display()
    )]
    WouldReplace {
        path: PathBuf,
        what: &'static str,
        flag: String,
    },
    #[error("{} and {} name the same file; give each its own", .flags[0], .flags[1])]
    SameOutput { flags: [String; 2] },
    #[error("{} and {} both name stdout; give one of them a file", .flags[0], .flags[1])]
    BothToStdout { flags: [String; 2] },
    #[error(
        "-o - would mix a binary recording with other output; \
         write `-o FILE`, or `--json -` for the JSON report on stdout"
    )]
    RecordingToStdout,

    // unbury itself.
    #[error(
        "cannot start a thread: {}; raise the limit on memory or on processes",
        cause(.0)
    )]
    Thread(#[source] io::Error),
    #[error("unbury itself failed; please report that as a bug")]
    Bug,
}

impl From<recording::output::Incomplete> for Error {
    fn from(file: recording::output::Incomplete) -> Self {
        Error::Incomplete {
            path: file.path,
            source: file.error,
            beginning: file.beginning,
        }
    }
}

/// A process's command line as a message shows it: short enough for a list, and without secrets.
pub fn brief(process: &Running) -> String {
    const WIDTH: usize = 60;
    let words = recording::secrets::mask_command(&process.command);
    report::shortened(&words.join(" "), WIDTH)
}

fn list(processes: &[Running]) -> String {
    let entries = processes
        .iter()
        .map(|process| format!("{} ({})", process.pid, brief(process)));
    Vec::from_iter(entries).join(", ")
}

fn why_different([first, other]: [u32; 2]) -> String {
    if first == other {
        format!("process {first} was detached or restarted between them")
    } else {
        format!("processes {first} and {other}")
    }
}

fn why_unwritable(error: &io::Error, flag: &str) -> String {
    if error.kind() == io::ErrorKind::NotFound {
        format!("its folder does not exist; make it, or choose another place with {flag}")
    } else {
        format!("{}; choose another place with {flag}", cause(error))
    }
}

fn where_beginning_is(beginning: &Option<PathBuf>) -> String {
    match beginning {
        Some(path) => format!(
            ". The older file is back, and what was written is in {}",
            path.display()
        ),
        None => String::new(),
    }
}
