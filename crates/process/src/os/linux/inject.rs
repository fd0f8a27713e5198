//! Loads the agent into a running process, and turns it on and off.

use super::arch;
use super::borrow::Borrowed;
use super::container::Root;
use super::exports::Exports;
use super::process::{has_ended, status_field};
use super::remote::Remote;
use super::shared::{AGENT_NAME, Anonymous, LEDGER_NAME, SharedLedger, open_empty};
use super::trace::{self, Position, Stop, live_thread};
use super::traced::Tracer;
use super::{maps, musl, seccomp, sleep};
use crate::agents::{Agents, Platform};
use crate::program::Program;
use ledger::Header;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

/// How long to look for a thread that can be borrowed.
const SEARCH_TIME: Duration = Duration::from_secs(10);
/// The agent declines to stop on a thread that is inside one of its hooks, which is rare.
const EJECT_TRIES: u32 = 20;
/// A module that defines one of these has locks that `dlopen` needs.
const LOCK_OWNERS: [&str; 4] = ["malloc", "_r_debug", "pthread_create", "unbury_attach"];

const NO_PROC: &str = "its root folder has no /proc, through which it loads the agent; mount one there, as `mount -t proc proc ROOT/proc` does";

/// Why a thread of the process cannot be borrowed at all.
pub fn obstacle(pid: u32) -> Option<&'static str> {
    if status_field(pid, "x86_Thread_features").is_some_and(|features| features.contains("shstk")) {
        Some("it uses a hardware shadow stack; start it under `unbury run` instead")
    } else {
        (status_field(pid, "Seccomp").as_deref() == Some("1"))
            .then_some("it runs in strict seccomp mode, where it cannot load anything")
    }
}

/// Checks, without touching the process, that the agent can go into it.
pub fn check_attachable(pid: u32) -> Result<Program, String> {
    let cannot = |why: &str| format!("cannot attach to process {pid}: {why}");
    let thread = live_thread(pid);
    if has_ended(thread) {
        return Err(cannot("it has ended"));
    }
    if pid == std::process::id() {
        return Err(cannot("that is unbury itself"));
    }
    // The kernel lets this be opened by exactly those who may trace the process.
    File::open(format!("/proc/{thread}/mem"))
        .map_err(|error| cannot(&trace::refusal(pid, &error.kind())))?;
    if status_field(thread, "TracerPid").is_some_and(|tracer| tracer != "0")
        && super::socket::recorder_of(pid).is_none()
    {
        return Err(cannot(&trace::refusal(thread, &"traced")));
    }
    if super::emulator::is_at_work(thread) && !super::process::is_tracked(pid) {
        return Err(cannot(
            "it is an emulator, whose program cannot be entered from outside; start it under `unbury run`",
        ));
    }
    let program = Program::running(thread);
    match (&program.obstacle, obstacle(thread)) {
        (Some(spot), _) => Err(cannot(&spot.message)),
        (_, Some(why)) => Err(cannot(why)),
        _ if Root::kept(pid).is_some_and(|root| !root.has_proc()) => Err(cannot(NO_PROC)),
        _ => Ok(program),
    }
}

/// Whether a process that has just appeared has got far enough to be attached to.
pub fn is_ready(pid: u32) -> bool {
    maps::read(pid).map_or(true, |areas| {
        areas.iter().any(|area| area.executable && area.is_libc())
    }) || Program::running(pid).obstacle.is_some()
}

