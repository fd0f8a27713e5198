//! Loads the agent into a running process, and turns it on and off.
//!
//! `attachable` says beforehand whether that can work. One thread is then stopped at a
//! `safe_point`, and made to create the agent's files and to call `dlopen` and the agent.

mod attachable;
mod safe_point;

pub use attachable::{check_attachable, is_ready, obstacle};
pub use safe_point::with_thread;

use super::borrow::Borrowed;
use super::exports::Exports;
use super::process::owns_ledger;
use super::remote::Remote;
use super::shared::{AGENT_NAME, Anonymous, LEDGER_NAME, SharedLedger, open_empty};
use super::trace::live_thread;
use super::{emulator, limits, maps, patching, seccomp};
use crate::agents::{Agents, Platform};
use crate::error::{AttachError, DetachError, Refusal};
use ledger::Header;
use safe_point::at_safe_point;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The agent declines to stop on a thread that is inside one of its hooks, which is rare.
const EJECT_TRIES: u32 = 20;

/// The address of one of the agent's functions, if it is loaded.
fn agent_function(remote: &Remote, pid: u32, name: &str) -> Option<u64> {
    let areas = maps::read(live_thread(pid)).ok()?;
    let code = areas
        .iter()
        .position(|area| area.is_agent() && area.executable)?;
    Exports::of(&remote.memory, &areas, code)?.get(name)
}

/// Has the thread close a descriptor that a failed step leaves. That step's error is the one to
/// tell.
fn discard(thread: &mut Borrowed, descriptor: u64) {
    let _ = thread.system_call(libc::SYS_close, &[descriptor]);
}

/// Has the thread make an anonymous file, and opens it here too. That works across users and
/// namespaces, where no path is common to both.
pub fn shared_file(pid: u32, thread: &mut Borrowed, name: &str) -> io::Result<(u64, File)> {
    let name = thread.put(format!("{name}\0").as_bytes())?;
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    let descriptor = thread
        .system_call(libc::SYS_memfd_create, &[name, flags.into()])
        .map_err(|error| io::Error::new(error.kind(), Refusal::NoMemfd(error)))?;
    let file =
        open_empty(live_thread(pid), descriptor).inspect_err(|_| discard(thread, descriptor))?;
    Ok((descriptor, file))
}

/// The path by which a thread opens one of its own descriptors, with a NUL.
fn path_of(descriptor: u64) -> String {
    // Linux before 3.17 has only the second, which fails once the first thread has ended.
    let own = if Path::new("/proc/thread-self").exists() {
        "thread-self"
    } else {
        "self"
    };
    // The odd spelling keeps the loader from taking a later library of the program's for this one.
    format!("/proc/{own}/./fd/{descriptor}\0")
}

/// Has the thread load the agent, whose file has the bytes of `library`.
fn load(remote: &Remote, pid: u32, thread: &mut Borrowed, library: &[u8]) -> io::Result<()> {
    // Before glibc 2.34, `dlopen` is in a library that the program may not have loaded.
    let dlopen = remote
        .libc
        .get("dlopen")
        .or_else(|| remote.libc.get("__libc_dlopen_mode"))
        .ok_or(io::ErrorKind::Unsupported)?;
    let (descriptor, file) = shared_file(pid, thread, AGENT_NAME)?;
    let loaded = Anonymous::adopt(file, |mut file| file.write_all(library)).and_then(|_| {
        let path = thread.put(path_of(descriptor).as_bytes())?;
        let flags = libc::RTLD_NOW | libc::RTLD_NODELETE;
        thread.call(dlopen, &[path, flags as u64])
    });
    let is_still_loading = matches!(&loaded, Err(error) if error.kind() == io::ErrorKind::TimedOut);
    if !is_still_loading {
        thread.system_call(libc::SYS_close, &[descriptor])?;
    }
    loaded
}

