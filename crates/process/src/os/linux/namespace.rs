//! Ids across PID namespaces. An agent knows only those of its process's own.

use super::process::{Status, process_ids, read_of, thread_name};
use super::shared::LEDGER_NAME;
use super::trace::{live_thread, thread_ids};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// A thread's id in its own namespace. Kernels before 4.1 do not tell.
pub fn inner_id(status: &Status) -> Option<u32> {
    // Its id in each namespace, from the outermost.
    let ids = status.get("NSpid").or(status.get("Pid"))?;
    ids.split('\t').next_back()?.parse().ok()
}

/// The id here of the thread that process `pid` calls `inner`.
pub fn outer_thread(pid: u32, inner: u32) -> u32 {
    /// The inner id of each thread of the latest process, so that not all are read for each.
    static KNOWN: Mutex<BTreeMap<(u32, u32), u32>> = Mutex::new(BTreeMap::new());
    let is_nested = Status::of(pid)
        .get("NSpid")
        .is_some_and(|ids| ids.contains('\t'));
    if !is_nested {
        return inner;
    }
    let Ok(mut known) = KNOWN.lock() else {
        return inner;
    };
    let threads = thread_ids(pid).unwrap_or_default();
    known.retain(|(process, thread), _| *process == pid && threads.contains(thread));
    for thread in threads {
        let its_inner = known
            .entry((pid, thread))
            .or_insert_with(|| inner_id(&Status::of(thread)).unwrap_or(0));
        if *its_inner == inner {
            return thread;
        }
    }
    // No thread has this id.
    0
}

/// The lines of a process's mappings that show a ledger.
fn ledgers(pid: u32) -> Vec<String> {
    let text = read_of(pid, "maps").unwrap_or_default();
    String::from_utf8_lossy(&text)
        .lines()
        .filter(|line| line.contains(LEDGER_NAME))
        .map(String::from)
        .collect()
}

/// The name of the thread that process `pid` calls `inner`.
pub fn agents_thread_name(pid: u32, inner: u32) -> Option<String> {
    thread_name(pid, outer_thread(pid, inner))
}

/// A process's children, each thread's newest first. `None` if the kernel does not list them.
fn listed_children(parent: u32) -> Option<Vec<u32>> {
    let lists: Vec<String> = thread_ids(parent)
        .ok()?
        .into_iter()
        .flat_map(|thread| {
            std::fs::read_to_string(format!("/proc/{parent}/task/{thread}/children"))
        })
        .collect();
    if lists.is_empty() {
        return None;
    }
    let words = lists.iter().flat_map(|list| list.split_whitespace().rev());
    Some(words.flat_map(str::parse).collect())
}

/// The status of `pid`, if that is a child of `parent` and calls itself `inner`.
fn status_if_child(pid: u32, parent: u32, inner: u32) -> Option<Status> {
    let status = Status::of(pid);
    let is_child = status.get("PPid") == Some(&parent.to_string());
    let is_process = status.get("Tgid") == Some(&pid.to_string());
    (is_child && is_process && inner_id(&status) == Some(inner)).then_some(status)
}

/// The child of process `parent` that calls itself `inner`. Several may be the first of a namespace
/// each. Then it is the newest that can be asking, because it has the parent's ledger.
pub(super) fn child(parent: u32, inner: u32) -> Option<(u32, Status)> {
    // As a rule it is in unbury's namespace.
    if let Some(status) = status_if_child(inner, parent, inner) {
        return Some((inner, status));
    }
    let candidates = listed_children(parent).unwrap_or_else(|| process_ids().collect());
    let parents_ledgers = ledgers(parent);
    let is_first_of_namespace = inner == 1;
    for pid in candidates {
        let Some(status) = status_if_child(pid, parent, inner) else {
            continue;
        };
        if !is_first_of_namespace || ledgers(pid).iter().any(|one| parents_ledgers.contains(one)) {
            return Some((pid, status));
        }
    }
    None
}

/// Whether the process's next child would be in another namespace than itself.
pub fn has_unshared(pid: u32) -> bool {
    let thread = live_thread(pid);
    let own = format!("/proc/{thread}/ns/pid");
    let next = format!("/proc/{thread}/ns/pid_for_children");
    // Old kernels lack that link.
    std::fs::symlink_metadata(&next).is_ok()
        && std::fs::read_link(own).ok() != std::fs::read_link(next).ok()
}
