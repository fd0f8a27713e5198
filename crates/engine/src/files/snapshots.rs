//! Reads snapshots that are to be compared.

use super::input::{OpenOptions, import, is_another_tools, open_inputs, read_recording};
use crate::error::{Error, Result};
use crate::progress::{Notice, Progress};
use analysis::lifetimes::{self, Slice};
use import::{Input, Kind};
use recording::Recording;
use std::path::{Path, PathBuf};

/// The states of one run at several moments, for [`Judge::diff`](crate::Judge::diff).
pub struct Snapshots {
    /// Oldest first. There are none for UMDH's files, which become one recording.
    pub(crate) earlier: Vec<Recording>,
    pub(crate) newest: Recording,
    sources: Vec<PathBuf>,
}

impl Snapshots {
    /// The files from which [`open`](crate::open) gives the newest state.
    pub fn sources(&self) -> &[PathBuf] {
        &self.sources
    }

    /// The lifetimes of blocks between the first and the last, if those are unbury's own.
    pub fn range(&self) -> Option<Slice> {
        let from = lifetimes::duration(self.earlier.first()?);
        let to = lifetimes::duration(&self.newest);
        Some(lifetimes::slice(&self.newest, from, to))
    }
}

struct Snapshot {
    path: PathBuf,
    recording: Recording,
    pid: u32,
    /// When tracking began. It tells two trackings of one process apart.
    began: u64,
    /// How long after that the snapshot was taken.
    moment: u64,
}

impl Snapshot {
    fn read(path: &Path, input: Input) -> Result<Self> {
        let recording = read_recording(input)?;
        let process = recording.main_process();
        Ok(Snapshot {
            path: path.into(),
            pid: process.map_or(0, |process| process.identity.pid),
            began: process.map_or(0, |process| process.identity.began),
            moment: process.map_or(0, |process| process.heap.timeline.duration()),
            recording,
        })
    }
}

/// Reads two or more snapshots or UMDH logs of one run, or one comparison that UMDH made.
pub fn open_snapshots(
    paths: &[impl AsRef<Path>],
    options: &OpenOptions,
    progress: &Progress,
) -> Result<Snapshots> {
    let paths = Vec::from_iter(paths.iter().map(|path| path.as_ref().to_owned()));
    let inputs = open_inputs(&paths)?;
    let is_comparison = matches!(&inputs[..], [only] if only.kind == Some(Kind::UmdhComparison));
    if inputs.len() < 2 && !is_comparison {
        return Err(Error::TooFewSnapshots);
    }
    if inputs.iter().any(is_another_tools) {
        return Ok(Snapshots {
            earlier: Vec::new(),
            newest: progress.during("reading the logs", || import(inputs, options))?,
            sources: paths,
        });
    }
    let mut snapshots = progress.during("reading the snapshots", || {
        let named = paths.iter().zip(inputs);
        named
            .map(|(path, input)| Snapshot::read(path, input))
            .collect::<Result<Vec<_>>>()
    })?;
    check_one_run(&snapshots)?;
    put_in_order(&mut snapshots, progress)?;
    let newest = snapshots.pop().ok_or(Error::TooFewSnapshots)?;
    Ok(Snapshots {
        earlier: snapshots.into_iter().map(|one| one.recording).collect(),
        newest: newest.recording,
        sources: vec![newest.path],
    })
}

fn check_one_run(snapshots: &[Snapshot]) -> Result<()> {
    let first = &snapshots[0];
    for other in snapshots {
        if other.pid != first.pid || other.began != first.began {
            return Err(Error::DifferentRuns {
                paths: [first.path.clone(), other.path.clone()],
                pids: [first.pid, other.pid],
            });
        }
    }
    Ok(())
}

fn put_in_order(snapshots: &mut [Snapshot], progress: &Progress) -> Result<()> {
    if !snapshots.is_sorted_by_key(|snapshot| snapshot.moment) {
        snapshots.sort_by_key(|snapshot| snapshot.moment);
        let paths = snapshots.iter().map(|snapshot| snapshot.path.clone());
        progress.notice(Notice::Reordered(paths.collect()));
    }
    for pair in snapshots.windows(2) {
        if pair[0].moment == pair[1].moment {
            let paths = [pair[0].path.clone(), pair[1].path.clone()];
            return Err(Error::SameSnapshot { paths });
        }
    }
    Ok(())
}