/// Stops threads, one at a time, until one is at a `suitable` place, and lends it to `work`. The
/// others keep running, so they can release any lock that the work needs.
pub fn with_thread<T>(
    pid: u32,
    remote: &Remote,
    mut suitable: impl FnMut(&Position) -> bool,
    work: impl FnOnce(&mut Borrowed) -> io::Result<T>,
) -> Result<T, String> {
    let start = Instant::now();
    let mut tracer = Tracer::new(pid);
    while start.elapsed() < SEARCH_TIME {
        let mut any_alive = false;
        let mut ids = Vec::from_iter(trace::thread_ids(pid).unwrap_or_default());
        ids.sort_by_cached_key(|id| sleep::disturbance(*id));
        for id in ids {
            let seized = tracer
                .seize_one(id)
                .map_err(|error| trace::refusal(id, &error.desc()))?;
            let Some(mut traced) = seized else { continue };
            any_alive = true;
            let stop = traced
                .stopped()
                .ok_or_else(|| format!("its thread {id} is stuck in the kernel"))?;
            let Ok(position) = arch::position(traced.id) else {
                continue;
            };
            // A call that was cut short is a wait, wherever it was made. And only the agent can finish it.
            let is_suitable = traced.needs_agent()
                || suitable(&position)
                || position.is_waiting && traced.is_finishing(position.address);
            if stop == Stop::Paused && is_suitable {
                return match Borrowed::new(remote, traced.id)
                    .and_then(|mut thread| work(&mut thread))
                {
                    Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                        traced.leave_as_it_is();
                        Err("it did not finish loading in time, as when another thread holds the loader's lock; try again".into())
                    }
                    result => result.map_err(|error| error.to_string()),
                };
            }
        }
        if !any_alive {
            return Err("it has ended".into());
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    Err("none of its threads came to a safe point outside the C library; try again".into())
}

/// As [`with_thread`], at a place where the thread holds none of the C library's locks: outside it,
/// or waiting in it for something that comes from outside.
fn at_safe_point<T: Send>(
    pid: u32,
    work: impl FnOnce(&Remote, &mut Borrowed) -> io::Result<T> + Send,
) -> Result<T, String> {
    let borrow = || {
        let remote =
            Remote::open(live_thread(pid)).map_err(|error| trace::refusal(pid, &error.kind()))?;
        let remote = remote
            .ok_or("it has loaded neither glibc nor musl, and unbury's agent needs one of them")?;
        let mut owns_locks = HashMap::new();
        let is_safe = |position: &Position| {
            let Some(index) = remote
                .areas
                .iter()
                .position(|area| area.range.contains(&position.address))
            else {
                return false;
            };
            let exports = || Exports::of(&remote.memory, &remote.areas, index);
            let defines = |names: &[&str]| {
                exports()
                    .is_some_and(|exports| names.iter().any(|name| exports.get(name).is_some()))
            };
            match &remote.areas[index] {
                area if area.is_libc() && remote.is_musl => position
                    .awaited
                    .map_or(position.is_waiting, musl::is_idle_wait),
                area if area.is_libc() || area.is_libpthread() => position.is_waiting,
                // An allocator reads the clock with its locks held.
                area if area.name == b"[vdso]" => false,
                _ => !*owns_locks
                    .entry(index)
                    .or_insert_with(|| defines(&LOCK_OWNERS)),
            }
        };
        with_thread(pid, &remote, is_safe, |thread| work(&remote, thread))
    };
    trace::as_tracer(borrow)?
}

/// The address of one of the agent's functions, if it is loaded.
fn agent_function(remote: &Remote, pid: u32, name: &str) -> Option<u64> {
    let areas = maps::read(live_thread(pid)).ok()?;
    Exports::of(
        &remote.memory,
        &areas,
        areas
            .iter()
            .position(|area| area.is_agent() && area.executable)?,
    )?
    .get(name)
}

/// Has the thread make an anonymous file, and opens it here too. That works across users and
/// namespaces, where no path is common to both.
pub fn shared_file(pid: u32, thread: &mut Borrowed, name: &str) -> io::Result<(u64, File)> {
    let name = thread.put(format!("{name}\0").as_bytes())?;
    let descriptor = thread
        .system_call(libc::SYS_memfd_create, &[name, (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING).into()])
        .map_err(|error| io::Error::new(error.kind(), format!("it could not call memfd_create ({}); that takes Linux 3.17, and a sandbox that allows it", crate::error::cause(&error))))?;
    open_empty(live_thread(pid), descriptor)
        .map(|file| (descriptor, file))
        .inspect_err(|_| _ = thread.system_call(libc::SYS_close, &[descriptor]))
}

fn load(remote: &Remote, pid: u32, thread: &mut Borrowed, library: &[u8]) -> io::Result<()> {
    let dlopen = remote
        .libc
        .get("dlopen")
        .or_else(|| remote.libc.get("__libc_dlopen_mode"))
        .ok_or(io::ErrorKind::Unsupported)?;
    let (descriptor, file) = shared_file(pid, thread, AGENT_NAME)?;
    let loaded = Anonymous::adopt(file, |mut file| file.write_all(library)).and_then(|_| {
        // The odd spelling keeps the loader from taking a later library of the program's for this one.
        // Linux before 3.17 has only the second, which fails once the first thread has ended.
        let own = if std::path::Path::new("/proc/thread-self").exists() {
            "thread-self"
        } else {
            "self"
        };
        let path = thread.put(format!("/proc/{own}/./fd/{descriptor}\0").as_bytes())?;
        thread.call(
            dlopen,
            &[path, (libc::RTLD_NOW | libc::RTLD_NODELETE) as u64],
        )
    });
    if !loaded
        .as_ref()
        .is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
    {
        thread.system_call(libc::SYS_close, &[descriptor])?;
    }
    loaded
}

/// Starts tracking, and returns the ledger. `instruct` gets that before the agent does.
pub fn inject(
    pid: u32,
    agents: Agents,
    platform: Option<Platform>,
    instruct: &(dyn Fn(&Header) + Sync),
) -> Result<SharedLedger, String> {
    let library = agents
        .library(platform)
        .map_err(|why| format!("cannot attach to process {pid}: {why}"))?;
    let attach = |remote: &Remote, thread: &mut Borrowed| {
        // Its threads are let go once the agent is there to finish their calls.
        let checked = seccomp::check(pid, Some(thread.thread)).map_err(io::Error::other)?;
        if agent_function(remote, pid, "unbury_attach").is_none() {
            load(remote, pid, thread, library)?;
        }
        let function = agent_function(remote, pid, "unbury_attach");
        let function = function.ok_or_else(|| io::Error::other("it could not load the agent, which takes a /proc in its root folder and the right to load libraries"))?;
        let (descriptor, file) = shared_file(pid, thread, LEDGER_NAME)?;
        let shared = SharedLedger::adopt(file, pid)
            .inspect_err(|_| _ = thread.system_call(libc::SYS_close, &[descriptor]))?;
        let header = shared.ledger().header();
        instruct(header);
        header.uncaught.fetch_or(
            if checked.forbids_catching {
                u64::MAX
            } else {
                0
            },
            Release,
        );
        header
            .mailbox
            .forbids_loading
            .store(checked.forbids_patching.into(), Release);
        header
            .limits
            .locks_memory
            .store(super::limits::locks_memory(pid).into(), Release);
        thread.call(function, &[descriptor])?;
        match shared.ledger().header().layout.tables[0].load(Acquire) {
            0 => Err(io::Error::other(
                "the agent did not start: it is out of address space, or another release's agent is in it",
            )),
            _ => Ok(shared),
        }
    };
    let shared = seccomp::check_unread(pid)
        .and_then(|()| at_safe_point(pid, attach))
        .map_err(|why| format!("cannot attach to process {pid}: {why}"))?;
    super::patching::write_jumps(pid, &shared);
    Ok(shared)
}

/// The ledger of an enabled service, which has all since its start. Only root can open it.
pub fn adopt(pid: u32) -> Option<SharedLedger> {
    let areas = maps::read(pid).ok()?;
    let range = &areas
        .iter()
        .find(|area| area.is_ledger() && area.offset == 0)?
        .range;
    let path = format!("/proc/{pid}/map_files/{:x}-{:x}", range.start, range.end);
    let file = File::options().read(true).write(true).open(path).ok()?;
    // A child that it forked has the mapping too.
    super::process::owns_ledger(pid).then(|| SharedLedger::take_over(file, pid))?
}

/// Stops tracking.
pub fn eject(pid: u32) -> Result<(), String> {
    if super::emulator::is_at_work(live_thread(pid)) {
        return Err(format!(
            "cannot detach from process {pid}: it runs in an emulator, so the agent stays until it ends"
        ));
    }
    let detach = |remote: &Remote, thread: &mut Borrowed| {
        agent_function(remote, pid, "unbury_detach")
            .map_or(Ok(()), |function| thread.call(function, &[]))
    };
    let has_ledger = || {
        maps::read(live_thread(pid)).is_ok_and(|areas| areas.iter().any(|area| area.is_ledger()))
    };
    for _ in 0..EJECT_TRIES {
        at_safe_point(pid, detach)
            .map_err(|why| format!("cannot detach from process {pid}: {why}"))?;
        if !has_ledger() {
            break;
        }
    }
    Ok(())
}
