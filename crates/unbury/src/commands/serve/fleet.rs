//! Which processes are served.

use super::follower::{Follower, Look, Settings};
use capture::Running;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub struct Fleet(Mutex<State>);

#[derive(Default)]
struct State {
    followers: BTreeMap<u32, Follower>,
    omitted: usize,
    targets: Vec<(String, usize)>,
    has_searched: bool,
}

/// The fleet at one moment.
pub struct Moment {
    pub looks: Vec<Arc<Look>>,
    /// How many processes are beyond the cap.
    pub omitted: usize,
    /// Each target, and how many processes it stands for.
    pub targets: Vec<(String, usize)>,
}

/// The tracked processes that a target stands for.
pub fn tracked(target: &str) -> Vec<Running> {
    capture::matching(target)
        .into_iter()
        .filter(|process| capture::is_tracked(process.pid))
        .collect()
}

impl Fleet {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Follows the processes that are new, and drops those that are no longer tracked. One that is
    /// followed keeps its place, so that its series go on.
    pub fn search(&self, targets: &[String], most: usize, settings: &Arc<Settings>) {
        let matches: Vec<_> = targets.iter().map(|target| tracked(target)).collect();
        let counts = targets
            .iter()
            .cloned()
            .zip(matches.iter().map(Vec::len))
            .collect();
        let found: Vec<Running> = match targets {
            [] => capture::tracked()
                .into_iter()
                .map(|tracked| tracked.process)
                .collect(),
            _ => matches.concat(),
        };
        let pids: BTreeSet<u32> = found.iter().map(|process| process.pid).collect();
        let mut state = self.state();
        state.followers.retain(|pid, _| pids.contains(pid));
        for process in found {
            if state.followers.len() < most {
                state
                    .followers
                    .entry(process.pid)
                    .or_insert_with(|| Follower::start(process, settings.clone()));
            }
        }
        (state.omitted, state.targets, state.has_searched) =
            (pids.len() - state.followers.len(), counts, true);
    }

    /// Whether each process has been looked at.
    pub fn is_ready(&self) -> bool {
        let state = self.state();
        state.has_searched && state.followers.values().all(Follower::has_looked)
    }

    pub fn now(&self) -> Moment {
        let state = self.state();
        let looks = state
            .followers
            .values()
            .filter_map(Follower::latest)
            .collect();
        Moment {
            looks,
            omitted: state.omitted,
            targets: state.targets.clone(),
        }
    }
}
