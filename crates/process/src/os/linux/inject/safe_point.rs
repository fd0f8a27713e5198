//! Finds a thread that can be borrowed without a deadlock.

use crate::error::Refusal;
use crate::os::linux::borrow::Borrowed;
use crate::os::linux::exports::Exports;
use crate::os::linux::remote::Remote;
use crate::os::linux::trace::{self, Position, Stop};
use crate::os::linux::traced::{Traced, Tracer};
use crate::os::linux::{arch, musl, sleep};
use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

/// How long to look for a thread that can be borrowed.
const SEARCH_TIME: Duration = Duration::from_secs(10);
/// How long the threads get to move on before they are tried again.
const SEARCH_STEP: Duration = Duration::from_micros(100);
/// A module that defines one of these has locks that `dlopen` needs.
const LOCK_OWNERS: [&str; 4] = ["malloc", "_r_debug", "pthread_create", "unbury_attach"];

/// Stops threads, one at a time, until one is at a `suitable` place, and lends it to `work`. The
/// others keep running, so they can release any lock that the work needs.
///
/// An error of the work that wraps a [`Refusal`] comes out as that.
pub fn with_thread<T>(
    pid: u32,
    remote: &Remote,
    mut suitable: impl FnMut(&Position) -> bool,
    work: impl FnOnce(&mut Borrowed) -> io::Result<T>,
) -> Result<T, Refusal> {
    let start = Instant::now();
    let mut tracer = Tracer::new(pid);
    while start.elapsed() < SEARCH_TIME {
        let mut any_alive = false;
        let mut ids = Vec::from_iter(trace::thread_ids(pid).unwrap_or_default());
        // Threads whose calls a stop would cut short are tried last.
        ids.sort_by_cached_key(|id| sleep::disturbance(*id));
        for id in ids {
            let seized = tracer
                .seize_one(id)
                .map_err(|error| trace::refusal(id, &error.desc()))?;
            let Some(mut traced) = seized else { continue };
            any_alive = true;
            let stop = traced
                .stopped()
                .ok_or(Refusal::StuckThread { thread: id })?;
            let Ok(position) = arch::position(traced.id) else {
                continue;
            };
            // A call that was cut short is a wait, wherever it was made. And only the agent can
            // finish it.
            let is_suitable = traced.needs_agent()
                || suitable(&position)
                || position.is_waiting && traced.is_finishing(position.address);
            if stop == Stop::Paused && is_suitable {
                return lend(remote, &mut traced, work);
            }
        }
        if !any_alive {
            return Err(Refusal::Ended);
        }
        std::thread::sleep(SEARCH_STEP);
    }
    Err(Refusal::NoSafePoint)
}

fn lend<T>(
    remote: &Remote,
    traced: &mut Traced,
    work: impl FnOnce(&mut Borrowed) -> io::Result<T>,
) -> Result<T, Refusal> {
    let outcome = Borrowed::new(remote, traced.id).and_then(|mut thread| work(&mut thread));
    match outcome {
        Ok(result) => Ok(result),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            // The thread is still in the call, and returns from it by itself.
            traced.leave_as_it_is();
            Err(Refusal::LoaderBusy)
        }
        Err(error) => Err(error.downcast().unwrap_or_else(Refusal::Failed)),
    }
}

/// As [`with_thread`], at a place where the thread holds none of the C library's locks: outside it,
/// or waiting in it for something that comes from outside.
pub fn at_safe_point<T: Send>(
    pid: u32,
    work: impl FnOnce(&Remote, &mut Borrowed) -> io::Result<T> + Send,
) -> Result<T, Refusal> {
    let borrow = || {
        let remote = Remote::open(trace::live_thread(pid))
            .map_err(|error| trace::refusal(pid, &error.kind()))?
            .ok_or(Refusal::NoCLibrary)?;
        let mut owns_locks = HashMap::new();
        let suitable = |position: &Position| is_safe(&remote, position, &mut owns_locks);
        with_thread(pid, &remote, suitable, |thread| work(&remote, thread))
    };
    trace::as_tracer(borrow).map_err(|error| Refusal::Failed(io::Error::other(error)))?
}

/// `owns_locks` remembers, by the index of an area, whether its module has such locks.
fn is_safe(remote: &Remote, position: &Position, owns_locks: &mut HashMap<usize, bool>) -> bool {
    let mut areas = remote.areas.iter();
    let Some(index) = areas.position(|area| area.range.contains(&position.address)) else {
        return false;
    };
    let area = &remote.areas[index];
    if area.is_libc() && remote.is_musl {
        return match position.awaited {
            Some(value) => musl::is_idle_wait(value),
            None => position.is_waiting,
        };
    }
    if area.is_libc() || area.is_libpthread() {
        return position.is_waiting;
    }
    // An allocator reads the clock with its locks held.
    if area.name == b"[vdso]" {
        return false;
    }
    let is_lock_owner = owns_locks.entry(index).or_insert_with(|| {
        let exports = Exports::of(&remote.memory, &remote.areas, index);
        exports.is_some_and(|exports| LOCK_OWNERS.iter().any(|name| exports.get(name).is_some()))
    });
    !*is_lock_owner
}
