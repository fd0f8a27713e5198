//! A ledger in an anonymous file, which the recorder and a watched process both map.

mod anonymous;

pub use super::futex::wake;
pub use anonymous::{AGENT_NAME, Anonymous, LEDGER_NAME, open_empty};

use super::limits;
use ledger::Ledger;
use nix::sys::resource::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::Duration;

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
        Self::adopt(anonymous::create(LEDGER_NAME)?, pid)
    }

    /// A ledger for process `pid`, in an empty anonymous file.
    pub fn adopt(file: File, pid: u32) -> io::Result<Self> {
        let [address_space, data_size] = limits::size_limits(pid).unwrap_or([u64::MAX; 2]);
        let (file_size, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        let Some(len) = Ledger::len_within(address_space, file_size) else {
            let needed = Ledger::MIN_LEN >> 20;
            return Err(io::Error::other(format!(
                "the limit on file size is below {needed} MiB; raise it with `ulimit -f`"
            )));
        };
        let anonymous = Anonymous::adopt(file, |file| file.set_len(len as u64))?;
        let shared = Self::map(anonymous, len)?;
        shared.introduce(pid);
        let header = shared.ledger().header();
        header.limits.set(address_space, data_size);
        header.magic.store(ledger::MAGIC, Release);
        Ok(shared)
    }

    /// The ledger in `file`, if the agent of process `pid` made it and no recorder has had it.
    pub(super) fn take_over(file: File, pid: u32) -> Option<Self> {
        let len = usize::try_from(file.metadata().ok()?.len()).ok()?;
        if !(Ledger::MIN_LEN..=Ledger::MAX_LEN).contains(&len) {
            return None;
        }
        let anonymous = Anonymous::adopt(file, |_| Ok(())).ok()?;
        let mut shared = Self::map(anonymous, len).ok()?;
        let header = shared.ledger().header();
        let is_ready = header.magic.load(Acquire) == ledger::MAGIC
            && header.layout.tables[0].load(Acquire) != 0;
        if !is_ready {
            return None;
        }
        // Of two recorders that try at once, only one finds it so.
        let was_unattended = header.unattended.swap(0, AcqRel) != 0;
        if !was_unattended {
            return None;
        }
        shared.introduce(pid);
        let first_event = header.events[0].time.load(Acquire);
        let is_plausible = (1..now()).contains(&first_event);
        Arc::get_mut(&mut shared.0)?.created = if is_plausible { first_event } else { now() };
        Some(shared)
    }

    /// A ledger that `fill` writes into an empty anonymous file. It has the greatest size, so that
    /// it is at least as long as the agent believes.
    pub fn copied(
        file: File,
        pid: u32,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Self> {
        let prepare = |file: &File| {
            file.set_len(Ledger::MAX_LEN as u64)?;
            fill(file)
        };
        let shared = Self::map(Anonymous::adopt(file, prepare)?, Ledger::MAX_LEN)?;
        shared.introduce(pid);
        Ok(shared)
    }

    fn map(anonymous: Anonymous, len: usize) -> io::Result<Self> {
        if anonymous.file.metadata()?.len() != len as u64 {
            return Err(io::Error::other("the program resized its ledger"));
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let file = anonymous.file.as_raw_fd();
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
        let own = std::process::id();
        // In another namespace this id means nothing, and the agent goes by the heartbeat alone.
        let recorder = if pid_namespace(own) == pid_namespace(pid) {
            own
        } else {
            0
        };
        self.ledger().header().recorder.store(recorder, Release);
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
        let start = (events.start as usize).next_multiple_of(page);
        let end = events.end as usize & !(page - 1);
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

fn pid_namespace(pid: u32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/ns/pid")).ok()
}

/// The clock that the agent stamps events with, in nanoseconds.
pub fn now() -> u64 {
    nix::time::ClockId::CLOCK_MONOTONIC
        .now()
        .map_or(0, |time| Duration::from(time).as_nanos() as u64)
}
