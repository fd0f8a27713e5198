//! perfmon's instances as processes. A column keeps its name when its process ends, and `#N`
//! shifts when an earlier namesake does, so one instance may be several processes in turn. Where the log
//! has ids, a process is followed from column to column.

use super::header::Column;
use super::names::Meaning;
use crate::{add, limits};
use recording::{Entry, Identity, Limit, Recording, Sample, Source, Update};
use rustc_hash::FxHashMap;

/// So many instances of one name are searched for one that ended.
const MAX_NAMESAKES: usize = 512;

/// What one row says of an instance.
#[derive(Clone, Copy, Default)]
struct State {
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
    before: State,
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

impl Instance {
    fn new(column: &Column, host: usize) -> Self {
        let name = if host == 0 {
            column.instance.clone()
        } else {
            format!("{}:{}", column.instance, column.host)
        };
        let numbered = column.instance.rsplit_once('#');
        let numbered =
            numbered.and_then(|(program, number)| Some((program, number.parse::<u16>().ok()?)));
        let (program, number) = numbered.unwrap_or((&column.instance, 0));
        let (name, program) = (name.replace(['/', '\\'], "_"), program.to_lowercase());
        Instance {
            name,
            host,
            program,
            number: number.into(),
            ..Instance::default()
        }
    }
}

#[derive(Default)]
struct Host {
    committed: Option<u64>,
    commit_limit: Option<u64>,
    available: Option<u64>,
}

#[derive(Default)]
pub struct Instances {
    recording: Recording,
    all: Vec<Instance>,
    hosts: Vec<Host>,
    host_ids: FxHashMap<String, usize>,
    ids: FxHashMap<(usize, String), usize>,
    /// Those of the current header.
    current: Vec<usize>,
}

impl Instances {
    /// The place of each column's instance, or of its host.
    pub fn place(&mut self, columns: &[Column]) -> Result<Vec<usize>, String> {
        self.current.clear();
        let places = columns.iter().map(|column| {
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
            let id = *self
                .ids
                .entry((host, column.instance.to_lowercase()))
                .or_insert_with(|| {
                    self.all.push(Instance::new(column, host));
                    self.all.len() - 1
                });
            self.current.push(id);
            id
        });
        let places = places.collect();
        self.current.sort_unstable();
        self.current.dedup();
        for id in &self.current {
            let Instance {
                program,
                number,
                host,
                ..
            } = &self.all[*id];
            self.all[*id].next = self
                .ids
                .get(&(*host, format!("{program}#{}", number + 1)))
                .copied();
        }
        limits::PROCESSES.check(self.all.len()).map(|()| places)
    }

