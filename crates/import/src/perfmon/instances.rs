//! perfmon's instances as processes. A column keeps its name when its process ends, and `#N`
//! shifts when an earlier namesake does, so one instance may be several processes in turn. Where
//! the log has ids, a process is followed from column to column.

use super::header::Column;
use super::names::Meaning;
use crate::limits::{self, Excess};
use crate::stacks::add;
use recording::{Entry, Identity, Limit, Recording, Sample, Source, Update};
use rustc_hash::FxHashMap;

/// So many instances of one name are searched for one that ended.
const MAX_NAMESAKES: usize = 512;
/// Between two rows, at most this many namesakes are taken to have ended.
const LONGEST_SHIFT: usize = 3;

/// What one row says of an instance.
#[derive(Clone, Copy, Default)]
struct State {
    /// By counter.
    values: [Option<u64>; 5],
    pid: Option<u64>,
    age: Option<u64>,
}

impl State {
    /// The counter that best tells one process from another.
    fn level(&self) -> Option<u64> {
        self.values.iter().copied().flatten().next()
    }
}

/// What the earlier rows say of a process. It moves with the process to another column.
#[derive(Clone, Copy, Default)]
struct Past {
    /// Its place in the recording, once it has a sample.
    process: Option<u32>,
    /// The last row that had it, and that row's time.
    state: State,
    time: u64,
    was_absent: bool,
}

#[derive(Default)]
struct Instance {
    name: String,
    host: usize,
    /// The name without its `#N`, in lower case, and that number.
    program: String,
    number: u32,
    /// The instance with the next `#N`.
    next: Option<usize>,
    now: State,
    past: Past,
}

/// A host, a program and a process id.
type ProcessKey = (usize, String, u64);

impl Instance {
    fn new(column: &Column, host: usize) -> Self {
        let name = if host == 0 {
            column.instance.clone()
        } else {
            format!("{}:{}", column.instance, column.host)
        };
        let (program, number) = split_number(&column.instance).unwrap_or((&column.instance, 0));
        Instance {
            // The name becomes a command, of which only the last part of a path is shown.
            name: name.replace(['/', '\\'], "_"),
            host,
            program: program.to_lowercase(),
            number: number.into(),
            ..Instance::default()
        }
    }

    fn key(&self, pid: Option<u64>) -> Option<ProcessKey> {
        let pid = pid.filter(|pid| *pid != 0)?;
        Some((self.host, self.program.clone(), pid))
    }

    fn past_key(&self) -> Option<ProcessKey> {
        self.key(self.past.state.pid)
    }

    /// Whether the current row has no process for it.
    fn is_absent(&self) -> bool {
        // Some versions write zeros for a process that is gone. No count of bytes is below a page.
        let had_memory = self.past.state.level() > Some(4096);
        let is_all_zeros = self.now.values.iter().flatten().all(|value| *value == 0);
        self.now.level().is_none() || self.now.pid == Some(0) || (had_memory && is_all_zeros)
    }

    /// Adds a row's `state` to its process, which the first one creates.
    fn record(&mut self, state: State, time: u64, restarts: bool, recording: &mut Recording) {
        let process = *self
            .past
            .process
            .get_or_insert_with(|| add_process(recording, &self.name));
        if restarts {
            add(recording, Entry::Update(process, Update::Restart(time)));
        }
        let sample = Sample {
            time,
            values: state.values,
        };
        add(recording, Entry::Update(process, Update::Sample(sample)));
        let pid = state.pid.or(self.past.state.pid);
        self.past.state = State { pid, ..state };
        self.past.time = time;
    }

    /// The id from its counter, or from a name of `Process V2`, which is `program:PID`.
    fn pid(&self) -> Option<u32> {
        let counted = self.past.state.pid.and_then(|pid| pid.try_into().ok());
        counted.or_else(|| self.name.split(':').nth(1)?.parse().ok())
    }
}

/// The parts of `program#N`.
fn split_number(instance: &str) -> Option<(&str, u16)> {
    let (program, number) = instance.rsplit_once('#')?;
    Some((program, number.parse().ok()?))
}

fn add_process(recording: &mut Recording, name: &str) -> u32 {
    let index = recording.processes.len() as u32;
    let identity = Identity {
        command: vec![name.into()],
        attached: true,
        ..Identity::default()
    };
    add(recording, Entry::Process(identity));
    add(
        recording,
        Entry::Update(index, Update::Source(Source::Counters)),
    );
    index
}

#[derive(Default)]
struct Host {
    committed: Option<u64>,
    commit_limit: Option<u64>,
    available: Option<u64>,
}

impl Host {
    /// The room that is left to commit, or else in memory, whose total a log does not have.
    fn limit(&self) -> Option<Limit> {
        let (total, available) = match self.commit_limit.zip(self.committed) {
            Some((total, used)) => (total, total.saturating_sub(used)),
            None => (0, self.available?),
        };
        Some(Limit {
            is_cgroup: false,
            total,
            available,
        })
    }
}

#[derive(Default)]
pub struct Instances {
    recording: Recording,
    all: Vec<Instance>,
    hosts: Vec<Host>,
    /// The places in those two lists, by names in lower case.
    ids: FxHashMap<(usize, String), usize>,
    host_ids: FxHashMap<String, usize>,
    /// Those of the current header.
    current: Vec<usize>,
}

