//! Reads the files of `/proc`.
//!
//! [`parse`] hands a file to the `procfs-core` library. These files have readers of their own:
//!
//! - `maps` and `smaps`: the library rejects the whole file for one path that is not UTF-8, and
//!   trims the spaces at a path's end.
//! - `status`: the library lacks `Seccomp_filters` and `x86_Thread_features`. It also copies every
//!   field, and this file is read at each tick and for each child.
//! - `meminfo`: the library rejects the file if one of 17 fields is absent, and a sandbox that
//!   imitates `/proc` may leave some out.
//! - `limits`, which is read for each child, and single fields of `stat`, which are read while
//!   threads are stopped.
//! - `cmdline`, `environ`, `fdinfo`, `timers`, `sched`, `syscall` and `children`, for which the
//!   library has no parser.

use procfs_core::FromRead;
use std::fs::DirEntry;
use std::path::Path;

/// A file's text. Bytes that are not UTF-8, as any name may have, are replaced.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// A file as one of the library's types. It gets [`text`], since most of them insist on UTF-8.
pub fn parse<T: FromRead>(path: impl AsRef<Path>) -> Option<T> {
    T::from_read(text(path)?.as_bytes()).ok()
}

/// The number after `name` at the start of a line.
pub fn number_after(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let word = line.strip_prefix(name)?.split_whitespace().next()?;
        word.parse().ok()
    })
}

/// What is in a folder, or nothing if that cannot be read.
pub fn entries(folder: String) -> impl Iterator<Item = DirEntry> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The number that an entry is named by, as those of processes and descriptors are.
pub fn number_of<T: std::str::FromStr>(entry: &DirEntry) -> Option<T> {
    entry.file_name().to_str()?.parse().ok()
}
