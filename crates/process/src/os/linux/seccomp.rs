//! Whether a process's seccomp filters would kill it for the calls that an attach or a stop makes
//! it make.

use super::namespace::inner_id;
use super::process::Status;
use super::traced::{Traced, Tracer};
use super::{limits, sleep, trace};
use crate::error::Refusal;
use ledger::seccomp::{
    INJECTING, LOADING, PATCHING, RESTART, RESUMING, allows, allows_catching, fatal_call,
    fatal_in_tracking,
};
use libc::{
    __WCLONE, BPF_MAXINSNS, CLONE_FILES, CLONE_FS, SYS_clone, SYS_wait4, WNOHANG, ptrace,
    sock_filter,
};
use nix::unistd::Pid;
use std::collections::BTreeMap;

const PTRACE_SECCOMP_GET_FILTER: trace::Request = 0x420c;

/// Reading filters takes `CAP_SYS_ADMIN`, and no filter on the reader.
fn may_read() -> bool {
    const CAP_SYS_ADMIN: u32 = 21;
    trace::has_capability(CAP_SYS_ADMIN) && filters_on(std::process::id()) == 0
}

/// A stopped thread's filter with this index, if there is one and it may be read.
fn read_one(thread: Pid, index: usize) -> Option<Vec<sock_filter>> {
    let blank = sock_filter {
        code: 0,
        jt: 0,
        jf: 0,
        k: 0,
    };
    let mut filter = vec![blank; BPF_MAXINSNS as usize];
    let buffer = filter.as_mut_ptr();
    // SAFETY: the kernel writes one filter, and none is longer than the buffer.
    let len = unsafe { ptrace(PTRACE_SECCOMP_GET_FILTER, thread.as_raw(), index, buffer) };
    filter.truncate(len.try_into().ok()?);
    Some(filter)
}

/// A stopped thread's filters, if any can be read.
fn read(thread: Pid) -> Option<Vec<Vec<sock_filter>>> {
    let filters: Vec<_> = (0..).map_while(|index| read_one(thread, index)).collect();
    (!filters.is_empty()).then_some(filters)
}

/// Stops a thread, if its filters could then be read.
fn stop(pid: u32, thread: u32) -> Option<Traced> {
    if !may_read() {
        return None;
    }
    let mut traced = Tracer::new(pid).seize_one(thread).ok().flatten()?;
    traced.stopped()?;
    Some(traced)
}

/// Kernels before 5.9 only say whether there are any.
fn filter_count(status: &Status) -> u32 {
    let is_filtered = status.get("Seccomp") == Some("2");
    status
        .get("Seccomp_filters")
        .and_then(|count| count.parse().ok())
        .unwrap_or(is_filtered.into())
}

/// How many filters a thread has.
fn filters_on(thread: u32) -> u32 {
    filter_count(&Status::of(thread))
}

fn parent_of(status: &Status) -> Option<Status> {
    Some(Status::of(status.get("PPid")?.parse().ok()?))
}

/// A process, and then its ancestors.
fn lineage(pid: u32) -> impl Iterator<Item = Status> {
    std::iter::successors(Some(Status::of(pid)), parent_of)
}

/// In how many nested namespaces a process has an id.
fn namespace_depth(status: &Status) -> Option<usize> {
    Some(status.get("NSpid")?.split('\t').count())
}

/// Whether so many filters came from a container's runtime or from systemd, whose filters are made
/// for any program. One that a program makes for itself allows only what that program calls.
fn is_general(pid: u32, count: u32) -> bool {
    // unbury runs under as many, and so in the same container.
    if count <= filters_on(std::process::id()) {
        return true;
    }
    let with_all = lineage(pid).take_while(|status| filter_count(status) >= count);
    let Some(first) = with_all.last() else {
        return false;
    };
    let Some(parent) = parent_of(&first) else {
        return false;
    };
    let is_service = parent.get("Name") == Some("systemd");
    let begins_container = namespace_depth(&parent) != namespace_depth(&first);
    is_service || begins_container
}

/// Whether the process may be made to copy itself. A filter may kill it for a call that it never
/// makes, but that of a container's first process is as a rule the runtime's, which allows any
/// program to fork. It may stop a thread for a moment, so call it as a tracer.
pub fn allows_copy(pid: u32) -> bool {
    let count = filters_on(pid);
    if count == filters_on(std::process::id()) {
        return true;
    }
    let Some(first) = lineage(pid).find(|status| inner_id(status) == Some(1)) else {
        return false;
    };
    let is_runtimes = count == 1 && filter_count(&first) == 1 && parent_of(&first).is_some();
    is_runtimes && !is_known_to_forbid_copy(pid)
}