/// Tells the agent what the process's sandbox and its locked memory mean for it.
fn restrict(header: &Header, pid: u32, checked: &seccomp::Checked) {
    let uncaught = if checked.forbids_catching {
        u64::MAX
    } else {
        0
    };
    header.uncaught.fetch_or(uncaught, Release);
    let forbids_loading = checked.forbids_patching.into();
    header
        .mailbox
        .forbids_loading
        .store(forbids_loading, Release);
    let locks_memory = limits::locks_memory(pid).into();
    header.limits.locks_memory.store(locks_memory, Release);
}

/// Has the thread start the agent with a new ledger, and load it first unless an earlier attach
/// did.
fn start_agent(
    remote: &Remote,
    pid: u32,
    thread: &mut Borrowed,
    library: &[u8],
    instruct: &dyn Fn(&Header),
) -> io::Result<SharedLedger> {
    // Its threads are let go once the agent is there to finish their calls.
    let checked = seccomp::check(pid, Some(thread.thread)).map_err(io::Error::other)?;
    if agent_function(remote, pid, "unbury_attach").is_none() {
        load(remote, pid, thread, library)?;
    }
    let Some(attach) = agent_function(remote, pid, "unbury_attach") else {
        return Err(io::Error::other(Refusal::AgentNotLoaded));
    };
    let (descriptor, file) = shared_file(pid, thread, LEDGER_NAME)?;
    let shared = SharedLedger::adopt(file, pid).inspect_err(|_| discard(thread, descriptor))?;
    let header = shared.ledger().header();
    instruct(header);
    restrict(header, pid, &checked);
    thread.call(attach, &[descriptor])?;
    let has_table = header.layout.tables[0].load(Acquire) != 0;
    if !has_table {
        return Err(io::Error::other(Refusal::AgentNotStarted));
    }
    Ok(shared)
}

/// Starts tracking, and returns the ledger. `instruct` gets that before the agent does.
pub fn inject(
    pid: u32,
    agents: Agents,
    platform: Option<Platform>,
    instruct: &(dyn Fn(&Header) + Sync),
) -> Result<SharedLedger, AttachError> {
    let cannot = |why| AttachError::Cannot { pid, why };
    let library = agents.library(platform).map_err(|why| cannot(why.into()))?;
    seccomp::check_unread(pid).map_err(cannot)?;
    let shared = at_safe_point(pid, |remote, thread| {
        start_agent(remote, pid, thread, library, instruct)
    })
    .map_err(cannot)?;
    patching::write_jumps(pid, &shared);
    Ok(shared)
}

/// The ledger of an enabled service, which has all since its start. Only root can open it.
pub fn adopt(pid: u32) -> Option<SharedLedger> {
    let areas = maps::read(pid).ok()?;
    let ledger = areas
        .iter()
        .find(|area| area.is_ledger() && area.offset == 0)?;
    let range = &ledger.range;
    let path = format!("/proc/{pid}/map_files/{:x}-{:x}", range.start, range.end);
    let file = File::options().read(true).write(true).open(path).ok()?;
    // A child that it forked has the mapping too.
    if !owns_ledger(pid) {
        return None;
    }
    SharedLedger::take_over(file, pid)
}

fn stop_agent(remote: &Remote, pid: u32, thread: &mut Borrowed) -> io::Result<()> {
    match agent_function(remote, pid, "unbury_detach") {
        Some(detach) => thread.call(detach, &[]),
        None => Ok(()),
    }
}

fn has_ledger(pid: u32) -> bool {
    maps::read(live_thread(pid)).is_ok_and(|areas| areas.iter().any(|area| area.is_ledger()))
}

/// Stops tracking.
pub fn eject(pid: u32) -> Result<(), DetachError> {
    let cannot = |why| DetachError::Cannot { pid, why };
    if emulator::is_at_work(live_thread(pid)) {
        return Err(cannot(Refusal::Emulated));
    }
    for _ in 0..EJECT_TRIES {
        at_safe_point(pid, |remote, thread| stop_agent(remote, pid, thread)).map_err(cannot)?;
        if !has_ledger(pid) {
            break;
        }
    }
    Ok(())
}
