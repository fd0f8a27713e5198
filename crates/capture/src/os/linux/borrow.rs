//! Makes a stopped thread call functions, and then go on as if nothing had happened.
//!
//! The calls look like a signal handler: they return into `sigreturn`, above a frame that holds the
//! thread's state. So if unbury is killed halfway, the thread still finds its own way back.

use super::arch::{self, Saved};
use super::exports::{self, Exports};
use super::maps::{self, Area};
use super::musl;
use super::trace::{self, Progress, Stop};
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

/// How long a call may take. `dlopen` may wait for another thread's.
const CALL_TIME: Duration = Duration::from_secs(30);
/// How much stack a thread must have left to be borrowed.
const STACK_NEEDED: u64 = 48 << 10;

/// The signal by which glibc has every thread change its user. It waits for each, with a lock held.
const GLIBC_BROADCAST: i32 = 33;

/// A process, and what is needed of its C library.
pub struct Remote {
    pub memory: File,
    pub areas: Vec<Area>,
    pub libc: Exports,
    pub is_musl: bool,
    syscall: u64,
    sigreturn: u64,
    /// Where `errno` is, from the thread pointer.
    errno: Option<u64>,
}

impl Remote {
    /// `id` is a live thread. `Ok(None)` means that neither glibc nor musl is loaded.
    pub fn open(id: u32) -> io::Result<Option<Self>> {
        let (memory, areas) =
            (File::options().read(true).write(true).open(format!("/proc/{id}/mem"))?, maps::read(id)?);
        let find = || {
            let index = areas.iter().position(|area| area.executable && area.is_libc())?;
            // The agent's changes to a symbol table split the mapping, where that holds the code too.
            let pieces = areas[index..].iter().take_while(|area| area.executable && area.is_libc());
            let text = &(areas[index].range.start..pieces.last()?.range.end);
            let libc = Exports::of(&memory, &areas, index)?;
            libc.get("gnu_get_libc_version").or(libc.get(musl::MARK))?;
            let code = exports::read(&memory, text.start, text.end - text.start)?;
            let search =
                |start, code: &[u8]| Some(start + memchr::memmem::find(code, arch::SIGRETURN)? as u64);
            let in_kernels = || {
                let range = &areas.iter().find(|area| area.name == b"[vdso]")?.range;
                search(range.start, &exports::read(&memory, range.start, range.end - range.start)?)
            };
            let sigreturn = search(text.start, &code).or_else(in_kernels)?;
            let errno = libc.get("__errno_location").and_then(|at| {
                let code = code.get(at.checked_sub(text.start)? as usize..)?;
                let in_slot = || exports::read(&memory, arch::errno_slot(at, code)?, 8)?.try_into().ok();
                musl::errno_offset(code).or_else(|| in_slot().map(u64::from_ne_bytes))
            });
            Some((libc.get("syscall")?, libc, sigreturn, errno))
        };
        Ok(find().map(|(syscall, libc, sigreturn, errno)| Remote {
            memory,
            areas,
            is_musl: libc.get(musl::MARK).is_some(),
            libc,
            syscall,
            sigreturn,
            errno,
        }))
    }

    /// Whether a thread is on its own stack, with room to spare. A fiber's size cannot be known.
    pub fn has_room(&self, stack_pointer: u64, thread_pointer: u64) -> bool {
        let stack = self.areas.iter().find(|area| area.range.contains(&stack_pointer));
        stack.is_some_and(|area| {
            area.name == b"[stack]"
                || area.range.contains(&thread_pointer) && stack_pointer - area.range.start >= STACK_NEEDED
        })
    }
}

/// A thread on loan. Dropping it puts the thread back as it was, still traced and stopped.
pub struct Borrowed<'a> {
    remote: &'a Remote,
    thread: Pid,
    saved: Saved,
    errno: Option<(u64, Vec<u8>)>,
    /// The address of the signal frame, and of room for arguments.
    frame: u64,
    scratch: u64,
    /// Whether the thread has run, and whether a call is still running.
    used: bool,
    in_call: bool,
    /// The process that a call cloned, which is traced and stopped.
    pub clone: Option<Pid>,
}

