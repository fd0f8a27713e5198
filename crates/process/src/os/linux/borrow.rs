//! Makes a stopped thread call functions, and then go on as if nothing had happened.
//!
//! The thread may be on a fiber's stack, whose size cannot be known. So nothing is written near its
//! stack pointer: functions run on a stack that is mapped for them, and a system call needs none.
//!
//! Each call looks like a signal handler: it returns into `sigreturn`, above a frame that holds the
//! thread's state. So if unbury is killed halfway, the thread still finds its own way back.

use super::arch::{self, Saved};
use super::frame::{SignalFrame, WayBack};
use super::remote::Remote;
use super::trace::{self, Progress, Stop};
use super::{musl, peek, rseq};
use crate::error::cause;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

/// How long a call may take. `dlopen` may wait for another thread's.
const CALL_TIME: Duration = Duration::from_secs(30);
/// Several times what `dlopen` and the agent's start take. It counts against the program's limits.
const STACK_LEN: u64 = 128 << 10;

/// The signal by which glibc has every thread change its user. It waits for each, with a lock held.
const GLIBC_BROADCAST: i32 = 33;

/// The address of a signal frame, and of room for arguments.
#[derive(Clone, Copy)]
struct Frame {
    address: u64,
    scratch: u64,
}

/// Bytes of the program's that were overwritten, by address, oldest first.
#[derive(Clone, Default)]
pub struct Overwritten(Vec<(u64, Vec<u8>)>);

impl Overwritten {
    fn keep(&mut self, memory: &File, address: u64, len: usize) -> io::Result<()> {
        let bytes = peek::bytes(memory, address, len as u64).ok_or(io::ErrorKind::NotFound)?;
        self.0.push((address, bytes));
        Ok(())
    }

    /// Puts them back, in the process or in a copy of it.
    pub fn restore(&self, memory: &File) -> io::Result<()> {
        for (address, bytes) in self.0.iter().rev() {
            memory.write_all_at(bytes, *address)?;
        }
        Ok(())
    }
}

/// A thread on loan. Dropping it puts the thread back as it was, still traced and stopped.
pub struct Borrowed<'a> {
    remote: &'a Remote,
    pub thread: Pid,
    saved: Saved,
    pub overwritten: Overwritten,
    /// The frame at the far end of the thread's own stack, for as long as it has no other. A stack
    /// that is nearly used up has none, and is then unprotected for the two calls that map and
    /// unmap the other.
    far_frame: Option<Frame>,
    /// The start of the stack that was mapped, and the frame at its top.
    mapped: Option<(u64, Frame)>,
    has_run: bool,
    /// Whether a call is still running.
    in_call: bool,
    /// The process that a call cloned, which is traced and stopped.
    pub clone: Option<Pid>,
}

fn no_memory(error: io::Error) -> io::Error {
    let message = format!("it has no memory to spare ({})", cause(&error));
    io::Error::new(error.kind(), message)
}

impl<'a> Borrowed<'a> {
    /// `thread` must be traced with [`trace::OPTIONS`], and stopped. It does not run before the
    /// first call.
    pub fn new(remote: &'a Remote, thread: Pid) -> io::Result<Self> {
        rseq::abort(thread, &remote.memory)?;
        let saved = Saved::read(thread)?;
        let position = arch::position(thread)?;
        let mut borrowed = Borrowed {
            remote,
            thread,
            saved,
            overwritten: Overwritten::default(),
            far_frame: None,
            mapped: None,
            has_run: false,
            in_call: false,
            clone: None,
        };
        if let Some(offset) = remote.errno {
            let errno = position.thread_pointer.wrapping_add(offset);
            // A thread that the C library did not make may have none.
            let _ = borrowed
                .overwritten
                .keep(&remote.memory, errno, size_of::<libc::c_int>());
        }
        if let Some(top) = remote.far_end(thread, &position) {
            let SignalFrame {
                address,
                scratch,
                bytes,
            } = borrowed.saved.signal_frame(top, remote.sigreturn);
            borrowed.overwrite(address, &bytes)?;
            borrowed.far_frame = Some(Frame { address, scratch });
        }
        Ok(borrowed)
    }

    fn overwrite(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.overwritten
            .keep(&self.remote.memory, address, bytes.len())?;
        self.remote.memory.write_all_at(bytes, address)
    }

