//! Which processes belong together.

use super::container::identity;
use super::maps;
use super::process::{executable, owns_ledger, process_ids, stat_field};

/// The field of `/proc/PID/stat`.
const PARENT: usize = 4;

/// Each process, and then its parent.
pub fn parents() -> Vec<(u32, u32)> {
    process_ids()
        .filter_map(|pid| Some((pid, stat_field(pid, PARENT)?.parse().ok()?)))
        .collect()
}

/// Whether two processes run the very same file, even if that has been replaced since.
pub fn run_one_program(a: u32, b: u32) -> bool {
    let file = |pid| identity(executable(pid).metadata());
    file(a).is_some_and(|first| Some(first) == file(b))
}

/// Whether a process has a ledger of its parent's, as a child has until it gets its own.
pub fn is_being_followed(pid: u32) -> bool {
    maps::read(pid).is_ok_and(|areas| areas.iter().any(|area| area.is_ledger()))
        && !owns_ledger(pid)
}
