//! `unbury diff`.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{output, reading};
use import::Kind;
use recording::{Recording, Writer};
use std::path::PathBuf;
use std::process::ExitCode;

/// Show what grew between snapshots or UMDH logs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury diff monday tuesday wednesday")]
pub struct Arguments {
    /// Two or more snapshots or UMDH logs of one run, oldest first, or one comparison that UMDH made
    #[arg(required = true, value_name = "SNAPSHOT")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    options: reading::Options,
}

/// Which tracking of which process a snapshot is from, and its moment in that.
fn run_and_moment(recording: &Recording) -> Option<((u32, u64), u64)> {
    recording.main_process().map(|process| {
        (
            (process.identity.pid, process.identity.began),
            process.timeline.duration(),
        )
    })
}

fn check(snapshots: &mut [(&PathBuf, Recording)]) -> Result<(), Failure> {
    let moment = |(_, recording): &(_, Recording)| run_and_moment(recording).unwrap_or_default();
    let ((pid, began), first) = (moment(&snapshots[0]).0, snapshots[0].0.display());
    if let Some(other) = snapshots
        .iter()
        .find(|other| moment(other).0 != (pid, began))
    {
        let why = match moment(other).0.0 {
            same if same == pid => format!("process {pid} was detached or restarted between them"),
            other => format!("processes {pid} and {other}"),
        };
        return Err(Failure::new(format!(
            "{first} and {} are from different runs ({why}); compare snapshots of one run",
            other.0.display()
        )));
    }
    if !snapshots.is_sorted_by_key(moment) {
        snapshots.sort_by_key(moment);
        let order: Vec<_> = snapshots
            .iter()
            .map(|(path, _)| path.to_string_lossy())
            .collect();
        output::say(&format!(
            "the snapshots were out of order; comparing them oldest first: {}",
            order.join(" ")
        ));
    }
    match snapshots
        .windows(2)
        .find(|pair| moment(&pair[0]) == moment(&pair[1]))
    {
        Some(pair) => Err(Failure::new(format!(
            "{} and {} are the same snapshot; take another later",
            pair[0].0.display(),
            pair[1].0.display()
        ))),
        None => Ok(()),
    }
}

pub fn execute(Arguments { files, mut options }: Arguments) -> Result<ExitCode, Failure> {
    options.check(false)?;
    let (mut analyser, progress) = (Analyser::new(&mut options.report)?, Progress::default());
    let file = options.reserve(analyser.guard(), &files)?;
    let inputs = reading::open_all(&files)?;
    if inputs.len() == 1 && inputs[0].kind != Some(Kind::UmdhComparison) {
        return Err(Failure::new(
            "diff takes two or more snapshots, as in `unbury diff OLD NEW`; `unbury report` takes one",
        ));
    }
    if inputs.iter().any(|input| input.kind.is_some()) {
        let mut writer =
            Writer::from(progress.during("reading the logs", || options.input.import(inputs))?);
        let analysis = analyser.analyse(&mut writer, &progress);
        return options.write(analyser, writer, analysis, &files, file);
    }
    let read = || {
        files
            .iter()
            .zip(inputs)
            .map(|(path, input)| Ok((path, reading::read(input)?)))
            .collect::<Result<Vec<_>, Failure>>()
    };
    let mut snapshots = progress.during("reading the snapshots", read)?;
    check(&mut snapshots)?;
    let (paths, mut series): (Vec<_>, Vec<_>) = snapshots.into_iter().unzip();
    let mut newest = Writer::from(series.pop().unwrap_or_default());
    let mut analysis = analyser.analyse_with(&mut newest, &progress, |newest| {
        analysis::diff(&Vec::from_iter(series.iter().chain([newest])))
    });
    if options.is_page() {
        // The page opens on the time between the snapshots.
        let [from, to] = [&series[0], newest.recording()].map(analysis::lifetimes::duration);
        analysis.range = Some(analysis::lifetimes::slice(newest.recording(), from, to));
    }
    options.write(
        analyser,
        newest,
        analysis,
        &[paths[paths.len() - 1].clone()],
        file,
    )
}
