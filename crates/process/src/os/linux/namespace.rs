//! Ids across PID namespaces. An agent knows only those of its process's own.

use super::process::Status;
use super::trace::thread_ids;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// A thread's id in its own namespace. Kernels before 4.1 do not tell.
pub fn inner_id(status: &Status) -> Option<u32> {
    status
        .get("NSpid")
        .or(status.get("Pid"))?
        .split('\t')
        .next_back()?
        .parse()
        .ok()
}

/// The id here of the thread that process `pid` calls `inner`.
pub fn outer_thread(pid: u32, inner: u32) -> u32 {
    /// The inner id of each thread of the latest process, so that not all are read for each.
    static KNOWN: Mutex<BTreeMap<(u32, u32), u32>> = Mutex::new(BTreeMap::new());
    let is_nested = Status::of(pid)
        .get("NSpid")
        .is_some_and(|ids| ids.contains('\t'));
    let Some(mut known) = KNOWN.lock().ok().filter(|_| is_nested) else {
        return inner;
    };
    let threads = thread_ids(pid).unwrap_or_default();
    known.retain(|(process, thread), _| *process == pid && threads.contains(thread));
    let is_it = |thread: &u32| {
        *known
            .entry((pid, *thread))
            .or_insert_with(|| inner_id(&Status::of(*thread)).unwrap_or(0))
            == inner
    };
    threads.into_iter().find(is_it).unwrap_or(0)
}

/// The lines of a process's mappings that show a ledger.
fn ledgers(pid: u32) -> Vec<String> {
    let text = super::process::read_of(pid, "maps").unwrap_or_default();
    String::from_utf8_lossy(&text)
        .lines()
        .filter(|line| line.contains(super::shared::LEDGER_NAME))
        .map(String::from)
        .collect()
}

/// The name of the thread that process `pid` calls `inner`.
pub fn agents_thread_name(pid: u32, inner: u32) -> Option<String> {
    super::process::thread_name(pid, outer_thread(pid, inner))
}

/// The child of process `parent` that calls itself `inner`. Several may be the first of a namespace
/// each. Then it is the newest that can be asking, because it has the parent's ledger.
pub(super) fn child(parent: u32, inner: u32) -> Option<(u32, Status)> {
    let check = |pid: u32| {
        let status = Status::of(pid);
        let is_child = status.get("PPid") == Some(&parent.to_string())
            && status.get("Tgid") == Some(&pid.to_string());
        (is_child && inner_id(&status) == Some(inner)).then_some((pid, status))
    };
    let listed = || {
        let read =
            |thread| std::fs::read_to_string(format!("/proc/{parent}/task/{thread}/children"));
        let lists: Vec<_> = thread_ids(parent)
            .ok()?
            .into_iter()
            .flat_map(read)
            .collect();
        // The newest is last.
        let children = lists
            .iter()
            .flat_map(|list| list.split_whitespace().rev().flat_map(str::parse));
        (!lists.is_empty()).then(|| children.collect::<Vec<u32>>())
    };
    check(inner).or_else(|| {
        let candidates = listed().unwrap_or_else(|| super::process::process_ids().collect());
        let theirs = ledgers(parent);
        let mut all = candidates.into_iter().filter_map(check);
        all.find(|(pid, _)| {
            inner != 1 || ledgers(*pid).iter().any(|ledger| theirs.contains(ledger))
        })
    })
}

/// Whether the process's next child would be in another namespace than itself.
pub fn has_unshared(pid: u32) -> bool {
    let [own, next] = ["pid", "pid_for_children"]
        .map(|name| format!("/proc/{}/ns/{name}", super::trace::live_thread(pid)));
    std::fs::symlink_metadata(&next).is_ok()
        && std::fs::read_link(own).ok() != std::fs::read_link(next).ok()
}
