//! How commands end: with the report, its files and a status.

mod of_files;
mod of_recording;

pub use of_files::Destination;
pub use of_recording::{Conclusion, Plan, reserve};

use crate::terminal::{self, StdoutError};
use engine::output::Reports;
use engine::{Format, Report, ReportOptions};
use std::io;
use std::path::Path;

/// A path as an argument, where a leading dash would read as a flag.
fn as_argument(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.starts_with('-') && path.len() > 1 {
        format!("./{path}")
    } else {
        path.into()
    }
}

/// The options of a report that points to this recording for more.
pub fn pointing_to(recording: Option<&Path>) -> ReportOptions {
    ReportOptions {
        sources: Vec::from_iter(recording.map(as_argument)),
        ..ReportOptions::default()
    }
}

/// Where the text report goes.
#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Stdout, unless one of the other reports goes there.
    pub fn beside(reports: &Reports) -> Self {
        if reports.use_stdout() {
            Stream::Stderr
        } else {
            Stream::Stdout
        }
    }

    /// Prints the text report, in colour if the stream wants that.
    pub fn print(self, report: Report, options: &ReportOptions) -> Result<(), StdoutError> {
        let mut options = options.clone();
        options.colour = match self {
            Stream::Stdout => terminal::wants_colour(&io::stdout()),
            Stream::Stderr => terminal::wants_colour(&io::stderr()),
        };
        let write = |out: &mut dyn io::Write| Format::Text.write(report, &options, out);
        match self {
            Stream::Stdout => terminal::to_stdout(write),
            Stream::Stderr => {
                // If this fails, there is nowhere to say so.
                let _ = terminal::buffered(io::stderr(), write);
                Ok(())
            }
        }
    }
}
