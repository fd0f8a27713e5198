//! Notices how a process that is not unbury's child ends.

use super::process::{has_ended, stat_field};
use super::signals::end_from_status;
use super::{descriptors, maps, trace};
use crate::error::AttachError;
use ledger::ExitContext;
use recording::End;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The field of `/proc/PID/stat` that holds a zombie's wait status.
const EXIT_CODE: usize = 52;
/// `PIDFD_GET_INFO` for the first, 64-byte `struct pidfd_info`, and its flag for the wait status.
const GET_INFO: libc::Ioctl = 0xc040_ff0b_u32 as _;
const INFO_EXIT: u32 = 1 << 3;
/// Where the struct has that status, in words of four bytes.
const INFO_STATUS: usize = 15;
/// The bits of a wait status that name the signal which killed the process.
const SIGNAL_BITS: i32 = 0x7f;
/// How long after its memory is gone a process may take to show whether it died or ran `exec`.
const DYING_TIME: Duration = Duration::from_secs(30);
const DYING_STEP: Duration = Duration::from_millis(1);

/// A watched process that unbury did not start.
pub struct Foreign {
    pid: u32,
    /// Reads as empty once the program's memory is gone, whether by its end or by `exec`. A
    /// descendant's agent tells of both, so it has none.
    memory: Option<File>,
    /// Its `pidfd`, if the kernel has those.
    handle: Option<OwnedFd>,
}

impl Foreign {
    /// Holds on to the process, or says why that is refused.
    pub fn open(pid: u32) -> Result<Self, AttachError> {
        let thread = trace::live_thread(pid);
        let memory = File::open(format!("/proc/{thread}/mem"))
            .map_err(|error| trace::refusal(pid, &error))?;
        Ok(Foreign {
            memory: Some(memory),
            ..Self::descendant(pid)
        })
    }

    pub(super) fn descendant(pid: u32) -> Self {
        Foreign {
            pid,
            memory: None,
            handle: descriptors::of_process(pid),
        }
    }

    /// The same process, as one whose agent tells of its `exec`.
    pub fn into_descendant(self) -> Self {
        Foreign {
            memory: None,
            ..self
        }
    }

    fn has_ended(&self) -> bool {
        let Some(handle) = &self.handle else {
            return has_ended(trace::live_thread(self.pid));
        };
        let mut request = libc::pollfd {
            fd: handle.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: the call fills in this one request.
        unsafe { libc::poll(&mut request, 1, 0) == 1 }
    }

    /// The wait status of a process that was reaped, which Linux 6.15 and later remember.
    fn remembered_status(&self) -> Option<i32> {
        let handle = self.handle.as_ref()?.as_raw_fd();
        let mut info = [0u32; 16];
        info[0] = INFO_EXIT;
        // SAFETY: the request states the size of the buffer, which starts with a 64-bit mask.
        let result = unsafe { libc::ioctl(handle, GET_INFO, info.as_mut_ptr()) };
        (result == 0 && info[0] & INFO_EXIT != 0).then_some(info[INFO_STATUS] as i32)
    }

    /// How the program ended, if it has. `announced` is what it said of that.
    pub fn poll(&mut self, announced: Option<&ExitContext>) -> Option<End> {
        let announced = announced.map(announced_end);
        let is_gone = match &self.memory {
            Some(memory) => matches!(memory.read_at(&mut [0], 0), Ok(0)),
            None if announced.is_some() => return announced,
            None => self.has_ended(),
        };
        if !is_gone {
            return None;
        }
        if self.becomes_another_program() {
            return Some(End::Replaced);
        }
        let status = stat_field(self.pid, EXIT_CODE)
            .and_then(|status| status.parse().ok())
            .or_else(|| self.remembered_status());
        let end = status.map(end_from_status).or(announced);
        Some(end.unwrap_or(End::Vanished))
    }

    /// Waits until a process whose memory is gone has either ended or got new memory.
    fn becomes_another_program(&self) -> bool {
        let start = Instant::now();
        while !has_ended(trace::live_thread(self.pid)) && start.elapsed() < DYING_TIME {
            if maps::read(self.pid).is_ok_and(|areas| !areas.is_empty()) {
                return true;
            }
            std::thread::sleep(DYING_STEP);
        }
        false
    }
}

fn announced_end(exit: &ExitContext) -> End {
    match exit.signal.load(Relaxed) {
        0 => End::Exited(exit.status.load(Relaxed).into()),
        signal => end_from_status(signal as i32 & SIGNAL_BITS),
    }
}
