//! Files that have no name in any folder, and so leave nothing behind.

use crate::os::linux::files::{locate, path_of};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// The names by which the agent and a ledger show in a process's list of mappings.
pub const AGENT_NAME: &str = "unbury-agent";
pub const LEDGER_NAME: &str = "unbury-ledger";

/// A file with no name, and the path by which this user's other processes can open it.
pub struct Anonymous {
    pub file: File,
    pub path: String,
}

pub fn create(name: &str) -> io::Result<File> {
    let name = CString::new(name)?;
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // glibc has had a function for it only since 2.27.
    // SAFETY: the name is a C string.
    let result = unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags) };
    match Errno::result(result) {
        // SAFETY: the descriptor is new.
        Ok(descriptor) => Ok(unsafe { File::from_raw_fd(descriptor as i32) }),
        Err(Errno::ENOSYS) => Err(io::Error::other(
            "the kernel lacks memfd_create; use Linux 3.17 or later",
        )),
        Err(errno) => Err(errno.into()),
    }
}

/// Opens the empty anonymous file that a process has made for unbury. The process could swap the
/// descriptor meanwhile, so root must not trust where it leads.
pub fn open_empty(pid: u32, descriptor: u64) -> io::Result<File> {
    let handle = locate(format!("/proc/{pid}/fd/{descriptor}"))?;
    let path = path_of(&handle);
    let is_new = path
        .read_link()?
        .to_string_lossy()
        .starts_with("/memfd:unbury-")
        && handle.metadata()?.len() == 0
        && fstatfs(&handle)?.filesystem_type() == TMPFS_MAGIC;
    if !is_new {
        return Err(io::Error::other("it closed unbury's file"));
    }
    File::options().read(true).write(true).open(path)
}

impl Anonymous {
    /// Makes the file, lets `fill` write it, and then seals its size.
    pub fn new(name: &str, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Self> {
        Self::adopt(create(name)?, fill)
    }

    /// The same for a file that another process made.
    pub fn adopt(file: File, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Self> {
        fill(&file)?;
        // A mapping of a file that shrinks would raise SIGBUS.
        let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
        // `/proc` may belong to another namespace, where this process has another id.
        let own = std::fs::read_link("/proc/self")
            .map_err(|_| io::Error::other("/proc is not mounted"))?;
        Ok(Anonymous {
            path: format!("/proc/{}/fd/{}", own.display(), file.as_raw_fd()),
            file,
        })
    }
}
