//! Makes a process clone itself, so that a scan can read the copy while the process goes on.

use super::borrow::{Borrowed, Overwritten};
use super::kernel::Sources;
use super::maps::{Area, Flags};
use super::memory::SMALL_SHARED;
use super::remote::Remote;
use super::stop::Stopped;
use super::{inject, limits, namespace, seccomp, trace};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use std::fs::File;

/// A copy needs this fraction of the process's memory to be free, for pages that change meanwhile.
const SPARE: u64 = 4;

/// Why a process is not copied.
#[derive(Clone, Copy)]
pub enum NotCopied {
    TooLittleMemory,
    CannotBeEntered,
    OtherNamespace,
    Seccomp,
    NoCLibrary,
    OwnFaultHandler,
    Incomplete,
    NoThread,
    Refused,
}

impl NotCopied {
    /// The end of a sentence about the process.
    pub fn reason(self) -> &'static str {
        match self {
            Self::TooLittleMemory => "there was too little memory to spare for a copy",
            Self::CannotBeEntered => "it cannot be made to copy itself",
            Self::OtherNamespace => "its children are in another PID namespace",
            Self::Seccomp => "its seccomp filter may forbid a copy",
            Self::NoCLibrary => "it could not be copied",
            Self::OwnFaultHandler => "it handles page faults itself",
            Self::Incomplete => "a copy would lack some of its memory",
            Self::NoThread => "none of its threads could make a copy",
            Self::Refused => "the system refused a copy",
        }
    }
}

/// What can be found out before the pause: the means to clone a process, or why there are none.
pub struct Copier {
    remote: Result<Remote, NotCopied>,
    is_child: bool,
    pub(super) sources: Sources,
}

impl Copier {
    /// `is_child` says that unbury started the process.
    pub fn prepare(pid: u32, is_child: bool) -> Self {
        let mut sources = Sources::list(trace::live_thread(pid));
        let remote = open_if_safe(pid, &mut sources);
        Copier {
            remote,
            is_child,
            sources,
        }
    }

    pub(super) fn copy(self, stopped: &Stopped) -> Result<ProcessCopy, NotCopied> {
        let remote = self.remote?;
        let thread = stopped
            .thread_to_borrow(&remote)
            .ok_or(NotCopied::NoThread)?;
        let Cloned {
            id,
            inner,
            overwritten,
        } = clone_by(thread, &remote, self.is_child).ok_or(NotCopied::Refused)?;
        trace::wait(id, trace::STOP_TIME);
        let _ = ptrace::setoptions(id, Options::PTRACE_O_EXITKILL);
        if let Ok(memory) = File::options().write(true).open(format!("/proc/{id}/mem")) {
            let _ = overwritten.restore(&memory);
        }
        Ok(ProcessCopy {
            id,
            inner,
            parent: (!self.is_child).then_some((stopped.pid, remote)),
        })
    }
}

/// Opens the process, if a copy would be whole and do it no harm. Adds the single pages that a copy
/// will lack to `sources`.
fn open_if_safe(pid: u32, sources: &mut Sources) -> Result<Remote, NotCopied> {
    let limit = limits::limit(pid);
    let used = limits::private_bytes(pid);
    if limit
        .zip(used)
        .is_some_and(|(limit, used)| limit.available < used / SPARE)
    {
        return Err(NotCopied::TooLittleMemory);
    }
    if inject::obstacle(pid).is_some() {
        return Err(NotCopied::CannotBeEntered);
    }
    // The copy would be that namespace's first process, and its end the namespace's.
    if namespace::has_unshared(pid) {
        return Err(NotCopied::OtherNamespace);
    }
    if !seccomp::allows_copy(pid) {
        return Err(NotCopied::Seccomp);
    }
    let Ok(Some(remote)) = Remote::open(trace::live_thread(pid)) else {
        return Err(NotCopied::NoCLibrary);
    };
    let flags = Flags::of(pid);
    // The copy would wait for that handler, and the program would hear of a child.
    if flags.has_own_fault_handler {
        return Err(NotCopied::OwnFaultHandler);
    }
    if flags.has_uninherited || remote.areas.iter().any(is_large_and_shared) {
        return Err(NotCopied::Incomplete);
    }
    sources.pages = flags.wiped_pages;
    Ok(remote)
}

/// Such a mapping is not read whole, and a copy would not show which of its pages are in use.
fn is_large_and_shared(area: &Area) -> bool {
    area.shared && area.writable && !area.is_ledger() && area.size() > SMALL_SHARED
}

/// A clone that has just been made.
struct Cloned {
    id: Pid,
    inner: u64,
    /// What borrowing the thread had changed at that moment, and so is changed in the clone.
    overwritten: Overwritten,
}

/// Has a stopped `thread` clone its process, and gives the thread back.
fn clone_by(thread: Pid, remote: &Remote, is_child: bool) -> Option<Cloned> {
    let options = trace::OPTIONS | Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK;
    ptrace::setoptions(thread, options).ok()?;
    let mut borrowed = Borrowed::new(remote, thread).ok()?;
    // The clone never runs. But if unbury dies at this moment, it returns into `_exit`.
    let exit = remote.libc.get("_exit")?;
    let stack = borrowed.stack_that_returns_to(exit).ok()?;
    // Shared descriptors keep no socket open. With no exit signal, the program's own `wait` never
    // sees the clone; a child's clone is made unbury's child instead.
    let mut flags = libc::CLONE_FILES | libc::CLONE_FS;
    if is_child {
        flags |= libc::CLONE_PARENT;
    }
    let inner = borrowed.system_call(libc::SYS_clone, &[flags as u64, stack, 0, 0, 0]);
    let id = borrowed.clone?;
    Some(Cloned {
        id,
        inner: inner.unwrap_or(id.as_raw() as u64),
        overwritten: borrowed.overwritten.clone(),
    })
}

/// A stopped copy of a process, which is killed when this is dropped.
pub struct ProcessCopy {
    id: Pid,
    /// Its id in the process's own namespace.
    inner: u64,
    /// The process that must reap it, unless that is unbury.
    parent: Option<(u32, Remote)>,
}

impl ProcessCopy {
    pub fn id(&self) -> u32 {
        self.id.as_raw() as u32
    }

    /// Has the kernel kill the copy, and not the program, if memory runs out.
    pub fn make_expendable(&self) {
        let _ = std::fs::write(format!("/proc/{}/oom_score_adj", self.id), "1000");
    }
}

impl Drop for ProcessCopy {
    fn drop(&mut self) {
        let _ = kill(self.id, Signal::SIGKILL);
        while !matches!(
            waitpid(self.id, Some(WaitPidFlag::__WALL)),
            Ok(WaitStatus::Signaled(..) | WaitStatus::Exited(..)) | Err(_)
        ) {}
        if let Some((pid, remote)) = &self.parent {
            let flags = (libc::__WCLONE | libc::WNOHANG) as u64;
            let reap = |thread: &mut Borrowed| {
                thread.system_call(libc::SYS_wait4, &[self.inner, 0, flags, 0])
            };
            let _ = inject::with_thread(*pid, remote, |_: &trace::Position| true, reap);
        }
    }
}
