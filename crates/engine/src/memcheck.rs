//! The leak check of valgrind's memcheck, for scripts that were written for it.
//!
//! It gives no verdict, but each process's blocks at its exit, as records in valgrind's classes.

use crate::error::{Error, Result};
use crate::judge::Judge;
use crate::progress::Progress;
use crate::recorded::Recorded;
use crate::session::{RecordOptions, Session};
use analysis::records::{self, Records, Wanted};
use analysis::suppressions::Suppressions;
use recording::{BlindSpot, End, Recording};
use report::valgrind::{Checked, Style};
use std::ffi::OsString;
use symbols::Effort;

pub use analysis::suppressions::{Class, UnknownClass};

/// The flags of valgrind that change what is checked.
pub struct Options {
    /// What to say, and which classes to show.
    pub style: Style,
    /// How many frames tell two records apart.
    pub depth: usize,
    /// Whether the runtime's own blocks count as freed.
    pub frees_runtime: bool,
    /// Whether the programs that it starts are checked too.
    pub traces_children: bool,
}

/// A program that was run and checked.
pub struct LeakCheck {
    /// How it ended.
    pub end: End,
    /// What could not be seen.
    pub blind_spots: Vec<BlindSpot>,
    recorded: Recorded,
    /// The records of each process, with its index in the recording.
    records: Vec<(usize, Records)>,
}

/// Runs a program to its end, and checks it. The caller
/// [stands in](crate::RecordOptions::stands_in) for it.
pub fn check(
    command: &[OsString],
    options: &Options,
    mut suppressions: Suppressions,
    progress: &Progress,
) -> Result<LeakCheck> {
    let mut recorded = Recorded::default();
    let end = start(command, options)?.record(&mut recorded, progress);

    let mut blind_spots = recorded.recording().blind_spots.clone();
    if !options.traces_children {
        // As under valgrind, that is what was asked for.
        blind_spots.retain(|spot| spot.code != "children_not_followed");
    }
    blind_spots.extend(suppressions.add_from_programs(recorded.recording()));

    let wanted = Wanted {
        depth: options.depth,
        shown: &options.style.shown,
        frees_runtime: options.frees_runtime,
        suppressions: &suppressions,
    };
    // A first pass says which frames need names.
    let unnamed = records_of(recorded.recording(), &wanted);
    let frames = unnamed.into_iter().flat_map(|(_, one)| one.consulted);
    let mut judge = Judge::default().with_progress(progress);
    judge.name(&mut recorded.writer, frames, Effort::Full);
    Ok(LeakCheck {
        end,
        blind_spots,
        records: records_of(recorded.recording(), &wanted),
        recorded,
    })
}

fn start(command: &[OsString], options: &Options) -> Result<Session> {
    let program = command.first().ok_or(Error::NoCommand)?;
    let recording = RecordOptions {
        scan_live: false,
        follow: options.traces_children,
        ..RecordOptions::default()
    };
    let mut for_capture = recording.for_capture();
    // Holders tell the runtime's own blocks from the program's.
    for_capture.holders_at_exit = options.frees_runtime;
    let stands_in = true;
    Session::start_as(program, command, for_capture, stands_in)
}

fn records_of(recording: &Recording, wanted: &Wanted) -> Vec<(usize, Records)> {
    let mut all = Vec::new();
    for (index, process) in recording.processes.iter().enumerate() {
        if process.end != Some(End::Replaced) {
            all.push((index, records::of(recording, index, wanted)));
        }
    }
    all
}

impl LeakCheck {
    /// What is to be said of each process, the program first.
    pub fn processes<'a>(&'a self, style: &'a Style) -> Vec<Checked<'a>> {
        let recording = self.recorded.recording();
        let mut processes = Vec::new();
        for (index, records) in &self.records {
            let process = &recording.processes[*index];
            let mut checked = Checked {
                recording,
                process,
                parent: std::process::id(),
                records,
                blind_spots: &self.blind_spots,
                style,
            };
            if let Some(parent) = process.parent {
                checked.parent = recording.processes[parent as usize].identity.pid;
                // They are said once, of the program.
                checked.blind_spots = &[];
            }
            processes.push(checked);
        }
        processes.sort_by_key(|checked| checked.process.parent.is_some());
        processes
    }
}
