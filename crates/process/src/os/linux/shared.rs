//! Anonymous files, and a ledger in one.

use super::limits;
use ledger::Ledger;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::Duration;

/// The names by which the agent and a ledger show in a process's list of mappings.
pub const AGENT_NAME: &str = "unbury-agent";
pub const LEDGER_NAME: &str = "unbury-ledger";

/// A file with no name, and the path by which this user's other processes can open it.
pub struct Anonymous {
    pub file: File,
    pub path: String,
}

fn create(name: &str) -> io::Result<File> {
    // glibc has had a function for it only since 2.27.
    let (name, flags) = (
        std::ffi::CString::new(name)?,
        libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING,
    );
    // SAFETY: the name is a C string.
    match Errno::result(unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags) }) {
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
    let (handle, own) = super::process::locate(Path::new(&format!("/proc/{pid}/fd/{descriptor}")))?;
    let is_new = std::fs::read_link(&own)?
        .to_string_lossy()
        .starts_with("/memfd:unbury-")
        && handle.metadata()?.len() == 0
        && fstatfs(&handle)?.filesystem_type() == TMPFS_MAGIC;
    match is_new {
        true => File::options().read(true).write(true).open(own),
        false => Err(io::Error::other("it closed unbury's file")),
    }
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
        fcntl(
            &file,
            FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW),
        )?;
        // `/proc` may belong to another namespace, where this process has another id.
        let own = std::fs::read_link("/proc/self")
            .map_err(|_| io::Error::other("/proc is not mounted"))?;
        Ok(Anonymous {
            path: format!("/proc/{}/fd/{}", own.display(), file.as_raw_fd()),
            file,
        })
    }
}

struct Mapping {
    anonymous: Anonymous,
    base: usize,
    len: usize,
    created: u64,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every `Ledger` borrows from a `SharedLedger`, and the last of those is gone.
        unsafe { libc::munmap(self.base as *mut _, self.len) };
    }
}

/// A ledger in memory that a watched process shares. Its clones are the same ledger.
#[derive(Clone)]
pub struct SharedLedger(Arc<Mapping>);

impl SharedLedger {
    /// A ledger for a child, which inherits this process's limits.
    pub fn create() -> io::Result<Self> {
        Self::create_for(std::process::id())
    }

    /// A ledger for process `pid`, in a new anonymous file.
    pub(super) fn create_for(pid: u32) -> io::Result<Self> {
        Self::adopt(create(LEDGER_NAME)?, pid)
    }

    /// A ledger for process `pid`, in an empty anonymous file.
    pub fn adopt(file: File, pid: u32) -> io::Result<Self> {
        let [address_space, data_size] = limits::size_limits(pid).unwrap_or([u64::MAX; 2]);
        let len = Ledger::len_within(address_space, getrlimit(Resource::RLIMIT_FSIZE)?.0)
            .ok_or_else(|| {
                let needed = Ledger::MIN_LEN >> 20;
                io::Error::other(format!(
                    "the limit on file size is below {needed} MiB; raise it with `ulimit -f`"
                ))
            })?;
        let shared = Self::map(
            Anonymous::adopt(file, |file| file.set_len(len as u64))?,
            len,
        )?;
        shared.introduce(pid);
        shared
            .ledger()
            .header()
            .limits
            .set(address_space, data_size);
        shared.ledger().header().magic.store(ledger::MAGIC, Release);
        Ok(shared)
    }

    /// The ledger in `file`, if the agent of process `pid` made it and no recorder has had it.
    pub(super) fn take_over(file: File, pid: u32) -> Option<Self> {
        let len = usize::try_from(file.metadata().ok()?.len()).ok()?;
        (Ledger::MIN_LEN..=Ledger::MAX_LEN)
            .contains(&len)
            .then_some(())?;
        let mut shared = Self::map(Anonymous::adopt(file, |_| Ok(())).ok()?, len).ok()?;
        let header = shared.ledger().header();
        let is_ready = header.magic.load(Acquire) == ledger::MAGIC
            && header.layout.tables[0].load(Acquire) != 0;
        (is_ready && header.unattended.swap(0, AcqRel) != 0).then_some(())?;
        shared.introduce(pid);
        let first =
            Some(header.events[0].time.load(Acquire)).filter(|time| (1..now()).contains(time));
        Arc::get_mut(&mut shared.0)?.created = first.unwrap_or_else(now);
        Some(shared)
    }

    /// A ledger that `fill` writes into an empty anonymous file. It has the greatest size, so that it
    /// is at least as long as the agent believes.
    pub fn copied(
        file: File,
        pid: u32,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Self> {
        let prepare = |file: &File| {
            file.set_len(Ledger::MAX_LEN as u64)
                .and_then(|()| fill(file))
        };
        let shared = Self::map(Anonymous::adopt(file, prepare)?, Ledger::MAX_LEN)?;
        shared.introduce(pid);
        Ok(shared)
    }

    fn map(anonymous: Anonymous, len: usize) -> io::Result<Self> {
        if anonymous.file.metadata()?.len() != len as u64 {
            return Err(io::Error::other("the program resized its ledger"));
        }
        let (access, file) = (
            libc::PROT_READ | libc::PROT_WRITE,
            anonymous.file.as_raw_fd(),
        );
        // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
        let base =
            unsafe { libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, file, 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(SharedLedger(Arc::new(Mapping {
            anonymous,
            base: base as usize,
            len,
            created: now(),
        })))
    }

    /// Tells the agent who its recorder is.
    fn introduce(&self, pid: u32) {
        // In another namespace this id means nothing, and the agent goes by the heartbeat alone.
        let namespace = |pid: u32| std::fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
        let me = Some(std::process::id()).filter(|me| namespace(*me) == namespace(pid));
        self.ledger()
            .header()
            .recorder
            .store(me.unwrap_or(0), Release);
    }

    /// Its contents.
    pub fn ledger(&self) -> Ledger<'_> {
        // SAFETY: the whole file is mapped while `self` lives, and it cannot shrink.
        unsafe { Ledger::new(self.0.base as *const u8, self.0.len) }.expect("the size was checked")
    }

    /// Gives back the pages of the events, once all are read.
    pub fn discard_events(&self) {
        let events = self.ledger().header().events.as_ptr_range();
        let page = super::memory::page_size() as usize;
        let (start, end) = (
            (events.start as usize).next_multiple_of(page),
            events.end as usize & !(page - 1),
        );
        // SAFETY: the pages are the ledger's, whose records accept zeros.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_REMOVE) };
    }

    /// The path through which another process opens it.
    pub fn path(&self) -> &str {
        &self.0.anonymous.path
    }

    /// The value of [`now`] when it was made.
    pub fn created(&self) -> u64 {
        self.0.created
    }
}

/// The clock that the agent stamps events with, in nanoseconds.
pub fn now() -> u64 {
    nix::time::ClockId::CLOCK_MONOTONIC
        .now()
        .map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// Ends an agent's wait for `word` to change.
pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid for the call, which changes no memory.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}
