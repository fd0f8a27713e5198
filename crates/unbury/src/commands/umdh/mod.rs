//! `unbury umdh`.

mod flags;

use super::record;
use crate::output::{self, Guard, Output};
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{reading, target};
use flags::Flags;
use import::Kind;
use recording::Writer;
use recording::output::Access;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Take and compare snapshots with UMDH's flags and formats, for existing scripts
#[derive(clap::Args)]
#[command(disable_help_flag = true, override_help = flags::HELP)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

fn reserve(
    guard: &mut Guard,
    path: &Option<PathBuf>,
    flag: &str,
) -> Result<Option<Output>, Failure> {
    path.as_ref()
        .map(|path| guard.reserve(path, flag, Access::Usual))
        .transpose()
}

fn write(
    file: Option<Output>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    match file {
        Some(file) => file.write(write).map(drop),
        None => output::to_stdout(|out| write(out)),
    }
}

fn snapshot(flags: &Flags, target: &str, progress: &Progress) -> Result<(), Failure> {
    let process = target::require(target)?;
    let pid = process.pid;
    let mut guard = Guard::default();
    guard.protect_process(&process);
    let file = reserve(&mut guard, &flags.output, "-f:")?;
    let diagnostics = reserve(&mut guard, &flags.diagnostics, "-v:")?;
    let (recording, is_first) = record::snapshot(pid, flags.only_lost, progress)?;
    if is_first {
        output::say(&format!(
            "process {pid} is now tracked, so its logs list what it allocates from here on. Stop with `unbury detach {pid}`."
        ));
    }
    let ended = || Failure::new(format!("process {pid} ended before the snapshot"));
    let process = recording
        .processes
        .iter()
        .rfind(|process| process.identity.pid == pid)
        .ok_or_else(ended)?;
    let spots = recording.blind_spots.iter();
    spots
        .filter(|spot| spot.severe || flags.only_lost && process.scan.is_none())
        .for_each(|spot| output::say(&spot.message));
    if flags.only_lost && process.scan.is_none() {
        return Err(Failure::new(format!(
            "process {pid} could not be scanned, which -g needs; see `unbury doctor {pid}`"
        )));
    }
    let machine = &capture::host_name();
    write(file, |out| {
        report::umdh::write_log(&recording, process, machine, flags.only_lost, out)
    })?;
    let live = process
        .totals()
        .into_iter()
        .sum::<recording::Totals>()
        .live();
    let summary = format!(
        "process {pid} has {} bytes in {} tracked blocks, from {} stacks",
        live.bytes,
        live.blocks,
        process.sites.len()
    );
    match diagnostics {
        Some(file) => drop(file.write(|out| writeln!(out, "{summary}"))?),
        None if flags.is_verbose => output::say(&summary),
        None => {}
    }
    Ok(())
}

fn compare(flags: &Flags, progress: &Progress) -> Result<(), Failure> {
    let mut guard = Guard::default();
    guard.protect("one of the logs", &flags.logs);
    let file = reserve(&mut guard, &flags.output, "-f:")?;
    let inputs = reading::open_all(&flags.logs)?;
    if let Some(other) = inputs
        .iter()
        .find(|input| input.kind != Some(Kind::UmdhLog))
    {
        return Err(Failure::new(format!(
            "{}: not a UMDH log; take one with `umdh -p:PID -f:FILE`",
            other.name
        )));
    }
    let options = import::Options {
        in_order: true,
        ..Default::default()
    };
    let logs = progress
        .during("reading the logs", || import::read(inputs, &options))
        .map_err(|error| Failure::new(error.to_string()))?;
    let (mut writer, has_old) = (Writer::from(logs.recording), flags.logs.len() > 1);
    let (recording, process) = (writer.recording(), &writer.recording().processes[0]);
    let changes = process
        .timeline
        .ticks()
        .iter()
        .skip(has_old.into())
        .flat_map(|tick| tick.rows());
    let consulted: BTreeSet<_> = changes
        .flat_map(|row| recording.frames_of(process.stack(row.site)))
        .collect();
    let mut analysis = Analyser::default().analyse_with(&mut writer, progress, |recording| {
        let mut analysis = analysis::analyse(recording);
        analysis.consulted.extend(&consulted);
        analysis
    });
    // The limits of UMDH's method are no news to someone who uses it.
    analysis
        .blind_spots
        .retain(|spot| !["no_scan", "one_snapshot"].contains(&spot.code()));
    analysis
        .blind_spots
        .iter()
        .for_each(|spot| output::say(&report::wording::note(writer.recording(), spot)));
    write(file, |out| {
        report::umdh::write_comparison(writer.recording(), &logs.overheads, flags.is_decimal, out)
    })
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (flags, progress) = (Flags::parse(arguments.words)?, Progress::default());
    match (&flags.target, flags.logs.len()) {
        _ if flags.wants_help => output::to_stdout(|out| out.write_all(flags::HELP.as_bytes()))?,
        (Some(target), 0) => snapshot(&flags, target, &progress)?,
        (None, 1 | 2) => compare(&flags, &progress)?,
        _ => {
            return Err(Failure::new(
                "give -p:PID to take a snapshot, or one or two logs to compare; `unbury diff` takes more",
            ));
        }
    }
    Ok(ExitCode::SUCCESS)
}
