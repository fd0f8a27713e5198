//! On Linux a start replaces stdin and stdout with `/dev/null`, closes the inheritable descriptors,
//! unblocks all signals and takes over their handlers.

#![allow(unsafe_code, reason = "std cannot save and restore this state")]

use crate::threads::lock;
use capture::LaunchError;
use libc::c_int;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::{Mutex, MutexGuard};

/// Signal handlers belong to the whole process, and can serve only one program.
static ONE_PROGRAM: Mutex<()> = Mutex::new(());

/// The caller's signal handlers, which it gets back when this is dropped.
pub struct Shield {
    actions: Vec<(c_int, libc::sigaction)>,
    _turn: MutexGuard<'static, ()>,
}

impl Shield {
    pub fn around<T>(
        start: impl FnOnce() -> Result<T, LaunchError>,
    ) -> Result<(T, Shield), LaunchError> {
        let turn = lock(&ONE_PROGRAM);
        let shield = Shield {
            actions: (1..=libc::SIGRTMAX()).filter_map(action_of).collect(),
            _turn: turn,
        };
        // What other threads print meanwhile must wait, or it would be lost.
        let mut stdout = io::stdout().lock();
        let _ = stdout.flush();
        let _saved = Saved::take().map_err(LaunchError::Setup)?;
        Ok((start()?, shield))
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        for (signal, action) in &self.actions {
            // SAFETY: the action is one that was in force for this signal.
            unsafe { libc::sigaction(*signal, action, ptr::null_mut()) };
        }
    }
}

/// What a signal does, unless it is one of the C library's own.
fn action_of(signal: c_int) -> Option<(c_int, libc::sigaction)> {
    // SAFETY: the call only fills in the structure, for which zeros are valid.
    unsafe {
        let mut action = std::mem::zeroed();
        let is_known = libc::sigaction(signal, ptr::null(), &mut action) == 0;
        is_known.then_some((signal, action))
    }
}

/// What the caller gets back as soon as the program has started.
struct Saved {
    stdin: OwnedFd,
    stdout: OwnedFd,
    /// These are closed on `exec` meanwhile, so the start takes them for unbury's own.
    inheritable: Vec<RawFd>,
    mask: libc::sigset_t,
}

impl Saved {
    fn take() -> io::Result<Self> {
        let saved = Saved {
            stdin: io::stdin().as_fd().try_clone_to_owned()?,
            stdout: io::stdout().as_fd().try_clone_to_owned()?,
            inheritable: inheritable_descriptors(),
            mask: signal_mask(),
        };
        for descriptor in &saved.inheritable {
            set_flags(*descriptor, libc::FD_CLOEXEC);
        }
        Ok(saved)
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        // SAFETY: the standard streams become what they were, and so does this thread's mask.
        unsafe {
            libc::dup2(self.stdin.as_raw_fd(), libc::STDIN_FILENO);
            libc::dup2(self.stdout.as_raw_fd(), libc::STDOUT_FILENO);
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
        for descriptor in &self.inheritable {
            set_flags(*descriptor, 0);
        }
    }
}

fn signal_mask() -> libc::sigset_t {
    // SAFETY: without a new mask, the call only fills in the set, for which zeros are valid.
    unsafe {
        let mut mask = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, ptr::null(), &mut mask);
        mask
    }
}

/// The descriptors above the standard streams that stay open across an `exec`.
fn inheritable_descriptors() -> Vec<RawFd> {
    let Ok(entries) = std::fs::read_dir("/proc/self/fd") else {
        // The start cannot list them either, and so closes none.
        return Vec::new();
    };
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|descriptor| *descriptor > libc::STDERR_FILENO && flags(*descriptor) == 0)
        .collect()
}

fn flags(descriptor: RawFd) -> c_int {
    // SAFETY: the call only asks.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) }
}

fn set_flags(descriptor: RawFd, flags: c_int) {
    // SAFETY: the only flag says what an `exec` does with the descriptor.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, flags) };
}
