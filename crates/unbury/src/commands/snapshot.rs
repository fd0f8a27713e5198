//! `unbury snapshot`.

use super::record;
use crate::format::Format;
use crate::output::{self, Guard, Output};
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{results, target};
use capture::Running;
use recording::Writer;
use recording::output::Access;
use report::units::{count, size};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Save the heap's state now; attaches first if it must, and leaves tracking on
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unbury snapshot mariadbd -o before\n  unbury snapshot mariadbd -o after\n  unbury diff before after\n  unbury detach mariadbd"
)]
pub struct Arguments {
    /// A process id or a program's name
    target: String,

    /// Where the snapshot goes; - is stdout [default: PROGRAM.PID.N.unbury, with the next free N]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also find what is lost and what holds the rest, which pauses the program briefly
    #[arg(long)]
    scan: bool,
}

/// `PROGRAM.PID.N.unbury`, with the next free N.
fn next_name(process: &Running) -> PathBuf {
    let program = target::program(process).as_ref();
    let mut names =
        (1..).map(|number| results::default_path(program, &format!("{}.{number}", process.pid)));
    names
        .find(|name| name.symlink_metadata().is_err())
        .unwrap_or_default()
}

fn reserve(path: &Path, process: &Running) -> Result<Output, Failure> {
    // Those who come from UMDH call their snapshots .txt.
    if let Some(format) = Format::of_report(path).filter(|format| *format != Format::Text) {
        return Err(Failure::new(format!(
            "a snapshot is a recording, not {format}; give it a name such as before.unbury, or write `unbury report {} -o {}`",
            process.pid,
            path.display()
        )));
    }
    let mut guard = Guard::default();
    guard.protect_process(process);
    let file = guard.reserve(path, "-o", Access::Owner)?;
    if file.is_stdout() && std::io::stdout().is_terminal() {
        return Err(Failure::new(
            "a snapshot is not text; name a file for it with -o",
        ));
    }
    Ok(file)
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let process = target::require(&arguments.target)?;
    let pid = process.pid;
    let file = match &arguments.output {
        Some(path) => reserve(path, &process)?,
        None => Output::unused(&next_name(&process), "-o", Access::Owner)?,
    };
    let progress = Progress::default();
    let (recording, is_first) = record::snapshot(pid, arguments.scan, &progress)?;
    let mut writer = Writer::from(recording);
    let mut analyser = Analyser::default();
    let analysis = analyser.analyse(&mut writer, &progress);
    let path = analyser.save_analysed(&mut writer, &analysis, file, &progress)?;
    let live = analysis.live(writer.recording());
    output::say(&match is_first {
        true => format!(
            "saved {}, and process {pid} is now tracked. Take another later (with --scan to see what holds the growth), compare with `unbury diff`, and stop with `unbury detach {pid}`.{}",
            path.display(),
            capture::file_of(pid)
                .map(|file| format!(
                    " Until then, or until it ends, it is recorded to {}.",
                    record::from_here(&file).display()
                ))
                .unwrap_or_default()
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
