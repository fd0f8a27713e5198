//! A recording that is yet to be judged.

use crate::error::{Error, Result};
use crate::output::Output;
use crate::progress::{Event, Progress};
use analysis::lifetimes::{self, Slice};
use recording::{End, Filter, Process, Recording, Writer};
use std::path::Path;
use std::time::Duration;

/// A recording, and the file that it grows in if it has one. The default is an empty one in
/// memory, for a [`Session`](crate::Session) to fill.
#[derive(Default)]
pub struct Recorded {
    pub(crate) writer: Writer,
}

impl From<Recording> for Recorded {
    fn from(recording: Recording) -> Self {
        Recorded {
            writer: Writer::from(recording),
        }
    }
}

fn nanoseconds(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

/// Whether the recording says when a process's blocks were allocated and freed.
fn is_timed(process: &Process) -> bool {
    !process.source.is_census() && !process.heap.sites.is_empty()
}

impl Recorded {
    /// An empty recording that is written to `output` as it grows, so that a kill loses nothing.
    /// With `redact`, what `--redact` removes never reaches the disk.
    /// [`Judged::finish`](crate::Judged::finish) completes the file.
    pub fn in_file(output: Output, redact: bool, progress: &Progress) -> Self {
        let filter = redact.then_some(report::redact_entry as Filter);
        let writer = Writer::begin(output.destination, filter);
        if let Some(path) = writer.path() {
            progress.tell(Event::Writing(path.into()));
        }
        Recorded { writer }
    }

    /// What was recorded.
    pub fn recording(&self) -> &Recording {
        self.writer.recording()
    }

    /// The name of its file, if it can be read from there.
    pub fn path(&self) -> Option<&Path> {
        self.writer.path()
    }

    /// How the main process ended, if the recording says.
    pub fn end(&self) -> Option<&End> {
        self.recording().main_process()?.end.as_ref()
    }

    /// The lifetimes of blocks in a range of time, for [`Judged::set_range`]. Both ends count from
    /// the recording's start, and `None` is the recording's own end.
    ///
    /// [`Judged::set_range`]: crate::Judged::set_range
    pub fn range(&self, from: Option<Duration>, to: Option<Duration>) -> Result<Slice> {
        let recording = self.recording();
        if !recording.processes.iter().any(is_timed) {
            return Err(Error::RangeWithoutTimes);
        }
        let end = lifetimes::duration(recording);
        let from = from.map_or(0, nanoseconds);
        let to = to.map_or(end, nanoseconds);
        if from >= end {
            let end = Duration::from_nanos(end);
            return Err(Error::RangeAfterEnd { end });
        }
        if to <= from {
            return Err(Error::EmptyRange);
        }
        Ok(lifetimes::slice(recording, from, to.min(end)))
    }
}