    /// The frame on the stack that is mapped for functions.
    fn mapped_frame(&mut self) -> io::Result<Frame> {
        if let Some((_, frame)) = self.mapped {
            return Ok(frame);
        }
        let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK) as u64;
        let no_file = u64::MAX;
        let start = self
            .system_call(libc::SYS_mmap, &[0, STACK_LEN, access, flags, no_file, 0])
            .map_err(no_memory)?;
        let SignalFrame {
            address,
            scratch,
            bytes,
        } = self
            .saved
            .signal_frame(start + STACK_LEN, self.remote.sigreturn);
        self.remote.memory.write_all_at(&bytes, address)?;
        let frame = Frame { address, scratch };
        self.mapped = Some((start, frame));
        Ok(frame)
    }

    /// The frame that a system call returns to.
    fn current_frame(&self) -> Option<Frame> {
        self.mapped.map(|(_, frame)| frame).or(self.far_frame)
    }

    fn way_back(&self, stack_pointer: u64) -> WayBack {
        WayBack {
            stack_pointer,
            sigreturn: self.remote.sigreturn,
        }
    }

    /// Puts up to [`arch::SCRATCH`] bytes where the next call can use them.
    pub fn put(&mut self, bytes: &[u8]) -> io::Result<u64> {
        assert!(bytes.len() as u64 <= arch::SCRATCH);
        let scratch = self.mapped_frame()?.scratch;
        self.remote.memory.write_all_at(bytes, scratch)?;
        Ok(scratch)
    }

    /// Makes a stack on which the return from a system call leads to `function`.
    pub fn stack_that_returns_to(&mut self, function: u64) -> io::Result<u64> {
        let frame = match self.far_frame {
            Some(frame) => frame,
            None => self.mapped_frame()?,
        };
        let (address, bytes) = self.saved.stack_that_returns_to(function, frame.address);
        // Only on the thread's own stack are there bytes to put back.
        if self.far_frame.is_some() {
            self.overwrite(address, &bytes)?;
        } else {
            self.remote.memory.write_all_at(&bytes, address)?;
        }
        Ok(address)
    }

    /// Calls a function.
    pub fn call(&mut self, function: u64, arguments: &[u64]) -> io::Result<()> {
        let frame = self.mapped_frame()?.address;
        self.saved
            .call(self.thread, self.way_back(frame), function, arguments)?;
        let broadcast = if self.remote.is_musl {
            musl::BROADCAST
        } else {
            GLIBC_BROADCAST
        };
        let has_returned = |progress: &Progress| matches!(progress, Progress::Returned);
        self.run(frame, Some(broadcast), has_returned)?;
        Ok(())
    }

    /// Makes a system call, and turns its failure into an error.
    pub fn system_call(&mut self, number: libc::c_long, arguments: &[u64]) -> io::Result<u64> {
        let frame = self.current_frame().map_or(0, |frame| frame.address);
        let code = self.remote.system_call;
        self.saved
            .system_call(self.thread, self.way_back(frame), code, number, arguments)?;
        let is_over = |progress: &Progress| !matches!(progress, Progress::Other);
        let result = match self.run(frame, None, is_over)? {
            Progress::Result(result) => result,
            // This result cannot be told from the start of a call.
            _ => (-libc::ENOSYS).into(),
        };
        u64::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))
    }

    /// Lets the thread run until it `is_done`. Of the program's signals only the `open` one reaches
    /// it.
    fn run(
        &mut self,
        frame: u64,
        open: Option<i32>,
        is_done: fn(&Progress) -> bool,
    ) -> io::Result<Progress> {
        self.has_run = true;
        trace::block_signals(self.thread, open)?;
        self.in_call = true;
        let mut signal = 0;
        loop {
            trace::resume(self.thread, libc::PTRACE_SYSCALL, signal)?;
            signal = 0;
            match trace::wait(self.thread, CALL_TIME).ok_or(io::ErrorKind::TimedOut)? {
                Stop::Ended => return Err(io::ErrorKind::NotFound.into()),
                Stop::Signal(pending) => signal = pending,
                Stop::Cloned => {
                    self.clone = Some(Pid::from_raw(ptrace::getevent(self.thread)? as i32))
                }
                Stop::Paused => {}
                Stop::SystemCall => {
                    let progress = arch::system_call(self.thread, frame)?;
                    if is_done(&progress) {
                        if matches!(progress, Progress::Returned) {
                            self.put_off_sigreturn()?;
                        }
                        self.in_call = false;
                        return Ok(progress);
                    }
                }
            }
        }
    }

    /// Moves a thread that is entering `sigreturn` back to before that. A seccomp filter sees a
    /// dropped call as call -1, and a list of allowed calls kills for that. So a harmless one takes
    /// its place.
    fn put_off_sigreturn(&mut self) -> io::Result<()> {
        arch::replace_call(self.thread, libc::SYS_getpid, self.remote.sigreturn)?;
        trace::resume(self.thread, libc::PTRACE_SYSCALL, 0)?;
        match trace::wait(self.thread, CALL_TIME) {
            Some(Stop::SystemCall) => Ok(()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// The thread is on its way to `sigreturn`, which would forget how to restart an interrupted
    /// call. So skip that, stop where signals are delivered, and set the state from here.
    fn give_back(&mut self) -> io::Result<()> {
        if let Some((start, _)) = self.mapped.take() {
            let _ = self.system_call(libc::SYS_munmap, &[start, STACK_LEN]);
        }
        let frame = self.far_frame.map_or(0, |frame| frame.address);
        let after_return = self.way_back(frame + arch::RETURN_LEN);
        self.saved
            .call(self.thread, after_return, self.remote.sigreturn, &[])?;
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
        if self.in_call {
            return;
        }
        if !self.has_run || self.give_back().is_ok() {
            let _ = self.overwritten.restore(&self.remote.memory);
        }
    }
}
