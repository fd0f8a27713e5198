//! What a process reads and writes. Only the kernel's own notes are read, so a file system that hangs
//! holds nothing up.

use super::process::stat_field;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

/// A program opens its input early, and so gets a low number.
const DESCRIPTORS: u32 = 24;

/// How far the process is in the files that it has open only to read, by descriptor. Pipes and sockets
/// have no position.
pub fn read_positions(pid: u32) -> Vec<(u32, u64)> {
    let position = |descriptor: u32| {
        let notes = BufReader::new(File::open(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?);
        let mut lines = notes.lines().map_while(Result::ok);
        let position: u64 = lines.next()?.strip_prefix("pos:")?.trim().parse().ok()?;
        let flags = i32::from_str_radix(lines.next()?.strip_prefix("flags:")?.trim(), 8).ok()?;
        (position > 0 && flags & libc::O_ACCMODE == libc::O_RDONLY)
            .then_some((descriptor, position))
    };
    (0..DESCRIPTORS).filter_map(position).collect()
}

/// All that the process has written, to files and pipes alike.
pub fn bytes_written(pid: u32) -> Option<u64> {
    let counts = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    counts
        .lines()
        .find_map(|line| line.strip_prefix("wchar:"))?
        .trim()
        .parse()
        .ok()
}

/// Whether it has a socket besides its standard streams. With very many descriptors, it is taken to.
pub fn has_a_socket(pid: u32) -> bool {
    // A database opens its files before its port.
    const MANY: usize = 256;
    let entries = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten();
    let others = entries.filter(|entry| {
        !["0", "1", "2"]
            .iter()
            .any(|stream| entry.file_name() == *stream)
    });
    let is_socket = |target: PathBuf| {
        target
            .as_os_str()
            .as_encoded_bytes()
            .starts_with(b"socket:")
    };
    others
        .enumerate()
        .any(|(index, entry)| index == MANY || fs::read_link(entry.path()).is_ok_and(is_socket))
}

/// The nanoseconds for which it had work to do: its threads' time on a processor, and in line for
/// one, so that a busy machine does not shorten it.
pub fn busy_time(pid: u32) -> Option<u64> {
    let of_thread = |folder: PathBuf| {
        let counts = fs::read_to_string(folder.join("schedstat")).ok()?;
        Some(
            counts
                .split(' ')
                .take(2)
                .filter_map(|count| count.parse::<u64>().ok())
                .sum::<u64>(),
        )
    };
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let of_living = threads
        .filter_map(|thread| of_thread(thread.path()))
        .fold(0, u64::saturating_add);
    // Only the process's own counts have the threads that are gone: user and system time, in hundredths of a second.
    let hundredths: u64 = [14, 15]
        .iter()
        .filter_map(|field| stat_field(pid, *field)?.parse::<u64>().ok())
        .sum();
    Some(of_living.max(hundredths * 10_000_000))
}
