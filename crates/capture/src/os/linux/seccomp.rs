//! Whether a process's seccomp filters would kill it for the calls that an attach makes.

use super::arch;
use super::namespace::inner_id;
use super::process::Status;
use super::trace::{self, Traced};
use ledger::seccomp::{LOADING, TRACKING, fatal_call};
use libc::{
    __WCLONE, BPF_MAXINSNS, CLONE_FILES, CLONE_FS, SYS_clone, SYS_wait4, WNOHANG, ptrace, sock_filter,
};
use std::collections::BTreeMap;

const PTRACE_SECCOMP_GET_FILTER: trace::Request = 0x420c;

/// A thread's filters. Reading them takes `CAP_SYS_ADMIN`, and no filter on the reader.
fn read(pid: u32, thread: u32) -> Option<Vec<Vec<sock_filter>>> {
    let mut traced = Traced::seize(pid, thread).ok()??;
    traced.stopped()?;
    // This also has an interrupted call restarted.
    arch::position(traced.id).ok()?;
    let one = |index: usize| {
        let mut filter = vec![sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; BPF_MAXINSNS as usize];
        // SAFETY: the kernel writes one filter, and none is longer than the buffer.
        let len =
            unsafe { ptrace(PTRACE_SECCOMP_GET_FILTER, traced.id.as_raw(), index, filter.as_mut_ptr()) };
        filter.truncate(len.try_into().ok()?);
        Some(filter)
    };
    Some((0..).map_while(one).collect::<Vec<_>>()).filter(|filters| !filters.is_empty())
}

/// Kernels before 5.9 only say whether there are any.
fn filter_count(status: &Status) -> u32 {
    let is_filtered = status.get("Seccomp") == Some("2");
    status.get("Seccomp_filters").and_then(|count| count.parse().ok()).unwrap_or(is_filtered.into())
}

/// Whether so many filters came from a container's runtime or from systemd, whose filters are made
/// for any program. One that a program makes for itself allows only what that program calls.
fn is_general(pid: u32, count: u32) -> bool {
    let parent_of = |status: &Status| Some(Status::of(status.get("PPid")?.parse().ok()?));
    let depth = |status: &Status| status.get("NSpid").map(|ids| ids.split('\t').count());
    let line = std::iter::successors(Some(Status::of(pid)), parent_of);
    let first = line.take_while(|status| filter_count(status) >= count).last();
    count <= filter_count(&Status::of(std::process::id()))
        || first.is_some_and(|first| {
            parent_of(&first).is_some_and(|parent| {
                parent.get("Name") == Some("systemd") || depth(&parent) != depth(&first)
            })
        })
}

/// Whether the process may be made to copy itself. A filter may kill it for a call that it never makes,
/// but that of a container's first process is as a rule the runtime's, which allows any program to fork.
/// It may stop a thread for a moment, so call it as a tracer.
pub fn allows_copy(pid: u32) -> bool {
    let parent_of = |status: &Status| Some(Status::of(status.get("PPid")?.parse().ok()?));
    let count = filter_count(&Status::of(pid));
    let first =
        std::iter::successors(Some(Status::of(pid)), parent_of).find(|status| inner_id(status) == Some(1));
    let is_runtimes = |first: Status| count == 1 && filter_count(&first) == 1 && parent_of(&first).is_some();
    let lets_fork = || {
        let calls = [
            ("clone", SYS_clone, [CLONE_FILES | CLONE_FS, 1, 0, 0]),
            ("wait4", SYS_wait4, [1, 0, __WCLONE | WNOHANG, 0]),
        ];
        read(pid, trace::live_thread(pid))
            .is_none_or(|all| all.iter().all(|filter| fatal_call(filter, &calls).is_none()))
    };
    count == filter_count(&Status::of(std::process::id())) || first.is_some_and(is_runtimes) && lets_fork()
}

/// Why an attach might kill the process. It stops a thread for a moment, so call it as a tracer.
pub fn danger(pid: u32) -> Option<String> {
    let threads = trace::thread_ids(pid).ok()?.into_iter();
    let kinds: BTreeMap<_, _> = threads.rev().map(|id| (filter_count(&Status::of(id)), id)).collect();
    kinds.into_iter().filter(|(count, _)| *count > 0).find_map(|(count, thread)| match read(pid, thread) {
        Some(filters) => filters.iter().find_map(|filter| fatal_call(filter, LOADING).or(fatal_call(filter, TRACKING))).map(|call| {
            format!("its seccomp filter would kill it when the agent calls {call}; allow that call, or turn its sandbox off")
        }),
        None => (!is_general(pid, count)).then(|| {
            "it has a seccomp filter of its own, which may kill it for the agent's calls; run unbury as root outside any container, so that it can read the filter".into()
        }),
    })
}
