//! A ledger in a section. Its pages cost nothing until one side commits them.

use super::handle::own;
use super::remote::Remote;
use ledger::{Handover, Header, Ledger};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Threading::{
    CreateEventW, EVENT_MODIFY_STATE, GetCurrentProcess, PROCESS_SYNCHRONIZE,
};

/// Pages are committed so many bytes at a time, to keep the calls few.
const COMMIT_STEP: usize = 1 << 20;

/// Every agent of this recorder rings the same bell.
// SAFETY: the call returns a new handle or an error.
pub static DOORBELL: LazyLock<Option<OwnedHandle>> =
    LazyLock::new(|| unsafe { own(CreateEventW(null(), 0, 0, null())) }.ok());
/// The ledgers whose agents get a [`beat`].
static OPEN: Mutex<Vec<Weak<Mapping>>> = Mutex::new(Vec::new());

struct Mapping {
    section: OwnedHandle,
    base: usize,
    /// Commits the view up to an offset, and says whether it could.
    reach: Box<ledger::Reach>,
    created: u64,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let view = MEMORY_MAPPED_VIEW_ADDRESS {
            Value: self.base as _,
        };
        // SAFETY: every `Ledger` borrows from a `SharedLedger`, and the last of those is gone.
        unsafe { UnmapViewOfFile(view) };
    }
}

/// The part of a view that this process has committed. An offset that the program scribbled may
/// lead to pages that the agent never committed, so each is committed here before it is read.
struct Committed {
    base: usize,
    len: AtomicUsize,
}

impl Committed {
    /// Commits the view up to the offset `end`, and says whether it could.
    fn extend_to(&self, end: usize) -> bool {
        let done = self.len.load(Relaxed);
        let end = end.next_multiple_of(COMMIT_STEP);
        if end <= done {
            return true;
        }
        let start = self.base + done;
        // SAFETY: the pages are in the view, and committing them again changes nothing.
        let pages = unsafe { VirtualAlloc(start as _, end - done, MEM_COMMIT, PAGE_READWRITE) };
        if pages.is_null() {
            return false;
        }
        self.len.fetch_max(end, Relaxed);
        true
    }
}

/// A ledger in memory that a watched process shares. Its clones are the same ledger.
#[derive(Clone)]
pub struct SharedLedger(Arc<Mapping>);

impl SharedLedger {
    /// An empty ledger, which no process has yet.
    pub fn create() -> io::Result<Self> {
        let no_file = INVALID_HANDLE_VALUE;
        let protection = PAGE_READWRITE | SEC_RESERVE;
        let len = Ledger::MAX_LEN as u32;
        // SAFETY: the call returns a new handle or an error.
        let section = unsafe {
            let made = CreateFileMappingW(no_file, null(), protection, 0, len, null());
            own(made)
        };
        let shared = Self::view(section?)?;
        shared.introduce();
        shared.ledger().header().magic.store(ledger::MAGIC, Release);
        Ok(shared)
    }

    /// Maps a section, and writes nothing to it.
    pub(super) fn view(section: OwnedHandle) -> io::Result<Self> {
        let access = FILE_MAP_READ | FILE_MAP_WRITE;
        // SAFETY: a view at an address of the system's choice replaces nothing.
        let view = unsafe { MapViewOfFile(section.as_raw_handle(), access, 0, 0, Ledger::MAX_LEN) };
        if view.Value.is_null() {
            return Err(io::Error::last_os_error());
        }
        let base = view.Value as usize;
        let committed = Committed {
            base,
            len: AtomicUsize::new(0),
        };
        let shared = SharedLedger(Arc::new(Mapping {
            section,
            base,
            reach: Box::new(move |end| committed.extend_to(end)),
            created: now(),
        }));
        let has_header = (shared.0.reach)(size_of::<Header>());
        if !has_header {
            return Err(io::Error::last_os_error());
        }
        Ok(shared)
    }

    /// Tells the agent who its recorder is, and from now on, that it is alive.
    pub(super) fn introduce(&self) {
        let header = self.ledger().header();
        header.recorder.store(std::process::id(), Release);
        if let Ok(mut open) = OPEN.lock() {
            open.retain(|mapping| mapping.strong_count() > 0);
            open.push(Arc::downgrade(&self.0));
        }
    }

    /// Its contents.
    pub fn ledger(&self) -> Ledger<'_> {
        // SAFETY: the view lasts while `self` lives. The header is committed, and `reach` sees to
        // the rest.
        let ledger = unsafe { Ledger::new(self.0.base as *const u8, Ledger::MAX_LEN) };
        ledger.expect("the size is enough").growing(&*self.0.reach)
    }

    /// Gives the process what its agent needs, with no more rights than that.
    pub(super) fn handover(&self, process: &Remote) -> io::Result<Handover> {
        let doorbell = DOORBELL.as_ref().ok_or(io::ErrorKind::OutOfMemory)?;
        let section = self.0.section.as_raw_handle();
        // SAFETY: the call only returns a constant.
        let this_process = unsafe { GetCurrentProcess() };
        Ok(Handover {
            ledger: process.share(section, FILE_MAP_READ | FILE_MAP_WRITE)?,
            doorbell: process.share(doorbell.as_raw_handle(), EVENT_MODIFY_STATE)?,
            recorder: process.share(this_process, PROCESS_SYNCHRONIZE)?,
            ..Handover::default()
        })
    }

    /// The pages of a section cannot be given back.
    pub fn discard_events(&self) {}

    /// The value of [`now`] when it was made.
    pub fn created(&self) -> u64 {
        self.0.created
    }
}

/// Tells every agent that the recorder is alive, since any of them may be waiting for its turn.
pub fn beat() {
    let Ok(open) = OPEN.lock() else {
        return;
    };
    for mapping in open.iter().filter_map(Weak::upgrade) {
        let shared = SharedLedger(mapping);
        let mailbox = &shared.ledger().header().mailbox;
        mailbox.heartbeat.fetch_add(1, Relaxed);
    }
}

/// The clock that the agent stamps events with, in nanoseconds.
pub fn now() -> u64 {
    let mut count = 0;
    let mut frequency = 0;
    // SAFETY: each call fills in its argument, and neither can fail.
    unsafe {
        QueryPerformanceCounter(&mut count);
        QueryPerformanceFrequency(&mut frequency);
    }
    ledger::nanoseconds(count as u64, frequency as u64)
}

/// Windows cannot wait on a word across processes, so an agent looks at it every millisecond.
pub fn wake(_: &AtomicU32) {}
