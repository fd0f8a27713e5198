//! Logs and comparisons in UMDH's formats, for scripts that were written for it.

use crate::error::{Error, Result};
use crate::files::open_inputs;
use crate::judge::{Judge, Judged};
use crate::progress::{Notice, Progress};
use crate::recorded::Recorded;
use import::Kind;
use recording::{Amount, FrameId, Process, Recording, Totals};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

/// The limits of UMDH's method, which are no news to someone who uses it.
const KNOWN_LIMITS: [&str; 2] = ["no_scan", "one_snapshot"];

/// One process's heap in a snapshot.
pub struct Log<'a> {
    recording: &'a Recording,
    process: &'a Process,
    only_lost: bool,
}

impl<'a> Log<'a> {
    /// With `only_lost`, it lists only the blocks that nothing points to, which takes a snapshot
    /// with a scan. Notices say what the snapshot lacks.
    pub fn of(
        snapshot: &'a Recorded,
        pid: u32,
        only_lost: bool,
        progress: &Progress,
    ) -> Result<Self> {
        let recording = snapshot.recording();
        // After an `exec`, the last with this id is the one that runs.
        let mut processes = recording.processes.iter();
        let process = processes
            .rfind(|process| process.identity.pid == pid)
            .ok_or(Error::EndedBeforeSnapshot { pid })?;
        let lacks_scan = only_lost && process.heap.scan.is_none();
        for spot in &recording.blind_spots {
            // Any of them may be why there is no scan.
            if spot.severe || lacks_scan {
                progress.notice(Notice::BlindSpot(spot.message.clone()));
            }
        }
        if lacks_scan {
            return Err(Error::NotScanned { pid });
        }
        Ok(Log {
            recording,
            process,
            only_lost,
        })
    }

    /// The tracked blocks that the process has.
    pub fn live(&self) -> Amount {
        self.process
            .heap
            .totals()
            .into_iter()
            .sum::<Totals>()
            .live()
    }

    /// How many stacks have allocated.
    pub fn stacks(&self) -> usize {
        self.process.heap.sites.len()
    }

    /// Writes it as `umdh -p:PID` does.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let machine = capture::host_name();
        report::umdh::write_log(self.recording, self.process, &machine, self.only_lost, out)
    }
}

/// What changed between two logs, or all of one.
pub struct Comparison {
    judged: Judged,
    /// For each log, the bytes that the heap added to its blocks.
    overheads: Vec<u64>,
}

impl Comparison {
    /// Reads one or two logs, the older first. Notices say which symbols are missing.
    pub fn of(logs: &[impl AsRef<Path>], progress: &Progress) -> Result<Self> {
        let inputs = open_inputs(logs)?;
        for input in &inputs {
            if input.kind != Some(Kind::UmdhLog) {
                let name = input.name.clone();
                return Err(Error::NotUmdhLog { name });
            }
        }
        let options = import::Options {
            in_order: true,
            ..import::Options::default()
        };
        let imported = progress.during("reading the logs", || import::read(inputs, &options))?;
        let has_old = logs.len() > 1;
        let changed = changed_frames(&imported.recording, has_old);
        let judge = Judge::default().with_progress(progress);
        let judged = judge.judge_with(imported.recording.into(), |recording| {
            let mut analysis = analysis::analyse(recording);
            analysis.consulted.extend(&changed);
            analysis
        });
        let report = judged.report();
        for spot in &report.analysis.blind_spots {
            if !KNOWN_LIMITS.contains(&spot.code()) {
                let sentence = report::wording::note(report.recording, spot);
                progress.notice(Notice::BlindSpot(sentence));
            }
        }
        Ok(Comparison {
            judged,
            overheads: imported.overheads,
        })
    }

    /// Writes it as `umdh OLD NEW` does.
    pub fn write(&self, is_decimal: bool, out: &mut dyn Write) -> io::Result<()> {
        let recording = self.judged.report().recording;
        report::umdh::write_comparison(recording, &self.overheads, is_decimal, out)
    }
}

/// The frames of the stacks that a comparison lists. Each log is one tick, with what it changed.
fn changed_frames(recording: &Recording, has_old: bool) -> BTreeSet<FrameId> {
    let mut frames = BTreeSet::new();
    let Some(process) = recording.processes.first() else {
        return frames;
    };
    for tick in process.heap.timeline.ticks().iter().skip(has_old.into()) {
        for row in tick.rows() {
            frames.extend(recording.frames_of(process.heap.stack(row.site)));
        }
    }
    frames
}
