//! unbury as a library: record a native program, and name its memory leaks.
//!
//! The work has three steps, and the `unbury` command does nothing else.
//!
//! 1. **Get a recording.** [`run`] starts a program, [`attach`] watches one that is running,
//!    [`snapshot`] asks a process's recorder, and [`open`] reads a file. Each gives a [`Recorded`].
//! 2. **Judge it.** A [`Judge`] names the stacks that matter, finds the leaks, and sets aside those
//!    that its [`gate`] excuses. That gives a [`Judged`], with the verdict and the findings.
//! 3. **Save it.** [`Judged::save`] writes the recording or a report, in any [`Format`].
//!
//! ```
//! # #[cfg(target_os = "linux")] {
//! # mod common { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/mod.rs")); }
//! # let _folder = common::enter_folder_with_leaky();
//! use unbury_engine::{Judge, Progress, RecordOptions, Verdict};
//!
//! let recorded = unbury_engine::run(&["./leaky"], &RecordOptions::default(), &Progress::none())?;
//! let mut judged = Judge::default().judge(recorded);
//! assert_eq!(judged.verdict(), Verdict::Leaks);
//!
//! let worst = &judged.findings()[0];
//! assert_eq!(worst.amount.bytes, 40);
//! assert_eq!(worst.trace.blame().unwrap().label(), "AllocSmallAmount");
//!
//! judged.save("leaks.html")?;
//! # }
//! # Ok::<(), unbury_engine::Error>(())
//! ```
//!
//! A failure is an [`Error`]. Slow work and warnings go to the callback in a [`Progress`].
//!
//! # What it does to the program that calls it
//!
//! It prints nothing, never ends the process, installs no global allocator, and never starts the
//! calling program again. It starts threads, and symbols may be downloaded from the servers that
//! the environment names. On Linux it raises the soft limit on open files to the hard one.
//!
//! Only [`run`] does more, because the program must get the signals that it would have got alone:
//!
//! - On Linux, signals to the caller go to the program while that runs, and if the program is
//!   stopped, as by Ctrl-Z, the caller stops too. A second child, `signal-relay`, serves that.
//!   Afterwards the caller has its own handlers again. Since those belong to the whole process,
//!   one `run` waits for the end of another.
//! - The program shares the caller's standard streams, folder and environment, and no other file.
//! - The children are forked and allocate, so a global allocator must be safe to `fork`.
//! - On Windows, Ctrl-C only ends the program from the first `run` on.
//!
//! [`RecordOptions::stands_in`], and all in [`host`], [`background`] and [`enabling`], are for a
//! caller that takes the program's place, as the `unbury` command does. Each says what it does.

#![deny(unsafe_code)]

mod agents;
pub mod background;
pub mod counters;
pub mod doctor;
pub mod enabling;
mod error;
mod files;
pub mod follow;
mod format;
pub mod gate;
pub mod host;
mod judge;
pub mod memcheck;
pub mod output;
mod progress;
mod recorded;
mod session;
pub mod targets;
mod threads;
mod tracking;
pub mod umdh;
pub mod values;

pub use error::{Error, Result};
pub use files::{OpenOptions, Snapshots, open, open_snapshots};
pub use format::{Format, ReportOptions};
pub use judge::{Judge, JudgeOptions, Judged};
pub use progress::{Activity, Event, Notice, Progress};
pub use recorded::Recorded;
pub use session::{LiveView, RecordOptions, Session, attach, parse_pool, run, run_untracked};
pub use tracking::{detach, set_rate, snapshot};

// The data that the functions above take and give.
pub use analysis::lifetimes::Slice;
pub use analysis::{Analysis, Finding, Kind, Place, Trace, Verdict};
pub use capture::{
    AttachError, ChannelError, ControlError, DetachError, EnablingError, LaunchError, MissingAgent,
    Pool, PoolError, Rate, Refusal, RefusalKind, cause,
};
pub use recording::{Amount, BlindSpot, Counter, End, Recording, SiteId};
pub use report::Report;
