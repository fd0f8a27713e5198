//! Which processes are followed.

use super::follower::{Follower, Look, Shared};
use crate::error::Result;
use crate::judge::JudgeOptions;
use crate::progress::Progress;
use crate::targets::{self, Running};
use crate::threads::{self, lock};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// What a [`Fleet`] follows.
pub struct FleetOptions {
    /// Process ids, or names for all tracked processes of that name. None means every tracked one.
    pub targets: Vec<String>,
    /// The least time between two looks at a process.
    pub interval: Duration,
    /// The most processes to follow.
    pub max_processes: usize,
    /// How each is judged.
    pub judge: JudgeOptions,
}

/// The latest verdicts on tracked processes. It attaches to nothing and pauses nothing.
///
/// One thread searches for the processes, and one for each asks its recorder. They end after the
/// fleet is dropped.
pub struct Fleet(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    followers: BTreeMap<u32, Follower>,
    omitted: usize,
    targets: Vec<(String, usize)>,
    has_searched: bool,
}

/// The fleet at one moment.
pub struct Moment {
    /// What was last seen of each process.
    pub looks: Vec<Arc<Look>>,
    /// How many processes are beyond the cap.
    pub omitted: usize,
    /// Each target, and how many processes it stands for.
    pub targets: Vec<(String, usize)>,
}

impl Fleet {
    /// Begins to follow. A notice says once why a process has no figures.
    pub fn start(options: FleetOptions, progress: &Progress) -> Result<Self> {
        let state = Arc::new(Mutex::new(State::default()));
        let searched = Arc::downgrade(&state);
        let shared = Shared::new(options.interval, options.judge.clone(), progress);
        // A recorder that is stopped can hold up the search too, so the caller must not do it.
        threads::spawn(move || keep_searching(searched, &options, &Arc::new(shared)))?;
        Ok(Fleet(state))
    }

    /// Whether each process has been looked at.
    pub fn is_ready(&self) -> bool {
        let state = lock(&self.0);
        state.has_searched && state.followers.values().all(Follower::has_looked)
    }

    /// The latest results. It never waits for a process.
    pub fn now(&self) -> Moment {
        let state = lock(&self.0);
        let followers = state.followers.values();
        Moment {
            looks: followers.filter_map(Follower::latest).collect(),
            omitted: state.omitted,
            targets: state.targets.clone(),
        }
    }
}

fn keep_searching(fleet: Weak<Mutex<State>>, options: &FleetOptions, shared: &Arc<Shared>) {
    loop {
        let (found, targets) = search(&options.targets);
        match fleet.upgrade() {
            Some(state) => lock(&state).follow(found, targets, options.max_processes, shared),
            None => return,
        }
        std::thread::sleep(options.interval);
    }
}

/// The tracked processes that the targets stand for, and how many each has.
fn search(targets: &[String]) -> (Vec<Running>, Vec<(String, usize)>) {
    let mut found = Vec::new();
    let mut counts = Vec::new();
    for target in targets {
        let matches = targets::matching_tracked(target);
        counts.push((target.clone(), matches.len()));
        found.extend(matches);
    }
    if targets.is_empty() {
        found.extend(capture::tracked().into_iter().map(|one| one.process));
    }
    (found, counts)
}

impl State {
    /// Follows the processes that are new, and drops those that are no longer tracked. One that is
    /// followed keeps its place, so that its series go on.
    fn follow(
        &mut self,
        found: Vec<Running>,
        targets: Vec<(String, usize)>,
        most: usize,
        shared: &Arc<Shared>,
    ) {
        let pids: BTreeSet<u32> = found.iter().map(|process| process.pid).collect();
        self.followers.retain(|pid, _| pids.contains(pid));
        for process in found {
            if self.followers.len() < most {
                self.followers
                    .entry(process.pid)
                    .or_insert_with(|| Follower::start(process, shared));
            }
        }
        self.omitted = pids.len() - self.followers.len();
        self.targets = targets;
        self.has_searched = true;
    }
}
