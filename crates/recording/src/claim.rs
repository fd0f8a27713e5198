//! How one writer keeps a second off its file, while anyone may read it.

use std::fs::File;
use std::io;
use std::path::Path;

pub use platform::{claim, is_claimed};

/// The error for a file that has a writer already.
pub fn taken() -> io::Error {
    io::Error::other("another unbury is recording to it")
}

#[cfg(not(windows))]
mod platform {
    use super::*;

    /// The lock only warns, and some file systems have none.
    pub fn claim(file: &File) {
        let _ = file.try_lock();
    }

    pub fn is_claimed(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)))
    }
}

#[cfg(windows)]
mod platform {
    use super::*;
    use std::os::windows::fs::OpenOptionsExt;

    /// A lock would keep readers out too. Having the file open for writing is claim enough.
    pub fn claim(_: &File) {}

    pub fn is_claimed(path: &Path) -> bool {
        const FILE_SHARE_READ: u32 = 1;
        const ERROR_SHARING_VIOLATION: i32 = 32;
        let without_writers = File::options().read(true).share_mode(FILE_SHARE_READ).open(path);
        without_writers.is_err_and(|error| error.raw_os_error() == Some(ERROR_SHARING_VIOLATION))
    }
}
