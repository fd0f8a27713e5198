//! Samples the system's counters for processes, and puts nothing into them.
//!
//! Each process of the recording is a slot. When a slot's process ends, the next one of that name
//! takes it over, so a service that restarts stays one line, and weeks of short-lived processes
//! take no more room than ran at once.

use process::{Census, Gauge, Listed};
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

impl Wanted {
    fn matches(&self, process: &Listed) -> bool {
        match self {
            Wanted::Id(pid) => *pid == process.pid,
            Wanted::Name(name) => process::is_named(process.pid, name),
            Wanted::All => true,
        }
    }
}

struct Slot {
    /// What a successor must have in common with it: a name that was asked for, or else its own.
    /// A process that was asked for by its id has no successor.
    name: Option<String>,
    /// The process that has it now.
    process: Option<Listed>,
    limit_due: Duration,
    gauge: Gauge,
}

impl Slot {
    /// Records the counters of its process, if it has one. `index` is its own.
    fn sample(
        &mut self,
        index: usize,
        census: &Census,
        time: Duration,
        writer: &mut Writer,
    ) -> Option<Reading> {
        let pid = self.process.as_ref()?.pid;
        let values = census.counters(pid)?;
        let sample = Sample {
            time: time.as_nanos() as u64,
            values,
        };
        writer.update(index, Update::Sample(sample));
        if time >= self.limit_due {
            self.limit_due = time + LIMIT_EVERY;
            // No agent is in the process, so none of its memory is unbury's.
            if let Some(limit) = self.gauge.read(pid, 0) {
                writer.update(index, limit);
            }
        }
        Some(Reading {
            process: index,
            pid,
            values,
        })
    }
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
    /// The start, as a time of day and on the clock that only goes forward.
    began: SystemTime,
    time_zero: u64,
    slots: Vec<Slot>,
    /// The slot of each process that was there last time, if it is wanted.
    seen: FxHashMap<Listed, Option<usize>>,
}

impl Sampler {
    /// The recording's time starts now.
    pub fn new(wanted: Vec<Wanted>) -> Self {
        Sampler {
            wanted,
            began: SystemTime::now(),
            time_zero: process::now(),
            slots: Vec::new(),
            seen: FxHashMap::default(),
        }
    }

    /// The time since the start, which setting the clock does not change.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(process::now().saturating_sub(self.time_zero))
    }

    /// The time of day at the start.
    pub fn began(&self) -> SystemTime {
        self.began
    }

    /// Whether there will never be anything more to sample.
    pub fn is_over(&self) -> bool {
        self.wanted.is_empty() && self.slots.iter().all(|slot| slot.process.is_none())
    }

    /// Samples every wanted process, and returns the time of that and the values.
    pub fn sample(&mut self, writer: &mut Writer) -> (Duration, Vec<Reading>) {
        let time = self.elapsed();
        let census = Census::take();
        if writer.recording().host.is_none() {
            writer.push(Entry::Host(process::host_name()));
        }
        let newcomers = self.recognise(&census);
        self.vacate_ended();
        for process in newcomers {
            let slot = self.admit(&process, time, writer);
            self.seen.insert(process, slot);
        }
        // An id means only the process that had it first.
        self.wanted
            .retain(|wanted| !matches!(wanted, Wanted::Id(_)));

        let mut readings = Vec::new();
        for (index, slot) in self.slots.iter_mut().enumerate() {
            readings.extend(slot.sample(index, &census, time, writer));
        }
        writer.flush();
        (time, readings)
    }

    /// Keeps the processes that are still there, and returns those that were not seen before.
    fn recognise(&mut self, census: &Census) -> Vec<Listed> {
        let mut seen_before = std::mem::take(&mut self.seen);
        let mut newcomers = Vec::new();
        for process in census.processes() {
            if let Some(slot) = seen_before.remove(&process) {
                self.seen.insert(process, slot);
            } else if let Some(slot) = self.slot_by_id(&process) {
                self.seen.insert(process, Some(slot));
            } else {
                newcomers.push(process);
            }
        }
        newcomers
    }

    /// The slot of a process that was asked for by its id. On Linux a process may become another
    /// program, and only its id then still means it.
    fn slot_by_id(&self, process: &Listed) -> Option<usize> {
        self.slots.iter().position(|slot| {
            slot.name.is_none() && slot.process.as_ref().is_some_and(|own| own.is(process))
        })
    }

    /// Empties the slots whose processes have ended.
    fn vacate_ended(&mut self) {
        let mut is_running = vec![false; self.slots.len()];
        for slot in self.seen.values().flatten() {
            is_running[*slot] = true;
        }
        for (slot, is_running) in self.slots.iter_mut().zip(is_running) {
            if !is_running {
                slot.process = None;
            }
        }
    }

    /// Gives a new process a slot, if it is wanted.
    fn admit(&mut self, process: &Listed, time: Duration, writer: &mut Writer) -> Option<usize> {
        let name = match self.wanted.iter().find(|wanted| wanted.matches(process))? {
            Wanted::Id(_) => None,
            Wanted::Name(name) => Some(name.clone()),
            Wanted::All => Some(process.name.clone()),
        };
        let command = process::command_line(process.pid)?;
        let is_predecessors = |slot: &Slot| slot.process.is_none() && slot.name == name;
        if name.is_some()
            && let Some(index) = self.slots.iter().position(is_predecessors)
        {
            let slot = &mut self.slots[index];
            slot.process = Some(process.clone());
            slot.gauge = Gauge::default();
            writer.update(index, Update::Restart(time.as_nanos() as u64));
            writer.update(index, Update::Pid(process.pid));
            return Some(index);
        }

        let began = self.began.duration_since(SystemTime::UNIX_EPOCH);
        writer.push(Entry::Process(Identity {
            pid: process.pid,
            command,
            began: began.unwrap_or_default().as_nanos() as u64,
            is_shell: false,
            attached: true,
        }));
        let index = self.slots.len();
        writer.update(index, Update::Source(Source::Counters));
        self.slots.push(Slot {
            name,
            process: Some(process.clone()),
            limit_due: time,
            gauge: Gauge::default(),
        });
        Some(index)
    }

    /// Notes which processes still run.
    pub fn finish(self, writer: &mut Writer) {
        for (index, slot) in self.slots.iter().enumerate() {
            let end = match slot.process {
                Some(_) => End::Running,
                None => End::Vanished,
            };
            writer.update(index, Update::End(end));
        }
        writer.flush();
    }
}