/// Whether the process's filters can be read, and would kill it for making and reaping its copy.
fn is_known_to_forbid_copy(pid: u32) -> bool {
    let calls = [
        ("clone", SYS_clone, [CLONE_FILES | CLONE_FS, 1, 0, 0]),
        ("wait4", SYS_wait4, [1, 0, __WCLONE | WNOHANG, 0]),
    ];
    let filters = stop(pid, trace::live_thread(pid)).and_then(|traced| read(traced.id));
    let mut filters = filters.iter().flatten();
    filters.any(|filter| fatal_call(filter, &calls).is_some())
}

/// Whether each of a stopped thread's filters `is_harmless`, or if they cannot be read, is a
/// general one.
fn all_filters(pid: u32, thread: Pid, is_harmless: impl Fn(&[sock_filter]) -> bool) -> bool {
    match filters_on(thread.as_raw() as u32) {
        0 => true,
        count => match read(thread) {
            Some(filters) => filters.iter().all(|filter| is_harmless(filter)),
            None => is_general(pid, count),
        },
    }
}

/// Whether the agent may finish a call for a stopped thread.
pub fn allows_resuming(pid: u32, thread: Pid) -> bool {
    all_filters(pid, thread, |filter| fatal_call(filter, RESUMING).is_none())
}

/// Whether the kernel may go on with a stopped thread's sleep in its usual way.
pub fn allows_restart(pid: u32, thread: Pid) -> bool {
    all_filters(pid, thread, |filter| allows(filter, &RESTART))
}

/// For each number of filters that threads have, the one of them that a stop disturbs least.
fn kinds(pid: u32) -> BTreeMap<u32, u32> {
    let threads = trace::thread_ids(pid).unwrap_or_default().into_iter();
    let mut filtered: Vec<_> = threads
        .map(|id| (filters_on(id), id))
        .filter(|(count, _)| *count > 0)
        .collect();
    // Of those with one count, the map keeps the last.
    filtered.sort_by_cached_key(|(_, id)| std::cmp::Reverse(sleep::disturbance(*id)));
    filtered.into_iter().collect()
}

/// Says why an attach might kill the process, if that is clear without stopping any thread.
pub fn check_unread(pid: u32) -> Result<(), Refusal> {
    if may_read() || kinds(pid).into_keys().all(|count| is_general(pid, count)) {
        Ok(())
    } else {
        Err(Refusal::UnreadableFilter)
    }
}

/// What an attach must heed.
#[derive(Default)]
pub struct Checked {
    /// The threads that had to be stopped, and whose calls only the agent can finish.
    pub held: Vec<Traced>,
    /// What the agent can do without, and must.
    pub forbids_catching: bool,
    pub forbids_patching: bool,
}

/// Says why an attach might kill the process. Call it as a tracer, with any thread that is
/// `stopped` already.
pub fn check(pid: u32, stopped: Option<Pid>) -> Result<Checked, Refusal> {
    let mut checked = Checked::default();
    for (count, thread) in kinds(pid) {
        let at_hand = stopped.filter(|id| filters_on(id.as_raw() as u32) == count);
        let traced = match at_hand {
            Some(_) => None,
            None => stop(pid, thread),
        };
        let readable = at_hand.or(traced.as_ref().map(|traced| traced.id));
        let filters = readable.and_then(read);
        checked.held.extend(traced.filter(Traced::needs_agent));
        let Some(filters) = filters else {
            if !is_general(pid, count) {
                return Err(Refusal::UnreadableFilter);
            }
            continue;
        };
        let locks_memory = limits::locks_memory(pid);
        let fatal = |filter: &Vec<sock_filter>| {
            let loading = fatal_call(filter, INJECTING).or(fatal_call(filter, LOADING));
            loading.or_else(|| fatal_in_tracking(filter, locks_memory))
        };
        if let Some(call) = filters.iter().find_map(fatal) {
            return Err(Refusal::FatalFilter { call });
        }
        for filter in &filters {
            checked.forbids_catching |= !allows_catching(filter);
            checked.forbids_patching |= fatal_call(filter, PATCHING).is_some();
        }
    }
    Ok(checked)
}
