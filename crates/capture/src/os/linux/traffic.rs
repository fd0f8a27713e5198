//! What a process reads and writes. Only the kernel's own notes are read, so a file system that hangs
//! holds nothing up.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

/// A program opens its input or its port early, and so gets a low number.
const DESCRIPTORS: u32 = 24;

/// How far the process is in the files that it has open only to read, by descriptor. Pipes and sockets
/// have no position.
pub fn read_positions(pid: u32) -> Vec<(u32, u64)> {
    let position = |descriptor: u32| {
        let notes = BufReader::new(File::open(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?);
        let mut lines = notes.lines().map_while(Result::ok);
        let position: u64 = lines.next()?.strip_prefix("pos:")?.trim().parse().ok()?;
        let flags = i32::from_str_radix(lines.next()?.strip_prefix("flags:")?.trim(), 8).ok()?;
        (position > 0 && flags & libc::O_ACCMODE == libc::O_RDONLY).then_some((descriptor, position))
    };
    (0..DESCRIPTORS).filter_map(position).collect()
}

/// All that the process has written, to files and pipes alike.
pub fn bytes_written(pid: u32) -> Option<u64> {
    let counts = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    counts.lines().find_map(|line| line.strip_prefix("wchar:"))?.trim().parse().ok()
}

/// Whether it has a socket besides its standard streams.
pub fn has_a_socket(pid: u32) -> bool {
    let mut targets =
        (3..DESCRIPTORS).filter_map(|number| fs::read_link(format!("/proc/{pid}/fd/{number}")).ok());
    targets.any(|target| target.as_os_str().as_encoded_bytes().starts_with(b"socket:"))
}
