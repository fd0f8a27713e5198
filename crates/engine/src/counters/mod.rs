//! Logs the system's memory counters, as perfmon does. It puts nothing in the process.

mod perfmon;

pub use capture::Reading;
pub use perfmon::Separator;

use crate::error::Result;
use crate::judge::{Judge, Judged};
use crate::output::Output;
use crate::progress::Progress;
use crate::recorded::Recorded;
use crate::targets::{self, Running};
use capture::{Sampler, Wanted};
use recording::{Recording, Writer};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// How soon Ctrl-C is noticed.
const WAIT_STEP: Duration = Duration::from_millis(100);

/// Which processes to sample, and when.
pub struct Watch {
    wanted: Vec<Wanted>,
    processes: Vec<Running>,
    interval: Duration,
    duration: Option<Duration>,
}

/// One round of samples.
pub struct Round<'a> {
    /// All rounds so far.
    pub recording: &'a Recording,
    /// The counters of each process that is running.
    pub readings: &'a [Reading],
    /// How long after the start it was taken.
    pub age: Duration,
    /// When that was.
    pub time: SystemTime,
}

/// What a watch leaves.
pub struct Watched {
    /// The trend of each counter.
    pub judged: Judged,
    /// The name of its file if that is a regular one, or why it is not complete.
    pub saved: Result<Option<PathBuf>>,
}

impl Watch {
    /// A watch of these targets, or with none, of every process. A name is followed across
    /// restarts. Without a `duration`, it goes on until the processes are gone or the caller is
    /// [interrupted](crate::host::catch_interrupts).
    pub fn of(targets: &[String], interval: Duration, duration: Option<Duration>) -> Result<Self> {
        let mut wanted = Vec::new();
        let mut processes = Vec::new();
        for target in targets {
            // A name may have many processes.
            let process = match capture::matching(target).into_iter().next() {
                Some(first) => first,
                None => targets::require(target)?,
            };
            wanted.push(if targets::is_id(target) {
                Wanted::Id(process.pid)
            } else {
                Wanted::Name(target.clone())
            });
            processes.push(process);
        }
        if targets.is_empty() {
            wanted.push(Wanted::All);
        }
        Ok(Watch {
            wanted,
            processes,
            interval,
            duration,
        })
    }

    /// The first process of each target.
    pub fn processes(&self) -> &[Running] {
        &self.processes
    }

    /// Takes the samples into `file`, which is a perfmon log if it has a separator, and else a
    /// recording. `show` gets each round.
    pub fn record(
        self,
        file: Output,
        separator: Option<Separator>,
        progress: &Progress,
        mut show: impl FnMut(&Round),
    ) -> Watched {
        let mut writer;
        let saved = match separator {
            Some(separator) => {
                writer = Writer::default();
                let mut log = perfmon::Log::begin(file, separator, progress);
                self.sample(&mut writer, |round| {
                    log.add(round.recording, round.time, round.readings);
                    show(round);
                });
                log.finish()
            }
            None => {
                let redact = false;
                writer = Recorded::in_file(file, redact, progress).writer;
                self.sample(&mut writer, show);
                writer.finish()
            }
        };
        // Counters have no stacks to name, and no gate.
        let analysis = analysis::analyse(writer.recording());
        Watched {
            judged: Judged::new(Judge::default(), writer, analysis),
            saved: saved.map_err(Into::into),
        }
    }

    fn sample(&self, writer: &mut Writer, mut each_round: impl FnMut(&Round)) {
        let mut sampler = Sampler::new(self.wanted.clone());
        loop {
            let (age, readings) = sampler.sample(writer);
            each_round(&Round {
                recording: writer.recording(),
                readings: &readings,
                age,
                time: sampler.began() + age,
            });
            if sampler.is_over() || !self.await_next_round(&sampler) {
                break;
            }
        }
        sampler.finish(writer);
    }

    /// Sleeps until the next round, and says whether to take it. Rounds keep to their times,
    /// however long each takes.
    fn await_next_round(&self, sampler: &Sampler) -> bool {
        let interval = self.interval.as_nanos().max(1);
        let next_round = sampler.elapsed().as_nanos() / interval + 1;
        let due = Duration::from_nanos((next_round * interval) as u64);
        let until = self.duration.map_or(due, |end| due.min(end));
        while !capture::interrupted() && sampler.elapsed() < until {
            let left = until.saturating_sub(sampler.elapsed());
            std::thread::sleep(left.min(WAIT_STEP));
        }
        !capture::interrupted() && until == due
    }
}
