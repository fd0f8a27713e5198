//! The descriptors that unbury inherited, which are meant for its program.

use super::procfs;
use std::fs::File;
use std::os::fd::RawFd;

/// The numbers of this process's descriptors.
pub fn open_descriptors() -> Vec<RawFd> {
    procfs::entries("/proc/self/fd".into())
        .filter_map(|entry| procfs::number_of(&entry))
        .collect()
}

/// Closes them all but stderr, once the program has its own. Otherwise a reader would not see the
/// program close its end of a pipe, and a lock or a port that it gives up would stay taken.
///
/// Whatever unbury will write there, it has opened again before.
pub fn give_up() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = nix::unistd::dup2_stdin(&null);
        let _ = nix::unistd::dup2_stdout(&null);
    }
    for descriptor in open_descriptors()
        .into_iter()
        .filter(|descriptor| *descriptor > libc::STDERR_FILENO)
    {
        // SAFETY: all that unbury opens is closed on `exec`, so nothing in it owns one that is not.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}
