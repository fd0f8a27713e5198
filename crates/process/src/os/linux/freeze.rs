//! A process's memory, held still for a scan: in place, or as a copy-on-write clone so that the
//! pause is short.

use super::borrow::Borrowed;
use super::kernel::{Held, Sources};
use super::memory::{ProcessMemory, SMALL_SHARED};
use super::remote::Remote;
use super::stop::{Stopped, Thread, refused};
use super::trace;
use super::traced::Traced;
use super::{inject, limits, maps};
use crate::error::FreezeError;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// A clone needs this fraction of the process's memory to be free, for pages that change meanwhile.
const SPARE: u64 = 4;

/// What can be found out before the pause: the means to clone a process, or why there are none.
pub struct Copier {
    remote: Result<Remote, &'static str>,
    is_child: bool,
    sources: Sources,
}

impl Copier {
    /// `is_child` says that unbury started the process.
    pub fn prepare(pid: u32, is_child: bool) -> Self {
        let mut sources = Sources::list(trace::live_thread(pid));
        let mut remote = || {
            if limits::limit(pid)
                .zip(limits::private_bytes(pid))
                .is_some_and(|(limit, used)| limit.available < used / SPARE)
            {
                return Err("there was too little memory to spare for a copy");
            }
            inject::obstacle(pid).map_or(Ok(()), |_| Err("it cannot be made to copy itself"))?;
            // The copy would be that namespace's first process, and its end the namespace's.
            if super::namespace::has_unshared(pid) {
                return Err("its children are in another PID namespace");
            }
            if !super::seccomp::allows_copy(pid) {
                return Err("its seccomp filter may forbid a copy");
            }
            let remote = Remote::open(trace::live_thread(pid))
                .ok()
                .flatten()
                .ok_or("it could not be copied")?;
            let large_shared = remote.areas.iter().any(|area| {
                area.shared
                    && area.writable
                    && !area.is_ledger()
                    && area.range.end - area.range.start > SMALL_SHARED
            });
            let flags = maps::Flags::of(pid);
            // The copy would wait for that handler, and the program would hear of a child.
            if flags.has_own_fault_handler {
                return Err("it handles page faults itself");
            }
            if large_shared || flags.has_uninherited {
                return Err("a copy would lack some of its memory");
            }
            sources.pages = flags.wiped_pages;
            Ok(remote)
        };
        Copier {
            remote: remote(),
            is_child,
            sources,
        }
    }

    fn copy(self, stopped: &Stopped) -> Result<Clone, &'static str> {
        let remote = self.remote?;
        let thread = stopped
            .thread_to_borrow(&remote)
            .ok_or("none of its threads could make a copy")?;
        let make = || {
            ptrace::setoptions(
                thread,
                trace::OPTIONS | Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK,
            )
            .ok()?;
            let mut borrowed = Borrowed::new(&remote, thread).ok()?;
            // The clone never runs. But if unbury dies at this moment, it returns into `_exit`.
            let stack = borrowed
                .stack_that_returns_to(remote.libc.get("_exit")?)
                .ok()?;
            // Shared descriptors keep no socket open. With no exit signal, the program's own
            // `wait` never sees the clone; a child's clone is made unbury's child instead.
            let flags = libc::CLONE_FILES
                | libc::CLONE_FS
                | if self.is_child { libc::CLONE_PARENT } else { 0 };
            let inner = borrowed.system_call(libc::SYS_clone, &[flags as u64, stack, 0, 0, 0]);
            borrowed.clone.map(|id| {
                (
                    id,
                    inner.unwrap_or(id.as_raw() as u64),
                    borrowed.overwritten.clone(),
                )
            })
        };
        let (id, inner, overwritten) = make().ok_or("the system refused a copy")?;
        trace::wait(id, trace::STOP_TIME);
        let _ = ptrace::setoptions(id, Options::PTRACE_O_EXITKILL);
        let memory = std::fs::File::options()
            .write(true)
            .open(format!("/proc/{id}/mem"));
        let _ = memory.and_then(|memory| overwritten.restore(&memory));
        Ok(Clone {
            id,
            inner,
            parent: (!self.is_child).then_some((stopped.pid, remote)),
        })
    }
}

/// A stopped copy of a process, which is killed when this is dropped.
struct Clone {
    id: Pid,
    /// Its id in the process's own namespace.
    inner: u64,
    /// The process that must reap it, unless that is unbury.
    parent: Option<(u32, Remote)>,
}

impl Drop for Clone {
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

/// A process whose memory does not change while this lasts.
pub struct Frozen {
    pub(super) pid: u32,
    /// Its memory, or that of its copy.
    pub memory: ProcessMemory,
    pub(super) threads: Vec<Thread>,
    /// What it had only through the kernel.
    pub(super) kernel: Held,
    /// Why a running process could not be copied.
    pub in_place_because: Option<&'static str>,
    _held: (Vec<Traced>, Option<Clone>),
}

impl Frozen {
    /// Whether all that was read so far is of one moment.
    pub fn check_valid(&self) -> Result<(), FreezeError> {
        self.memory.check_alive()
    }

    /// With a `copier`, lets the threads go at once if it can.
    pub fn new(stopped: Stopped, copier: Option<Copier>) -> Result<Self, FreezeError> {
        let thread = stopped.threads[0].id;
        let kernel = match &copier {
            Some(copier) => copier.sources.read(thread),
            None => Sources::list(thread).read(thread),
        };
        let (clone, in_place_because) =
            copier
                .map(|copier| copier.copy(&stopped))
                .map_or((None, None), |made| match made {
                    Ok(clone) => (Some(clone), None),
                    Err(why) => (None, Some(why)),
                });
        let Stopped {
            pid,
            mut traced,
            mut threads,
            guest,
        } = stopped;
        let waiting = usize::from(
            traced
                .iter()
                .all(|traced| traced.id.as_raw() as u32 != threads[0].id),
        );
        if let Some(clone) = &clone {
            traced.clear();
            let _ = std::fs::write(format!("/proc/{}/oom_score_adj", clone.id), "1000");
        }
        let id = clone
            .as_ref()
            .map_or(threads[0].id, |clone| clone.id.as_raw() as u32);
        let mut memory = ProcessMemory::open(id).map_err(|error| refused(id, &error))?;
        guest.map_or(Ok(()), |guest| {
            guest.reveal(&mut memory, &mut threads, waiting)
        })?;
        Ok(Frozen {
            pid,
            memory,
            threads,
            kernel,
            in_place_because,
            _held: (traced, clone),
        })
    }
}
