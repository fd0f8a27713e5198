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
    Some(Running { pid, command: os::command_line(pid)? })
}

/// The processes that `target`, an id or a program's name, stands for.
pub fn matching(target: &str) -> Vec<Running> {
    match target.parse() {
        Ok(pid) => os::process_of(pid).and_then(running).into_iter().collect(),
        Err(_) => os::process_ids().filter(|pid| os::is_named(*pid, target)).filter_map(running).collect(),
    }
}

/// The tracked processes that this user may see.
pub fn tracked() -> Vec<Tracked> {
    let processes = os::process_ids().filter(|pid| os::is_tracked(*pid)).filter_map(running);
    processes.map(|process| Tracked { recorder: os::recorder_of(process.pid), process }).collect()
}
