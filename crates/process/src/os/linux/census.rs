//! The kernel's counters for each process, as the nearest things to perfmon's.

use super::limits::private_bytes;
use super::process::process_ids;
use super::trace::live_thread;
use crate::facts::Listed;

/// Places among the fields of `/proc/PID/stat` that follow the name.
const STATE: usize = 0;
const THREADS: usize = 17;
const START_TIME: usize = 19;
const VIRTUAL_BYTES: usize = 20;
const RESIDENT_PAGES: usize = 21;

/// `/proc` is read as it is asked about.
pub struct Census;

/// A process's name and the fields after it, unless it has ended or is a thread of the kernel.
fn stat(pid: u32) -> Option<(String, Vec<u64>)> {
    let (name, mut fields, is_alive) = stat_of_thread(pid)?;
    if is_alive || fields[THREADS] < 2 {
        return is_alive.then_some((name, fields));
    }
    // Its first thread has ended. Another has its memory, and a start of its own.
    let (_, other, is_alive) = stat_of_thread(live_thread(pid))?;
    [VIRTUAL_BYTES, RESIDENT_PAGES]
        .into_iter()
        .for_each(|place| fields[place] = other[place]);
    is_alive.then_some((name, fields))
}

/// The same for one thread, with whether that has any memory.
fn stat_of_thread(pid: u32) -> Option<(String, Vec<u64>, bool)> {
    let bytes = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<u64> = rest
        .split(' ')
        .map(|field| field.parse().unwrap_or(0))
        .collect();
    fields.get(RESIDENT_PAGES)?;
    let is_alive = rest.split(' ').nth(STATE) != Some("Z") && fields[VIRTUAL_BYTES] > 0;
    Some((name.into(), fields, is_alive))
}

/// Linux 6.2 and later give the count as the folder's size, and to every user.
fn descriptors(pid: u32) -> Option<u64> {
    let folder = format!("/proc/{pid}/fd");
    let listed = || Some(std::fs::read_dir(&folder).ok()?.count() as u64);
    Some(std::fs::metadata(&folder).ok()?.len())
        .filter(|count| *count > 0)
        .or_else(listed)
}

impl Census {
    /// Looks at the system as it is at this moment.
    pub fn take() -> Self {
        Census
    }

    /// Every process but this one.
    pub fn processes(&self) -> impl Iterator<Item = Listed> {
        process_ids().filter_map(|pid| {
            stat(pid).map(|(name, fields)| Listed {
                pid,
                started: fields[START_TIME],
                name,
            })
        })
    }

    /// A process's values, in the order of [`recording::Counter`]. `None` if it has ended.
    pub fn counters(&self, pid: u32) -> Option<[Option<u64>; 5]> {
        let (_, fields) = stat(pid)?;
        let resident = fields[RESIDENT_PAGES] * super::memory::page_size();
        Some([
            private_bytes(pid),
            Some(fields[VIRTUAL_BYTES]),
            Some(resident),
            descriptors(pid)
                .filter(|count| *count > 0)
                .or_else(|| descriptors(live_thread(pid))),
            Some(fields[THREADS]),
        ])
    }
}
