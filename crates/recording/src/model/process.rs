//! One watched process.

use super::{
    Amount, Breakdown, Counter, Event, FrameId, Limit, Profile, Reached, Resource, Series, SiteId,
    Stack, Usage,
};
use std::collections::BTreeMap;

/// One program image in one process. An `exec` ends it and begins another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    /// Who it is.
    pub identity: Identity,
    /// How it is known.
    pub source: Source,
    /// The index of the process that started it, unless the user named this one.
    pub parent: Option<u32>,
    /// What kind of process it is.
    pub role: Role,
    /// Its heap blocks, on all its heaps.
    pub heap: Profile,
    /// Its mappings, threads and handles, as far as it had any.
    pub resources: BTreeMap<Resource, Profile>,
    /// If its heap was sampled, each time from which another interval was used, and that in bytes.
    /// The heap's rows and losses are then estimates. An interval of zero tracks every block.
    pub intervals: Vec<(u64, u64)>,
    /// Where its memory was, at the scan when it had most.
    pub breakdown: Option<Breakdown>,
    /// The same in more detail: at its first scan, and at the later one when it had most.
    pub usages: Vec<Usage>,
    /// What the latest scan counted as possibly lost because a pointer in an unusual form may hold
    /// it.
    pub weakly_held: Amount,
    /// The names of its heaps.
    pub heaps: Vec<String>,
    /// Where some of those heaps come from, by their place in `heaps`.
    pub heap_origins: BTreeMap<u32, HeapOrigin>,
    /// Its first allocations and frees.
    pub events: Vec<Event>,
    /// The blocks that the scan at exit reached, by site.
    pub reached: Vec<Reached>,
    /// The suppressions that the program itself supplies, as the text of a file of them.
    pub suppressions: String,
    /// The names of the first few threads that allocated at each site, other than the main one.
    pub threads: BTreeMap<SiteId, Vec<String>>,
    /// UMDH's id of each site, such as `BackTrace00B53`.
    pub backtrace_ids: BTreeMap<SiteId, String>,
    /// Its counters, in the order of [`Counter::ALL`].
    pub counters: [Series; 5],
    /// When its counters passed to another process with the same name, in nanoseconds.
    pub restarts: Vec<u64>,
    /// How much memory it may use, as last seen.
    pub limit: Option<Limit>,
    /// Whether that limit is the end of its address space, which reserved pages count against.
    pub limit_is_on_addresses: bool,
    /// From when to when it read on and on in one file, in nanoseconds.
    pub inputs: Vec<(u64, u64)>,
    /// The bytes that it wrote just before it ended, if those are much of all that it wrote and it
    /// neither served nor waited.
    pub output: u64,
    /// How it ended, unless the recording stops first.
    pub end: Option<End>,
}

/// How a process is known, which decides what can be said of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The agent saw its allocations and frees.
    #[default]
    Agent,
    /// Only its counters were sampled.
    Counters,
    /// Each tick is a list of its live blocks, as a change from the list before. What was
    /// allocated and freed between two lists is unknown, and so is their time if the ticks all end
    /// at zero.
    Snapshots,
    /// The same for two ticks, with only the sites that changed.
    Comparison {
        /// Whether the first tick's numbers of blocks are known. If not, they repeat the second's.
        counted: bool,
    },
    /// Another tool traced its allocations and frees. No scan was possible.
    Trace,
}

impl Source {
    /// Whether its ticks are lists of live blocks, and do not count allocations.
    pub fn is_census(self) -> bool {
        matches!(self, Source::Snapshots | Source::Comparison { .. })
    }
}

/// What is known of a process from its start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    /// Its id, or zero if the source has none.
    pub pid: u32,
    /// Its program and arguments.
    pub command: Vec<String>,
    /// When tracking began, in nanoseconds since 1970. All other times count from here.
    pub began: u64,
    /// Whether it is a command interpreter, whose own heap is rarely what the user asks about.
    pub is_shell: bool,
    /// Whether it was running before tracking began, so that its older blocks are unknown.
    pub attached: bool,
}

/// What kind of process it is, which decides how much its leaks matter among others'.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Role {
    /// Whether it was forked and runs no other program, so that it has inherited blocks.
    pub is_fork: bool,
    /// Whether its program came with the system.
    pub is_systems: bool,
}

/// What tells a heap from the process's others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapOrigin {
    /// This stack created it.
    Created(Stack),
    /// It is older than the tracking, and the global variable at this address holds its handle.
    Global(FrameId),
}

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// It exited with this status.
    Exited(i64),
    /// A signal killed it.
    Signaled {
        /// The signal's number on that system.
        number: i32,
        /// Its name, such as `SIGKILL`.
        name: String,
    },
    /// It became another program, which is a later process of the recording.
    Replaced,
    /// It went on, and tracking or this snapshot ended.
    Running,
    /// It is gone, and the system does not say how.
    Vanished,
}

impl Process {
    /// The profile of a resource if it used that, or with `None`, of its heap.
    pub fn profile(&self, resource: Option<Resource>) -> Option<&Profile> {
        match resource {
            Some(resource) => self.resources.get(&resource),
            None => Some(&self.heap),
        }
    }

    /// The profiles of its resources, and last that of its heap.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.resources.values().chain([&self.heap])
    }

    /// The same, to change them.
    pub fn profiles_mut(&mut self) -> impl Iterator<Item = &mut Profile> {
        self.resources.values_mut().chain([&mut self.heap])
    }

    /// Its id, if the source has it.
    pub fn pid(&self) -> Option<u32> {
        Some(self.identity.pid).filter(|pid| *pid != 0)
    }

    /// The counters that have samples.
    pub fn series(&self) -> impl Iterator<Item = (Counter, &Series)> {
        Counter::ALL
            .into_iter()
            .zip(&self.counters)
            .filter(|(_, series)| !series.spans().is_empty())
    }

    /// When its last tick or sample was, in nanoseconds.
    pub fn duration(&self) -> u64 {
        self.counters
            .iter()
            .map(Series::end)
            .fold(self.heap.timeline.duration(), u64::max)
    }

    /// Whether it is known to be no more, so that it holds nothing now.
    pub fn has_ended(&self) -> bool {
        self.end.as_ref().is_some_and(|end| *end != End::Running)
    }

    /// Whether it ended by itself, with whatever status.
    pub fn has_exited(&self) -> bool {
        matches!(self.end, Some(End::Exited(_)))
    }

    /// Whether it has blocks from before tracking began: it was attached to, or forked.
    pub fn has_older_blocks(&self) -> bool {
        self.identity.attached || self.role.is_fork
    }

    /// The last part of the program's path.
    pub fn name(&self) -> &str {
        self.identity
            .command
            .first()
            .and_then(|program| program.rsplit(['/', '\\']).next())
            .unwrap_or("the program")
    }
}
