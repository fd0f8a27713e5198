//! Samples the system's counters for processes, and puts nothing into them.
//!
//! Each process of the recording is a slot. When a slot's process ends, the next one of that name
//! takes it over, so a service that restarts stays one line, and weeks of short-lived processes
//! take no more room than ran at once.

use process::{Census, Listed};
use recording::{End, Entry, Identity, Sample, Source, Update, Writer};
use rustc_hash::FxHashMap;
use std::time::{Duration, SystemTime};

/// The limit on memory is read this often.
const LIMIT_EVERY: Duration = Duration::from_secs(10);

/// Which processes to sample.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// The one that has this id at the start.
    Id(u32),
    /// All that go by this name, whenever they run.
    Name(String),
    /// Every one.
    All,
}

struct Slot {
    /// What a successor must have in common with it: a name that was asked for, or else its own.
    kin: Option<String>,
    process: Option<Listed>,
    limit_due: Duration,
    gauge: process::Gauge,
}

/// One process's counters in a round of samples.
pub struct Reading {
    /// Its index in the recording.
    pub process: usize,
    /// Its id now.
    pub pid: u32,
    /// In the order of [`recording::Counter::ALL`].
    pub values: [Option<u64>; 5],
}

/// Adds samples to a recording that has nothing else.
pub struct Sampler {
    wanted: Vec<Wanted>,
    began: (SystemTime, u64),
    slots: Vec<Slot>,
    /// The slot of each process that was there last time, if it is wanted.
    known: FxHashMap<Listed, Option<usize>>,
}

impl Sampler {
    /// The recording's time starts now.
    pub fn new(wanted: Vec<Wanted>) -> Self {
        Sampler {
            wanted,
            began: (SystemTime::now(), process::now()),
            slots: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    /// The time since the start, which setting the clock does not change.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(process::now().saturating_sub(self.began.1))
    }

    /// The time of day at the start.
    pub fn began(&self) -> SystemTime {
        self.began.0
    }

    /// Whether there will never be anything more to sample.
    pub fn is_over(&self) -> bool {
        self.wanted.is_empty() && self.slots.iter().all(|slot| slot.process.is_none())
    }

    /// Samples every wanted process, and returns the time of that and the values.
    pub fn sample(&mut self, writer: &mut Writer) -> (Duration, Vec<Reading>) {
        let (time, census) = (self.elapsed(), Census::take());
        if writer.recording().host.is_none() {
            writer.push(Entry::Host(process::host_name()));
        }
        let mut known = std::mem::take(&mut self.known);
        let mut newcomers = Vec::new();
        for process in census.processes() {
            // On Linux a process may become another program. Only its id then still means it.
            let renamed = || {
                self.slots.iter().position(|slot| {
                    slot.kin.is_none() && slot.process.as_ref().is_some_and(|own| own.is(&process))
                })
            };
            match known.remove(&process).or_else(|| renamed().map(Some)) {
                Some(slot) => _ = self.known.insert(process, slot),
                None => newcomers.push(process),
            }
        }
        let mut is_running = vec![false; self.slots.len()];
        self.known
            .values()
            .flatten()
            .for_each(|slot| is_running[*slot] = true);
        self.slots
            .iter_mut()
            .zip(is_running)
            .filter(|(_, is_running)| !is_running)
            .for_each(|(slot, _)| slot.process = None);
        for process in newcomers {
            let slot = self.admit(&process, time, writer);
            self.known.insert(process, slot);
        }
        // An id means only the process that had it first.
        self.wanted
            .retain(|wanted| !matches!(wanted, Wanted::Id(_)));

        let mut readings = Vec::new();
        for (index, slot) in self.slots.iter_mut().enumerate() {
            let Some((pid, values)) = slot
                .process
                .as_ref()
                .and_then(|own| Some((own.pid, census.counters(own.pid)?)))
            else {
                continue;
            };
            writer.update(
                index,
                Update::Sample(Sample {
                    time: time.as_nanos() as u64,
                    values,
                }),
            );
            if time >= slot.limit_due {
                slot.limit_due = time + LIMIT_EVERY;
                slot.gauge
                    .read(pid, 0)
                    .into_iter()
                    .for_each(|limit| writer.update(index, limit));
            }
            readings.push(Reading {
                process: index,
                pid,
                values,
            });
        }
        writer.flush();
        (time, readings)
    }

    /// Gives a new process a slot, if it is wanted.
    fn admit(&mut self, process: &Listed, time: Duration, writer: &mut Writer) -> Option<usize> {
        let kin = self.wanted.iter().find_map(|wanted| match wanted {
            Wanted::Id(pid) => (*pid == process.pid).then_some(None),
            Wanted::Name(name) => process::is_named(process.pid, name).then(|| Some(name.clone())),
            Wanted::All => Some(Some(process.name.clone())),
        })?;
        let command = process::command_line(process.pid)?;
        if let Some(index) = self
            .slots
            .iter()
            .position(|slot| slot.process.is_none() && kin.is_some() && slot.kin == kin)
        {
            (self.slots[index].process, self.slots[index].gauge) =
                (Some(process.clone()), Default::default());
            writer.update(index, Update::Restart(time.as_nanos() as u64));
            writer.update(index, Update::Pid(process.pid));
            return Some(index);
        }
        let began = self
            .began
            .0
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos() as u64;
        writer.push(Entry::Process(Identity {
            pid: process.pid,
            command,
            began,
            is_shell: false,
            attached: true,
        }));
        writer.update(self.slots.len(), Update::Source(Source::Counters));
        self.slots.push(Slot {
            kin,
            process: Some(process.clone()),
            limit_due: time,
            gauge: Default::default(),
        });
        Some(self.slots.len() - 1)
    }

    /// Notes which processes still run.
    pub fn finish(self, writer: &mut Writer) {
        for (index, slot) in self.slots.iter().enumerate() {
            writer.update(
                index,
                Update::End(if slot.process.is_some() {
                    End::Running
                } else {
                    End::Vanished
                }),
            );
        }
        writer.flush();
    }
}
