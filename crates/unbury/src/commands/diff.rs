//! `unbury diff`.

use crate::conclusion::Destination;
use crate::status::Failure;
use crate::{flags, progress};
use engine::Format;
use std::path::PathBuf;
use std::process::ExitCode;

/// Show what grew between snapshots or UMDH logs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury diff monday tuesday wednesday")]
pub struct Arguments {
    /// Two or more snapshots or UMDH logs of one run, oldest first, or one comparison that UMDH
    /// made
    #[arg(required = true, value_name = "SNAPSHOT")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    flags: flags::Reading,
}

pub fn execute(Arguments { files, flags }: Arguments) -> Result<ExitCode, Failure> {
    let has_range = false;
    Destination::check_format(&flags, has_range)?;
    let progress = progress::shown();
    let judge = flags.reporting.judge(&progress)?;
    let destination = Destination::reserve(&flags, &judge, &files)?;

    let snapshots = engine::open_snapshots(&files, &flags.inputs.options(), &progress)?;
    let sources = snapshots.sources().to_vec();
    let opening_range = match flags.format() {
        // The page opens on the time between the snapshots.
        Format::Html => snapshots.range(),
        _ => None,
    };
    let mut judged = judge.diff(snapshots);
    if let Some(range) = opening_range {
        judged.set_range(range);
    }
    destination.conclude(judged, has_range, &sources)
}
