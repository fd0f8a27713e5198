//! Handles for files that another process names, and so may swap for anything.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A file's device and its number there.
pub type Identity = (u64, u64);

pub fn identity(file: io::Result<Metadata>) -> Option<Identity> {
    file.ok().map(|file| (file.dev(), file.ino()))
}

/// A handle for what is at `path` at this moment, which is not opened for that.
pub fn locate(path: impl AsRef<Path>) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)
}

/// The path by which the very thing that a handle stands for can be opened.
pub fn path_of(handle: &File) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

/// Opens only a regular file: a pipe would wait, and a device may act.
pub fn open_regular(path: &Path) -> Option<File> {
    let handle = locate(path).ok()?;
    if !handle.metadata().ok()?.is_file() {
        return None;
    }
    File::open(path_of(&handle)).ok()
}
