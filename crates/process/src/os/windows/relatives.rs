//! Which processes belong together.

use super::census::Census;
use super::follow::HELPERS;
use super::{program, toolhelp};
use std::collections::HashMap;

/// Each process, and then its parent. The system's helpers are left out.
pub fn parents() -> Vec<(u32, u32)> {
    let listed: HashMap<_, _> = Census::take()
        .processes()
        .map(|process| (process.pid, process))
        .collect();
    let is_child = |(child, parent): &(u32, u32)| {
        let Some((child, parent)) = listed.get(child).zip(listed.get(parent)) else {
            return false;
        };
        let is_helper = HELPERS
            .iter()
            .any(|helper| child.name.eq_ignore_ascii_case(&format!("{helper}.exe")));
        // A process keeps its parent's id when that has ended, and a later one may have it.
        parent.started <= child.started && !is_helper
    };
    toolhelp::parents().into_iter().filter(is_child).collect()
}

/// Whether two processes run the same file.
pub fn run_one_program(a: u32, b: u32) -> bool {
    match (program::path_of_id(a), program::path_of_id(b)) {
        (Some(first), Some(second)) => first.eq_ignore_ascii_case(&second),
        _ => false,
    }
}

/// A child that its parent's agent is about to tell of is suspended, and has loaded nothing yet.
pub fn is_being_followed(pid: u32) -> bool {
    !super::inject::is_ready(pid)
}
