//! Which process a user means.

use crate::os;
use std::collections::VecDeque;

/// A running process.
#[derive(Clone, Debug)]
pub struct Running {
    /// Its id.
    pub pid: u32,
    /// Its program and arguments.
    pub command: Vec<String>,
}

/// A process with the agent active in it.
#[derive(Clone, Debug)]
pub struct Tracked {
    /// The process.
    pub process: Running,
    /// The id of the unbury that records it, unless that has died.
    pub recorder: Option<u32>,
}

fn running(pid: u32) -> Option<Running> {
    Some(Running {
        pid,
        command: os::command_line(pid)?,
    })
}

/// The processes that `target`, an id or a program's name, stands for.
pub fn matching(target: &str) -> Vec<Running> {
    match target.parse() {
        Ok(pid) => os::process_of(pid).and_then(running).into_iter().collect(),
        Err(_) => os::process_ids()
            .filter(|pid| os::is_named(*pid, target))
            .filter_map(running)
            .collect(),
    }
}

/// The last part of a process's program.
pub fn name_of(pid: u32) -> Option<String> {
    let command = os::command_line(pid)?;
    let name = command.first()?.rsplit(['/', '\\']).next()?;
    Some(name.into())
}

/// Each descendant of a process with its parent, which comes before it. `parents` has all processes
/// so.
pub fn descendants(ancestor: u32, parents: &[(u32, u32)]) -> Vec<(u32, u32)> {
    let mut found = Vec::new();
    let mut unvisited = VecDeque::from([ancestor]);
    while let Some(visited) = unvisited.pop_front() {
        for &(pid, parent) in parents {
            // Ids are used again, so the ancestor may seem to be its own descendant.
            if parent == visited && pid != ancestor {
                found.push((pid, parent));
                unvisited.push_back(pid);
            }
        }
    }
    found
}

/// The place of the process whose workers all the others are, if there is one.
pub fn server_among(processes: &[Running]) -> Option<usize> {
    let parents = os::parents();
    let pids = Vec::from_iter(processes.iter().map(|process| process.pid));
    pids.iter()
        .position(|pid| is_server_of(*pid, &pids, &parents))
}

/// Whether all other `pids` are descendants of `server` that run its program.
fn is_server_of(server: u32, pids: &[u32], parents: &[(u32, u32)]) -> bool {
    let is_worker_itself = parents
        .iter()
        .any(|(child, parent)| *child == server && pids.contains(parent));
    if is_worker_itself {
        return false;
    }
    let family = descendants(server, parents);
    let is_worker = |pid: u32| {
        let is_descendant = family.iter().any(|(descendant, _)| *descendant == pid);
        is_descendant && os::run_one_program(server, pid)
    };
    pids.iter().all(|pid| *pid == server || is_worker(*pid))
}

/// The tracked processes that this user may see.
pub fn tracked() -> Vec<Tracked> {
    let processes = os::process_ids()
        .filter(|pid| os::is_tracked(*pid))
        .filter_map(running);
    processes
        .map(|process| Tracked {
            recorder: os::recorder_of(process.pid),
            process,
        })
        .collect()
}
