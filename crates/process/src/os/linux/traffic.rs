//! What a process reads and writes. Only the kernel's own notes are read, so a file system that
//! hangs holds nothing up.
//!
//! Once the first thread has ended, only the others show the process's descriptors.

use super::procfs;
use super::trace::live_thread;
use procfs_core::process::{Io, Schedstat, Stat};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;

/// A program opens its input early, and so gets a low number.
const INPUT_DESCRIPTORS: u32 = 24;
/// How many descriptors are searched for a socket. A database opens its files before its port.
const SEARCHED_DESCRIPTORS: usize = 256;
/// `/proc/PID/stat` gives times in hundredths of a second.
const CLOCK_TICK_NANOSECONDS: u64 = 10_000_000;

/// How far the process is in the files that it has open only to read, by descriptor. Pipes and
/// sockets have no position.
pub fn read_positions(pid: u32) -> Vec<(u32, u64)> {
    let thread = live_thread(pid);
    (0..INPUT_DESCRIPTORS)
        .filter_map(|descriptor| Some((descriptor, read_position(thread, descriptor)?)))
        .collect()
}

fn read_position(thread: u32, descriptor: u32) -> Option<u64> {
    let notes = File::open(format!("/proc/{thread}/fdinfo/{descriptor}")).ok()?;
    // Only the first two lines are read: an epoll set goes on with one for each of its members.
    let mut lines = BufReader::new(notes).lines().map_while(Result::ok);
    let position: u64 = lines.next()?.strip_prefix("pos:")?.trim().parse().ok()?;
    let flags = i32::from_str_radix(lines.next()?.strip_prefix("flags:")?.trim(), 8).ok()?;
    let is_read_only = flags & libc::O_ACCMODE == libc::O_RDONLY;
    (position > 0 && is_read_only).then_some(position)
}

/// All that the process has written, to files and pipes alike.
pub fn bytes_written(pid: u32) -> Option<u64> {
    let counts: Io = procfs::parse(format!("/proc/{}/io", live_thread(pid)))?;
    Some(counts.wchar)
}

/// Whether it has a socket besides its standard streams. With very many descriptors, it is taken
/// to.
pub fn has_a_socket(pid: u32) -> bool {
    let others = procfs::entries(format!("/proc/{}/fd", live_thread(pid)))
        .filter(|entry| !matches!(procfs::number_of(entry), Some(0..=libc::STDERR_FILENO)));
    for (index, entry) in others.enumerate() {
        if index == SEARCHED_DESCRIPTORS {
            return true;
        }
        let target = entry.path().read_link().unwrap_or_default();
        if target.as_os_str().as_bytes().starts_with(b"socket:") {
            return true;
        }
    }
    false
}

/// The nanoseconds for which it had work to do: its threads' time on a processor, and in line for
/// one, so that a busy machine does not shorten it.
pub fn busy_time(pid: u32) -> Option<u64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?;
    let of_living = threads
        .flatten()
        .filter_map(|thread| procfs::parse::<Schedstat>(thread.path().join("schedstat")))
        .map(|times| times.sum_exec_runtime + times.run_delay)
        .fold(0, u64::saturating_add);
    // Only the process's own counts have the threads that are gone.
    let of_all = procfs::parse::<Stat>(format!("/proc/{pid}/stat"))
        .map_or(0, |stat| (stat.utime + stat.stime) * CLOCK_TICK_NANOSECONDS);
    Some(of_living.max(of_all))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::linux::process::has_ended;
    use std::io::{Seek, SeekFrom};
    use std::process::Command;

    /// Opens a socket, starts a second thread and ends the first. It is a program of its own, since
    /// a thread that a fork of the tests starts can deadlock in an emulator.
    const OUTLIVE_FIRST_THREAD: &str = "
import ctypes, socket, threading, time
sockets = socket.socketpair()
threading.Thread(target=time.sleep, args=[60]).start()
ctypes.CDLL(None).pthread_exit(None)
";

    #[test]
    fn descriptors_are_seen_after_the_first_thread_has_ended() {
        let mut input = File::open(std::env::current_exe().unwrap()).unwrap();
        input.seek(SeekFrom::Start(7)).unwrap();
        let mut child = Command::new("/usr/bin/python3")
            .args(["-c", OUTLIVE_FIRST_THREAD])
            .stdin(input)
            .spawn()
            .unwrap();
        while !has_ended(child.id()) {
            std::thread::yield_now();
        }
        let positions = read_positions(child.id());
        let has_a_socket = has_a_socket(child.id());
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(positions.first(), Some(&(0, 7)));
        assert!(has_a_socket);
    }
}
