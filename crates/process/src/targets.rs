//! Which process a user means.

use crate::os;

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
    Some(
        os::command_line(pid)?
            .first()?
            .rsplit(['/', '\\'])
            .next()?
            .into(),
    )
}

/// Each descendant of a process with its parent, which comes before it. `parents` has all processes so.
pub fn descendants(ancestor: u32, parents: &[(u32, u32)]) -> Vec<(u32, u32)> {
    let children = |parent: u32| {
        parents
            .iter()
            .copied()
            .filter(move |(pid, own)| *own == parent && *pid != ancestor)
    };
    let mut found: Vec<_> = children(ancestor).collect();
    let mut next = 0;
    while let Some(&(pid, _)) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

/// The place of the process whose workers all the others are, if there is one.
pub fn server_among(processes: &[Running]) -> Option<usize> {
    let parents = os::parents();
    let is_listed = |pid: u32| processes.iter().any(|process| process.pid == pid);
    let has_listed_parent = |pid: u32| {
        parents
            .iter()
            .any(|(child, parent)| *child == pid && is_listed(*parent))
    };
    processes.iter().position(|server| {
        if has_listed_parent(server.pid) {
            return false;
        }
        let family = descendants(server.pid, &parents);
        let is_worker = |pid: u32| {
            family.iter().any(|(own, _)| *own == pid) && os::run_one_program(server.pid, pid)
        };
        processes
            .iter()
            .all(|process| process.pid == server.pid || is_worker(process.pid))
    })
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