    /// The last value that a column had.
    pub fn last(&self, place: usize, meaning: Meaning) -> Option<u64> {
        let Meaning::Counter(counter) = meaning else {
            return None;
        };
        self.all[place].past.before.values[counter as usize]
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

    fn is_another(&self, instance: &Instance) -> bool {
        let (before, now) = (&instance.past.before, &instance.now);
        let Some((old, new)) = before.level().zip(now.level()) else {
            return false;
        };
        if let Some((old, new)) = before.pid.zip(now.pid) {
            return old != new;
        }
        if before.age.zip(now.age).is_some_and(|(old, new)| new < old) {
            return true;
        }
        let jump = old.abs_diff(new);
        let later =
            std::iter::successors(instance.next, |id| self.all[*id].next).map(|id| &self.all[id]);
        let later = later
            .take(MAX_NAMESAKES)
            .take_while(|other| !other.past.was_absent);
        // It has the value that a later namesake had, and the last of them is gone.
        let has_shifted = || {
            later.clone().take(3).any(|other| {
                other
                    .past
                    .before
                    .level()
                    .is_some_and(|theirs| new.abs_diff(theirs) < jump / 4)
            }) && later.clone().any(|other| other.now.level().is_none())
        };
        jump > old / 10 && (instance.past.was_absent || has_shifted())
    }

    /// Moves each past to the column that its process's id is now in.
    fn follow_ids(&mut self) {
        let changed = self
            .current
            .iter()
            .copied()
            .filter(|id| self.all[*id].now.pid != self.all[*id].past.before.pid);
        let changed = Vec::from_iter(changed);
        let key = |instance: &Instance, pid: Option<u64>| {
            Some((
                instance.host,
                instance.program.clone(),
                pid.filter(|pid| *pid != 0)?,
            ))
        };
        let old_key = |instance: &Instance| key(instance, instance.past.before.pid);
        let mut places: FxHashMap<_, usize> = changed
            .iter()
            .filter_map(|id| Some((old_key(&self.all[*id])?, *id)))
            .collect();
        for id in changed {
            let Some(old) =
                key(&self.all[id], self.all[id].now.pid).and_then(|key| places.remove(&key))
            else {
                continue;
            };
            (self.all[id].past, self.all[old].past) = (self.all[old].past, self.all[id].past);
            places.extend(
                old_key(&self.all[old])
                    .filter(|_| old != id)
                    .map(|key| (key, old)),
            );
        }
    }

    /// Ends a row, and says whether all of it came after what is already known.
    pub fn end_row(&mut self, time: u64) -> bool {
        self.follow_ids();
        let restarts: Vec<bool> = self
            .current
            .iter()
            .map(|id| self.is_another(&self.all[*id]))
            .collect();
        let mut is_ordered = true;
        for (id, restarts) in self.current.iter().zip(restarts) {
            let (instance, recording) = (&mut self.all[*id], &mut self.recording);
            let now = std::mem::take(&mut instance.now);
            // Some versions write zeros for a process that is gone.
            let is_gone = now.pid == Some(0)
                || instance.past.before.level() > Some(4096)
                    && now.values.iter().flatten().all(|value| *value == 0);
            instance.past.was_absent = now.level().is_none() || is_gone;
            is_ordered &= instance.past.was_absent || time >= instance.past.time;
            if instance.past.was_absent || time < instance.past.time {
                continue;
            }
            let process = *instance.past.process.get_or_insert_with(|| {
                let (index, command) = (
                    recording.processes.len() as u32,
                    vec![instance.name.clone()],
                );
                add(
                    recording,
                    Entry::Process(Identity {
                        command,
                        attached: true,
                        ..Identity::default()
                    }),
                );
                add(
                    recording,
                    Entry::Update(index, Update::Source(Source::Counters)),
                );
                index
            });
            if restarts {
                add(recording, Entry::Update(process, Update::Restart(time)));
            }
            add(
                recording,
                Entry::Update(
                    process,
                    Update::Sample(Sample {
                        time,
                        values: now.values,
                    }),
                ),
            );
            (instance.past.before, instance.past.time) = (
                State {
                    pid: now.pid.or(instance.past.before.pid),
                    ..now
                },
                time,
            );
        }
        is_ordered
    }

    /// `began` is the time of the first row.
    pub fn finish(mut self, began: u64) -> Recording {
        for instance in &self.all {
            let Some(index) = instance.past.process else {
                continue;
            };
            let (process, host) = (
                &mut self.recording.processes[index as usize],
                &self.hosts[instance.host],
            );
            let pid = instance.past.before.pid.and_then(|pid| pid.try_into().ok());
            process.identity.pid = pid
                .or(instance
                    .name
                    .split(':')
                    .nth(1)
                    .and_then(|pid| pid.parse().ok()))
                .unwrap_or(0);
            process.identity.began = began;
            let commit = host
                .commit_limit
                .zip(host.committed)
                .map(|(total, used)| (total, total.saturating_sub(used)));
            let room = commit.or(host.available.map(|available| (0, available)));
            process.limit = room.map(|(total, available)| Limit {
                is_cgroup: false,
                total,
                available,
            });
        }
        self.recording
    }
}