impl Instances {
    /// The place of each column's instance, or of its host.
    pub fn place(&mut self, columns: &[Column]) -> Result<Vec<usize>, Excess> {
        self.current.clear();
        let places = columns
            .iter()
            .map(|column| self.place_one(column))
            .collect();
        self.current.sort_unstable();
        self.current.dedup();
        for id in &self.current {
            let instance = &mut self.all[*id];
            let next_name = format!("{}#{}", instance.program, instance.number + 1);
            instance.next = self.ids.get(&(instance.host, next_name)).copied();
        }
        limits::PROCESSES.check(self.all.len())?;
        Ok(places)
    }

    fn place_one(&mut self, column: &Column) -> usize {
        let host = *self
            .host_ids
            .entry(column.host.to_lowercase())
            .or_insert_with(|| {
                self.hosts.push(Host::default());
                self.hosts.len() - 1
            });
        if !matches!(
            column.meaning,
            Meaning::Counter(_) | Meaning::Pid | Meaning::Age
        ) {
            return host;
        }
        let key = (host, column.instance.to_lowercase());
        let id = *self.ids.entry(key).or_insert_with(|| {
            self.all.push(Instance::new(column, host));
            self.all.len() - 1
        });
        self.current.push(id);
        id
    }

    /// The last value that a column had.
    pub fn last_value(&self, place: usize, meaning: Meaning) -> Option<u64> {
        let Meaning::Counter(counter) = meaning else {
            return None;
        };
        self.all[place].past.state.values[counter as usize]
    }

    pub fn set(&mut self, place: usize, meaning: Meaning, value: u64) {
        match meaning {
            Meaning::Counter(counter) => self.all[place].now.values[counter as usize] = Some(value),
            Meaning::Pid => self.all[place].now.pid = Some(value),
            Meaning::Age => self.all[place].now.age = Some(value),
            Meaning::Committed => self.hosts[place].committed = Some(value),
            Meaning::CommitLimit => self.hosts[place].commit_limit = Some(value),
            Meaning::Available(unit) => {
                self.hosts[place].available = Some(value.saturating_mul(unit))
            }
        }
    }

    /// Whether the current row has another process in an instance's column than the last one had.
    fn is_another_process(&self, instance: &Instance) -> bool {
        let before = &instance.past.state;
        let now = &instance.now;
        let Some((old, new)) = before.level().zip(now.level()) else {
            return false;
        };
        if let Some((old_pid, new_pid)) = before.pid.zip(now.pid) {
            return old_pid != new_pid;
        }
        let is_younger = before.age.zip(now.age).is_some_and(|(old, new)| new < old);
        // Without an id or an age, it takes a jump of a tenth, and something that explains it.
        let jump = old.abs_diff(new);
        let jumps = jump > old / 10;
        is_younger || (jumps && (instance.past.was_absent || self.has_shifted(instance, new, jump)))
    }

    /// Whether an instance has the `level` that a later namesake had, and the last of them is gone.
    fn has_shifted(&self, instance: &Instance, level: u64, jump: u64) -> bool {
        let mut later = std::iter::successors(instance.next, |id| self.all[*id].next)
            .map(|id| &self.all[id])
            .take(MAX_NAMESAKES)
            .take_while(|other| !other.past.was_absent);
        let had_this_level = |other: &Instance| {
            let theirs = other.past.state.level();
            theirs.is_some_and(|theirs| level.abs_diff(theirs) < jump / 4)
        };
        later.clone().take(LONGEST_SHIFT).any(had_this_level)
            && later.any(|other| other.now.level().is_none())
    }

    /// Moves each past to the column that its process's id is now in.
    fn follow_ids(&mut self) {
        let has_changed = |id: &usize| self.all[*id].now.pid != self.all[*id].past.state.pid;
        let changed: Vec<usize> = self.current.iter().copied().filter(has_changed).collect();
        // Where the past of each process is.
        let mut pasts: FxHashMap<ProcessKey, usize> = changed
            .iter()
            .filter_map(|id| Some((self.all[*id].past_key()?, *id)))
            .collect();
        for id in changed {
            let key = self.all[id].key(self.all[id].now.pid);
            let Some(from) = key.and_then(|key| pasts.remove(&key)) else {
                continue;
            };
            let Ok([target, source]) = self.all.get_disjoint_mut([id, from]) else {
                continue;
            };
            std::mem::swap(&mut target.past, &mut source.past);
            if let Some(displaced) = source.past_key() {
                pasts.insert(displaced, from);
            }
        }
    }

    /// Ends a row, and says whether all of it came after what is already known.
    pub fn end_row(&mut self, time: u64) -> bool {
        self.follow_ids();
        // These compare instances with each other, so none may have moved on to this row yet.
        let restarts: Vec<bool> = self
            .current
            .iter()
            .map(|id| self.is_another_process(&self.all[*id]))
            .collect();
        let mut is_in_order = true;
        for (id, restarts) in self.current.iter().zip(restarts) {
            let instance = &mut self.all[*id];
            instance.past.was_absent = instance.is_absent();
            let state = std::mem::take(&mut instance.now);
            if instance.past.was_absent {
                continue;
            }
            if time < instance.past.time {
                is_in_order = false;
                continue;
            }
            instance.record(state, time, restarts, &mut self.recording);
        }
        is_in_order
    }

    /// `began` is the time of the first row.
    pub fn finish(mut self, began: u64) -> Recording {
        for instance in &self.all {
            let Some(index) = instance.past.process else {
                continue;
            };
            let process = &mut self.recording.processes[index as usize];
            process.identity.pid = instance.pid().unwrap_or(0);
            process.identity.began = began;
            process.limit = self.hosts[instance.host].limit();
        }
        self.recording
    }
}
