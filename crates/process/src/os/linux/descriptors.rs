//! Another process's descriptors.

use super::process::process_of;
use nix::unistd::Pid;
use std::fs::Metadata;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

fn metadata(thread: Pid, descriptor: i32) -> Option<Metadata> {
    std::fs::metadata(format!("/proc/{thread}/fd/{descriptor}")).ok()
}

pub fn is_on_file(thread: Pid, descriptor: i32) -> bool {
    metadata(thread, descriptor).is_some_and(|file| file.is_file())
}

/// Takes over the result of a system call that returns a new descriptor.
///
/// # Safety
/// It must be such a result.
unsafe fn own(result: libc::c_long) -> Option<OwnedFd> {
    // SAFETY: the caller vouches that nothing else owns it.
    (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) })
}

/// A descriptor that stands for a process, from Linux 5.3.
pub fn of_process(pid: u32) -> Option<OwnedFd> {
    // SAFETY: the call returns a new descriptor or an error.
    unsafe { own(libc::syscall(libc::SYS_pidfd_open, pid, 0)) }
}

/// A copy of a descriptor, from Linux 5.6. Opening its file anew could act on a device.
fn copy(thread: Pid, descriptor: i32) -> Option<OwnedFd> {
    let process = of_process(process_of(thread.as_raw() as u32)?)?;
    // SAFETY: the call returns a new descriptor or an error.
    unsafe {
        own(libc::syscall(
            libc::SYS_pidfd_getfd,
            process.as_raw_fd(),
            descriptor,
            0,
        ))
    }
}

/// Whether it is a terminal on which a read gives up after a time.
pub fn is_timed_terminal(thread: Pid, descriptor: i32) -> bool {
    // The link's text is safe to look at, whatever file system it leads to.
    let name = std::fs::read_link(format!("/proc/{thread}/fd/{descriptor}")).unwrap_or_default();
    let is_device = name.starts_with("/dev")
        && metadata(thread, descriptor).is_some_and(|file| file.file_type().is_char_device());
    if !is_device {
        return false;
    }
    let Some(terminal) = copy(thread, descriptor) else {
        return false;
    };
    // SAFETY: zeros are valid settings.
    let mut settings: libc::termios = unsafe { std::mem::zeroed() };
    // SAFETY: the call only fills them in.
    if unsafe { libc::tcgetattr(terminal.as_raw_fd(), &mut settings) } != 0 {
        return false;
    }
    let reads_by_line = settings.c_lflag & libc::ICANON != 0;
    let may_return_nothing = settings.c_cc[libc::VMIN] == 0;
    let has_timeout = settings.c_cc[libc::VTIME] > 0;
    !reads_by_line && may_return_nothing && has_timeout
}

/// What waits to be read from a pipe. It stays there.
pub fn peek(thread: Pid, descriptor: i32) -> Option<Vec<u8>> {
    let pipe = copy(thread, descriptor)?;
    let mut len: libc::c_int = 0;
    // SAFETY: the call only fills in the number.
    let status = unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut len) };
    if status != 0 || len <= 0 {
        return None;
    }
    let (mut reader, writer) = std::io::pipe().ok()?;
    // SAFETY: the call takes no memory, and leaves the first pipe as it was.
    unsafe {
        libc::tee(
            pipe.as_raw_fd(),
            writer.as_raw_fd(),
            len as usize,
            libc::SPLICE_F_NONBLOCK,
        )
    };
    // Otherwise the read would wait for more.
    drop(writer);
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