impl<'a> Borrowed<'a> {
    /// `thread` must be traced with [`trace::OPTIONS`], and stopped.
    pub fn new(remote: &'a Remote, thread: Pid) -> io::Result<Self> {
        let saved = Saved::read(thread)?;
        let (frame, scratch, bytes) = saved.signal_frame(remote.sigreturn);
        remote.memory.write_all_at(&bytes, frame)?;
        let errno = remote.errno.map(|offset| saved.thread_pointer().wrapping_add(offset));
        let errno = errno.and_then(|address| Some((address, exports::read(&remote.memory, address, 4)?)));
        Ok(Borrowed {
            remote,
            thread,
            saved,
            errno,
            frame,
            scratch,
            used: false,
            in_call: false,
            clone: None,
        })
    }

    /// Puts up to [`arch::SCRATCH`] bytes where the next call can use them.
    pub fn put(&self, bytes: &[u8]) -> io::Result<u64> {
        assert!(bytes.len() as u64 <= arch::SCRATCH);
        self.remote.memory.write_all_at(bytes, self.scratch).map(|()| self.scratch)
    }

    /// Makes a stack on which the return from a system call leads to `function`.
    pub fn stack_that_returns_to(&self, function: u64) -> io::Result<u64> {
        let (address, bytes) = self.saved.stack_that_returns_to(function, self.frame);
        self.remote.memory.write_all_at(&bytes, address).map(|()| address)
    }

    /// Calls a function. Returns the result of the last system call that it made.
    pub fn call(&mut self, function: u64, arguments: &[u64]) -> io::Result<i64> {
        self.saved.call(self.thread, [self.frame, self.remote.sigreturn], function, arguments)?;
        if !std::mem::replace(&mut self.used, true) {
            trace::block_signals(
                self.thread,
                if self.remote.is_musl { musl::BROADCAST } else { GLIBC_BROADCAST },
            )?;
        }
        self.in_call = true;
        let (mut signal, mut result) = (0, 0);
        loop {
            trace::resume(self.thread, libc::PTRACE_SYSCALL, std::mem::take(&mut signal))?;
            match trace::wait(self.thread, CALL_TIME).ok_or(io::ErrorKind::TimedOut)? {
                Stop::Ended => return Err(io::ErrorKind::NotFound.into()),
                Stop::Signal(pending) => signal = pending,
                Stop::Cloned => self.clone = Some(Pid::from_raw(ptrace::getevent(self.thread)? as i32)),
                Stop::Paused => {}
                Stop::SystemCall => match arch::system_call(self.thread, self.frame)? {
                    Progress::Returned => break,
                    Progress::Result(value) => result = value,
                    Progress::Other => {}
                },
            }
        }
        self.in_call = false;
        Ok(result)
    }

    /// Makes a system call, and turns its failure into an error.
    pub fn system_call(&mut self, number: libc::c_long, arguments: &[u64]) -> io::Result<u64> {
        let result = self.call(self.remote.syscall, &[&[number as u64], arguments].concat())?;
        u64::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))
    }

    /// The thread is about to enter `sigreturn`, which would forget how to restart an interrupted
    /// call. So skip that, stop where signals are delivered, and set the state from here.
    fn give_back(&self) -> io::Result<()> {
        if let Some((address, value)) = &self.errno {
            self.remote.memory.write_all_at(value, *address)?;
        }
        let sigreturn = self.remote.sigreturn;
        self.saved.call(self.thread, [self.frame + arch::RETURN_LEN, sigreturn], sigreturn, &[])?;
        ptrace::interrupt(self.thread)?;
        trace::resume(self.thread, libc::PTRACE_CONT, 0)?;
        match trace::wait(self.thread, CALL_TIME) {
            Some(Stop::Paused) => self.saved.restore(self.thread),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        // A call that is still running, or a failure here, leaves the way back to `sigreturn`.
        if self.used && !self.in_call {
            let _ = self.give_back();
        }
    }
}
