//! `unbury snapshot`.

use crate::status::Failure;
use crate::{itself, progress, terminal};
use engine::output::{self, Access, Guard, Output};
use engine::targets::{self, Running};
use engine::{Format, Judge, Report, background};
use report::units::{count, size};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const AFTER_HELP: &str = "\
Example:
  unbury snapshot mariadbd -o before
  unbury snapshot mariadbd -o after
  unbury diff before after
  unbury detach mariadbd";

/// Save the heap's state now; attaches first if it must, and leaves tracking on
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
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

fn reserve(path: &Path, process: &Running) -> Result<Output, Failure> {
    // Those who come from UMDH call their snapshots .txt.
    if let Some(format) = Format::of_report(path).filter(|format| *format != Format::Text) {
        return Err(Failure::new(format!(
            "a snapshot is a recording, not {format}; give it a name such as before.unbury, \
             or write `unbury report {} -o {}`",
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

fn say_first(path: &Path, pid: u32) {
    let mut line = format!(
        "saved {}, and process {pid} is now tracked. Take another later (with --scan to see what \
         holds the growth), compare with `unbury diff`, and stop with `unbury detach {pid}`.",
        path.display()
    );
    if let Some(file) = background::file_of(pid) {
        let file = output::from_here(&file).display();
        line += &format!(" Until then, or until it ends, it is recorded to {file}.");
    }
    terminal::say(line);
}

fn say_later(path: &Path, report: Report) {
    let live = report.analysis.live(report.recording);
    terminal::say(format!(
        "saved {}: {} in {} since tracking began",
        path.display(),
        size(live.bytes),
        count(live.blocks, "block")
    ));
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let process = targets::require(&arguments.target)?;
    let file = match &arguments.output {
        Some(path) => reserve(path, &process)?,
        None => Output::unused(&output::next_snapshot_name(&process), "-o", Access::Owner)?,
    };
    let progress = progress::shown();
    let snapshot = itself::RECORDER.snapshot(process.pid, arguments.scan, &progress)?;
    let judge = Judge::default().with_progress(&progress);
    let mut judged = judge.judge(snapshot.recorded);
    let path = judged.save_recording(file)?;
    if snapshot.is_first {
        say_first(&path, process.pid);
    } else {
        say_later(&path, judged.report());
    }
    Ok(ExitCode::SUCCESS)
}
