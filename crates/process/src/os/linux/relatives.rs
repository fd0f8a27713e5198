//! Which processes belong together.

use super::files::{Identity, identity};
use super::process::{executable, owns_ledger, process_ids};
use super::{maps, procfs};
use procfs_core::process::Stat;

/// Each process, and then its parent.
pub fn parents() -> Vec<(u32, u32)> {
    process_ids()
        .filter_map(|pid| {
            let stat: Stat = procfs::parse(format!("/proc/{pid}/stat"))?;
            Some((pid, stat.ppid as u32))
        })
        .collect()
}

fn program_of(pid: u32) -> Option<Identity> {
    identity(executable(pid).metadata())
}

/// Whether two processes run the very same file, even if that has been replaced since.
pub fn run_one_program(a: u32, b: u32) -> bool {
    program_of(a).is_some_and(|first| Some(first) == program_of(b))
}

/// Whether a process has a ledger of its parent's, as a child has until it gets its own.
pub fn is_being_followed(pid: u32) -> bool {
    maps::read(pid).is_ok_and(|areas| areas.iter().any(|area| area.is_ledger()))
        && !owns_ledger(pid)
}
