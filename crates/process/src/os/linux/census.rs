//! The kernel's counters for each process, as the nearest things to perfmon's.

use super::limits::private_bytes;
use super::memory::page_size;
use super::process::process_ids;
use super::procfs;
use super::trace::live_thread;
use crate::facts::Listed;
use procfs_core::process::Stat;

/// `/proc` is read as it is asked about.
pub struct Census;

/// The figures of a process, unless it has ended or is a thread of the kernel.
fn stat(pid: u32) -> Option<Stat> {
    let mut stat = stat_of_thread(pid)?;
    if has_memory(&stat) {
        return Some(stat);
    }
    if stat.num_threads < 2 {
        return None;
    }
    // Its first thread has ended. Another has its memory, and a start of its own.
    let other = stat_of_thread(live_thread(pid)).filter(has_memory)?;
    stat.vsize = other.vsize;
    stat.rss = other.rss;
    Some(stat)
}

fn stat_of_thread(thread: u32) -> Option<Stat> {
    procfs::parse(format!("/proc/{thread}/stat"))
}

fn has_memory(thread: &Stat) -> bool {
    thread.state != 'Z' && thread.vsize > 0
}

fn descriptors(pid: u32) -> Option<u64> {
    let folder = format!("/proc/{pid}/fd");
    // Linux 6.2 and later give the count as the folder's size, and to every user.
    match std::fs::metadata(&folder).ok()?.len() {
        0 => Some(std::fs::read_dir(&folder).ok()?.count() as u64),
        count => Some(count),
    }
}

impl Census {
    /// Looks at the system as it is at this moment.
    pub fn take() -> Self {
        Census
    }

    /// Every process but this one.
    pub fn processes(&self) -> impl Iterator<Item = Listed> {
        process_ids().filter_map(|pid| {
            let stat = stat(pid)?;
            Some(Listed {
                pid,
                started: stat.starttime,
                name: stat.comm,
            })
        })
    }

    /// A process's values, in the order of [`recording::Counter`]. `None` if it has ended.
    pub fn counters(&self, pid: u32) -> Option<[Option<u64>; 5]> {
        let stat = stat(pid)?;
        let private = private_bytes(pid);
        // A first thread that has ended shows none.
        let descriptors = descriptors(pid)
            .filter(|count| *count > 0)
            .or_else(|| descriptors(live_thread(pid)));
        Some([
            private,
            Some(stat.vsize),
            Some(stat.rss * page_size()),
            descriptors,
            Some(stat.num_threads as u64),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::linux::process::{Status, has_ended};

    #[test]
    fn a_name_may_hold_parentheses_newlines_and_any_bytes() {
        let named = std::thread::spawn(|| {
            nix::sys::prctl::set_name(c"a) Z (\n\xff ").unwrap();
            let id = nix::unistd::gettid().as_raw() as u32;
            assert_eq!(stat(id).unwrap().comm, "a) Z (\n\u{fffd} ");
            assert!(!has_ended(id));
            assert_eq!(Status::of(id).get("Pid"), Some(id.to_string().as_str()));
        });
        named.join().unwrap();
    }
}
