//! Waits on the program's behalf: with its signal mask, and until its deadline.

use super::arch;
use crate::os::linux::arch::syscall;
use crate::os::linux::threads::kernel_time;
use ledger::interrupted::{INTERRUPTED, Interrupted};
use libc::{SA_RESTART, SIG_IGN, SYS_ppoll, SYS_rt_sigaction, c_long, pollfd, timespec};

const NANOSECONDS: u64 = 1_000_000_000;
/// The size of the kernel's signal set.
const MASK_LEN: u64 = 8;

/// What a call that may block came to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Outcome {
    pub result: i64,
    /// Whether the thread was stopped again, so that this result may be cut short too.
    pub was_stopped: bool,
}

impl Outcome {
    /// Whether it did nothing, only because of a stop.
    pub fn is_void(self) -> bool {
        self.was_stopped && self.result == INTERRUPTED
    }

    /// The result of a whole call that has done `count` items. An error shows only if that is none.
    pub fn or_count(self, count: u64) -> i64 {
        if count > 0 { count as i64 } else { self.result }
    }

    /// Whether a call that counts its work may have more to do.
    pub fn may_be_cut_short(self) -> bool {
        self.is_void() || self.was_stopped && self.result > 0
    }
}

/// A time on the monotonic clock, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Deadline(u64);

impl Deadline {
    pub fn after(start: u64, nanoseconds: u64) -> Self {
        Deadline(start.saturating_add(nanoseconds))
    }

    /// The end of a wait for `span` that began at `start`.
    pub fn after_span(start: u64, span: timespec) -> Self {
        let seconds = (span.tv_sec as u64).saturating_mul(NANOSECONDS);
        Self::after(start, seconds.saturating_add(span.tv_nsec as u64))
    }

    pub fn nanoseconds_left(self) -> u64 {
        self.0.saturating_sub(kernel_time())
    }

    pub fn span_left(self) -> timespec {
        let left = self.nanoseconds_left();
        timespec {
            tv_sec: (left / NANOSECONDS) as i64,
            tv_nsec: (left % NANOSECONDS) as i64,
        }
    }
}

/// How a wait for a descriptor ended.
#[derive(PartialEq)]
pub enum Polled {
    /// With these events.
    Ready(i16),
    TimedOut,
    /// One of the program's signal handlers ran.
    Interrupted,
}

/// Whether a call that a handler has interrupted is sure to be restarted. Which handler ran is not
/// known.
#[inline(never)]
pub fn all_handlers_restart() -> bool {
    (1..=8 * MASK_LEN as usize).all(|signal| {
        // The kernel's `sigaction`: the handler, the flags, the way back and a mask.
        let mut action = [0u64; 4];
        // SAFETY: the call only fills in the structure.
        unsafe {
            syscall(
                SYS_rt_sigaction,
                [signal, 0, action.as_mut_ptr() as usize, MASK_LEN as usize],
            )
        };
        let [handler, flags, ..] = action;
        let has_handler = handler as usize > SIG_IGN;
        !has_handler || flags & SA_RESTART as u64 != 0
    })
}

/// A call that this thread is in the middle of. So its arguments are valid, and the memory that
/// they name is the kernel's to use until it returns.
#[derive(Clone, Copy)]
pub struct Unfinished<'a>(&'a Interrupted);

impl core::ops::Deref for Unfinished<'_> {
    type Target = Interrupted;

    fn deref(&self) -> &Interrupted {
        self.0
    }
}

impl<'a> Unfinished<'a> {
    /// # Safety
    /// The calling thread must have made this call, and not yet have seen its result.
    pub unsafe fn new(call: &'a Interrupted) -> Self {
        Unfinished(call)
    }

    /// Waits for `events`. A negative descriptor never has any.
    pub fn poll(self, descriptor: i32, events: i16, deadline: Option<Deadline>) -> Polled {
        let mut request = pollfd {
            fd: descriptor,
            events,
            revents: 0,
        };
        // The kernel counts this down.
        let mut left = deadline.map(Deadline::span_left);
        let timeout = left.as_mut().map_or(0, |left| &raw mut *left as u64);
        let arguments = [
            &raw mut request as u64,
            1,
            timeout,
            &raw const self.mask as u64,
            MASK_LEN,
            0,
        ];
        loop {
            // SAFETY: the call writes only to the request and the time.
            match unsafe { arch::wait(self.0, SYS_ppoll, &arguments, false) } {
                outcome if outcome.is_void() => {}
                Outcome { result: 0, .. } => return Polled::TimedOut,
                Outcome { result: 1, .. } => return Polled::Ready(request.revents),
                _ => return Polled::Interrupted,
            }
        }
    }

    /// Makes a call that may block, unless a handler runs first. With `has_own_mask` the call
    /// itself says which signals may come.
    ///
    /// # Safety
    /// The call must be sound with these arguments.
    pub unsafe fn block(self, number: c_long, arguments: &[u64; 6], has_own_mask: bool) -> Outcome {
        if !has_own_mask && self.poll(-1, 0, Some(Deadline(0))) == Polled::Interrupted {
            return Outcome {
                result: INTERRUPTED,
                was_stopped: false,
            };
        }
        // SAFETY: the caller vouches for the call.
        unsafe { arch::wait(self.0, number, arguments, !has_own_mask) }
    }

    /// Makes the program's call again, as it was.
    pub fn repeat(self) -> Outcome {
        // SAFETY: this is the very call that the program is waiting for.
        unsafe { self.block(self.number as c_long, &self.arguments, false) }
    }
}
