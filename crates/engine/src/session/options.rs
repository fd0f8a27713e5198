//! How to record.

use super::debug_files::DebugFiles;
use crate::agents::AGENTS;
use crate::error::Result;
use capture::{Pool, Rate};
use std::sync::Arc;
use std::time::Duration;

/// How to record. By default every allocation is tracked, in the program and in its children.
#[derive(Clone, Debug)]
pub struct RecordOptions {
    /// How many allocations to track.
    pub rate: Rate,
    /// Whether to keep every single event too, for exact ranges. That is slower, and larger.
    pub trace: bool,
    /// Whether the running program may be paused, to find what holds its growth.
    pub scan_live: bool,
    /// Whether to record the program's children too.
    pub follow: bool,
    /// How long to go on with children that outlive the program. By default that is to their end
    /// for daemons, and two seconds for others.
    pub linger: Option<Duration>,
    /// How long to watch a process that was attached to, if not to its end.
    pub duration: Option<Duration>,
    /// The program's own pool, whose blocks are tracked too. See [`parse_pool`].
    pub pool: Option<Pool>,
    /// The most bytes that unbury may take in each process. Past it, new blocks are not tracked.
    pub max_memory: Option<u64>,
    /// Whether to compare every stack with the system unwinder's. That is slow, and tests unbury.
    pub check_stacks: bool,
    /// Whether the caller takes the place of the program that it starts, for whoever started it.
    ///
    /// On Linux the caller then hands over its stdin, its stdout and all inheritable descriptors,
    /// and closes its own copies, so that a reader sees the program close a pipe. It does not get
    /// its signal handlers back. It must have only one thread when the program starts.
    pub stands_in: bool,
}

impl Default for RecordOptions {
    fn default() -> Self {
        RecordOptions {
            rate: Rate::Exact,
            trace: false,
            scan_live: true,
            follow: true,
            linger: None,
            duration: None,
            pool: None,
            max_memory: None,
            check_stacks: false,
            stands_in: false,
        }
    }
}

impl RecordOptions {
    /// A snapshot promises not to stop the process, so its recorder scans only when it is asked,
    /// or at the exit.
    pub(crate) fn for_snapshots() -> Self {
        RecordOptions {
            scan_live: false,
            ..RecordOptions::default()
        }
    }

    pub(crate) fn for_capture(&self) -> capture::Options {
        capture::Options {
            agents: AGENTS,
            symbols: Arc::new(DebugFiles),
            check_stacks: self.check_stacks,
            holders_at_exit: false,
            trace: self.trace,
            scan_live: self.scan_live,
            follow: self.follow,
            linger: self.linger,
            max_memory: self.max_memory,
            pool: self.pool.clone(),
            rate: self.rate,
        }
    }
}

/// Reads the functions of a program's own pool, as `ALLOC,FREE[,RESET]`.
///
/// ```
/// assert!(unbury_engine::parse_pool("pool_alloc,pool_free").is_ok());
/// assert!(unbury_engine::parse_pool("pool_alloc").is_err());
/// ```
pub fn parse_pool(text: &str) -> Result<Pool> {
    Ok(text.parse()?)
}
