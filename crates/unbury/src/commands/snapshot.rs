//! `unbury snapshot`.

use super::record;
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{output, target, watching};
use analysis::units::{count, size};
use recording::{Destination, Writer};
use std::path::PathBuf;
use std::process::ExitCode;

/// Save the heap's state now; attaches first if it must, and leaves tracking on
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unbury snapshot mariadbd -o before\n  unbury snapshot mariadbd -o after\n  unbury diff before after\n  unbury detach mariadbd"
)]
pub struct Arguments {
    /// A process id or a program's name
    target: String,

    /// Where the snapshot goes [default: PROGRAM.PID.N.unbury, with the next free N]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also find what is lost and what holds the rest, which pauses the program briefly
    #[arg(long)]
    scan: bool,
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (process, progress) = (target::require(&arguments.target)?, Progress::default());
    let (pid, numbered) = (process.pid, |number| {
        watching::default_path(target::program(&process).as_ref(), &format!("{}.{number}", process.pid))
    });
    let path =
        arguments.output.or_else(|| (1..).map(numbered).find(|path| !path.exists())).unwrap_or_default();
    let destination = Destination::reserve(&path).map_err(|error| output::unwritable(&path, "-o", &error))?;
    let (recording, is_first) = record::snapshot(pid, arguments.scan, &progress)?;
    let analysis = Analyser::default().save(Writer::from(recording), destination, &path, &progress)?;
    let live: recording::Amount = analysis.summaries.iter().map(|summary| summary.totals.live()).sum();
    output::say(&match is_first {
        true => format!(
            "saved {}, and process {pid} is now tracked. Take another later (with --scan to see what holds the growth), compare with `unbury diff`, and stop with `unbury detach {pid}`.",
            path.display()
        ),
        false => format!(
            "saved {}: {} in {} since tracking began",
            path.display(),
            size(live.bytes),
            count(live.blocks, "block")
        ),
    });
    Ok(ExitCode::SUCCESS)
}
