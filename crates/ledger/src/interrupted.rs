//! A system call that a stop cut short, as the recorder hands it to the agent.
//!
//! Stopping a thread wakes it from the kernel as a signal would. The kernel then restarts most
//! calls by itself. The others return early: with a part of their work done, or with `EINTR`, after
//! which their timeout would begin afresh. So the recorder lets such a thread go on in the agent,
//! which does the rest of the call and returns to the program with the whole result.
//!
//! The thread's stack may be a fiber's, with nothing to spare. So the agent works in one of its own
//! [`Rooms`], and goes back to the program's stack pointer only to wait, where handlers expect to
//! run.

use core::sync::atomic::{AtomicU32, AtomicU64};
use libc::*;

/// The name under which the agent exports its [`Resumption`].
pub const RESUMPTION_SYMBOL: &str = "unbury_resumption";
/// The same for its [`Rooms`].
pub const ROOMS_SYMBOL: &str = "unbury_rooms";
/// How many there are. Further calls take as much of their thread's own stack.
pub const ROOMS: usize = 256;
/// The bytes for one call: the program's registers, and about 1.7 times the stack that the agent
/// needs.
pub const ROOM_LEN: usize = if cfg!(target_arch = "x86_64") {
    3072
} else {
    4096
};
/// The result of a call that was interrupted before it had done anything.
pub const INTERRUPTED: i64 = -EINTR as i64;
/// The signals that stay open while the agent works. Blocking a fault makes it fatal.
pub const FAULTS: u64 = 1 << (SIGSEGV - 1) | 1 << (SIGBUS - 1) | 1 << (SIGSYS - 1);
/// `IORING_ENTER_GETEVENTS`: the call waits for completions.
const RING_WAITS: u64 = 1;

/// Addresses in the agent's code.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Resumption<Address> {
    /// Where a thread goes on, with its signals blocked and its stack pointer in a room.
    pub entry: Address,
    /// Follows the one instruction with which the agent makes a call that may block.
    pub after_wait: Address,
    /// Where a thread goes on if another stop has cut that call short, again with its signals
    /// blocked.
    pub after_stop: Address,
    /// Returns from `entry` to the program, on a processor where that takes `sigreturn`.
    pub way_back: Address,
}

/// Memory of the agent's that the recorder gives out to threads, while they are stopped.
#[repr(C, align(16))]
pub struct Rooms {
    /// For each room, the thread that has had it, and whether that is still using it.
    pub claims: [[AtomicU32; 2]; ROOMS],
    /// Each is a stack, with an [`Interrupted`] at its top.
    pub rooms: [[AtomicU64; ROOM_LEN / 8]; ROOMS],
}

/// A call and its result so far.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Interrupted {
    /// The system call.
    pub number: u64,
    /// Its arguments, as the program gave them.
    pub arguments: [u64; 6],
    /// What it returned. An error is its number, negated.
    pub result: i64,
    /// The program's own signal mask.
    pub mask: u64,
    /// A time on the monotonic clock, in nanoseconds, that is not before the call began to wait.
    pub began: u64,
    /// The room that `recvmsg` had for control messages, which its return overwrites. Zero if
    /// unknown.
    pub control_len: u64,
    /// Non-zero if the thread was seen asleep in this very call.
    pub was_asleep: u64,
    /// The stack pointer to wait with.
    pub waiting_stack: u64,
    /// The address of the word to clear when the room is no longer in use.
    pub in_use: u64,
    /// The address of the program's registers.
    pub frame: u64,
    /// Keeps the size a multiple of a stack's alignment.
    pub padding: u64,
}

/// How a call names its bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Buffer {
    /// An address and a length.
    Plain,
    /// An array of `iovec`, and its length.
    Vector,
    /// A `msghdr`.
    Message,
    /// An array of `mmsghdr`, and its length.
    Messages,
}

/// The kinds of call that the kernel does not plainly restart. A `usize` is the place of an
/// argument.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Kind {
    /// Moves bytes through the descriptor in its first argument.
    Transfer {
        is_sending: bool,
        buffer: Buffer,
        flags: Option<usize>,
    },
    /// Moves bytes from one descriptor to another.
    Copy { from: usize, to: usize, len: usize },
    /// `getrandom`.
    Random,
    /// `accept` or `connect`, on a socket with a timeout.
    Connection { is_sending: bool },
    /// Waits for a number of milliseconds, or with a negative one, for ever.
    Milliseconds { timeout: usize, mask: Option<usize> },
    /// Waits for the time in a `timespec`, or with a null one, for ever.
    Timespec { timeout: usize, mask: Option<usize> },
    /// Waits with a signal mask of its own, and counts its timeout down by itself. Before a restart
    /// the kernel would let in the signals that only this mask holds back. With `is_indirect` the
    /// argument is the address of the mask's address.
    Masked { mask: usize, is_indirect: bool },
    /// `io_getevents`.
    Events,
    /// `io_uring_enter`.
    Ring,
}

/// `io_pgetevents`, which the `libc` crate does not name.
pub const SYS_IO_PGETEVENTS: c_long = if cfg!(target_arch = "x86_64") {
    333
} else {
    292
};
/// `sendfile`, which the `libc` crate does not name for aarch64.
const SYS_SENDFILE: c_long = if cfg!(target_arch = "x86_64") { 40 } else { 71 };

impl Kind {
    /// The kind of a system call.
    #[allow(non_upper_case_globals)]
    pub fn of(number: u64) -> Option<Kind> {
        let sends = |buffer, flags| Kind::Transfer {
            is_sending: true,
            buffer,
            flags,
        };
        let receives = |buffer, flags| Kind::Transfer {
            is_sending: false,
            buffer,
            flags,
        };
        Some(match number as c_long {
            SYS_write => sends(Buffer::Plain, None),
            SYS_writev | SYS_pwritev2 => sends(Buffer::Vector, None),
            SYS_sendto => sends(Buffer::Plain, Some(3)),
            SYS_sendmsg => sends(Buffer::Message, Some(2)),
            SYS_sendmmsg => sends(Buffer::Messages, Some(3)),
            SYS_read | SYS_pread64 => receives(Buffer::Plain, None),
            SYS_readv | SYS_preadv | SYS_preadv2 => receives(Buffer::Vector, None),
            SYS_recvfrom => receives(Buffer::Plain, Some(3)),
            SYS_recvmsg => receives(Buffer::Message, Some(2)),
            SYS_recvmmsg => receives(Buffer::Messages, Some(3)),
            SYS_SENDFILE => Kind::Copy {
                from: 1,
                to: 0,
                len: 3,
            },
            SYS_splice | SYS_copy_file_range => Kind::Copy {
                from: 0,
                to: 2,
                len: 4,
            },
            SYS_getrandom => Kind::Random,
            SYS_accept | SYS_accept4 => Kind::Connection { is_sending: false },
            SYS_connect => Kind::Connection { is_sending: true },
            #[cfg(target_arch = "x86_64")]
            SYS_epoll_wait => Kind::Milliseconds {
                timeout: 3,
                mask: None,
            },
            SYS_epoll_pwait => Kind::Milliseconds {
                timeout: 3,
                mask: Some(4),
            },
            SYS_epoll_pwait2 => Kind::Timespec {
                timeout: 3,
                mask: Some(4),
            },
            SYS_rt_sigtimedwait => Kind::Timespec {
                timeout: 2,
                mask: None,
            },
            SYS_semtimedop => Kind::Timespec {
                timeout: 3,
                mask: None,
            },
            SYS_ppoll => Kind::Masked {
                mask: 3,
                is_indirect: false,
            },
            SYS_pselect6 => Kind::Masked {
                mask: 5,
                is_indirect: true,
            },
            SYS_rt_sigsuspend => Kind::Masked {
                mask: 0,
                is_indirect: false,
            },
            SYS_io_getevents | SYS_IO_PGETEVENTS => Kind::Events,
            SYS_io_uring_enter => Kind::Ring,
            _ => return None,
        })
    }
}

impl Interrupted {
    /// Its fields, as they lie in memory.
    pub fn words(self) -> [u64; size_of::<Self>() / 8] {
        // SAFETY: it is made of nothing but integers of that size.
        unsafe { core::mem::transmute(self) }
    }

    /// The `MSG_` flags of a transfer.
    pub fn flags(&self) -> c_int {
        match Kind::of(self.number) {
            Some(Kind::Transfer {
                flags: Some(place), ..
            }) => self.arguments[place] as c_int,
            _ => 0,
        }
    }

    /// Whether the registers leave it open that there is more to do than to make the same call
    /// again. Only the agent can tell for sure, because that takes asking the descriptor.
    pub fn may_be_unfinished(&self) -> bool {
        let arguments = &self.arguments;
        let did_nothing = self.result == INTERRUPTED;
        let did_less_than =
            |wanted: u64| did_nothing || self.result > 0 && (self.result as u64) < wanted;
        let is_given = |place: Option<usize>| place.is_some_and(|place| arguments[place] != 0);
        match Kind::of(self.number) {
            None => false,
            Some(Kind::Transfer { .. }) if self.flags() & MSG_DONTWAIT != 0 => false,
            Some(Kind::Transfer {
                buffer: Buffer::Plain,
                ..
            }) => did_less_than(arguments[2]),
            Some(Kind::Transfer { .. }) => did_less_than(u64::MAX),
            Some(Kind::Copy { len, .. }) => did_less_than(arguments[len]),
            Some(Kind::Random) => did_less_than(arguments[1]),
            Some(Kind::Connection { .. }) => did_nothing,
            Some(Kind::Milliseconds { timeout, mask }) => {
                did_nothing && (arguments[timeout] as i32 > 0 || is_given(mask))
            }
            Some(Kind::Timespec { timeout, mask }) => {
                did_nothing && (arguments[timeout] != 0 || is_given(mask))
            }
            Some(Kind::Masked { mask, .. }) => did_nothing && is_given(Some(mask)),
            Some(Kind::Events) => did_less_than(arguments[1]),
            Some(Kind::Ring) => {
                let [_, to_submit, to_complete, flags, ..] =
                    arguments.map(|word| u64::from(word as u32));
                // It does not wait unless all was submitted. A wait that is cut short then still
                // returns that count.
                let has_waited = did_nothing || self.result == to_submit as i64;
                flags & RING_WAITS != 0 && to_complete > 0 && has_waited
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_open(number: c_long, arguments: [i64; 4], result: i64) -> bool {
        let [a, b, c, d] = arguments.map(|word| word as u64);
        let arguments = [a, b, c, d, 0, 0];
        Interrupted {
            number: number as u64,
            arguments,
            result,
            ..Default::default()
        }
        .may_be_unfinished()
    }

    #[test]
    fn only_a_call_that_may_have_more_to_do_goes_to_the_agent() {
        assert!(is_open(SYS_write, [1, 0, 100, 0], 99));
        assert!(!is_open(SYS_write, [1, 0, 100, 0], 100));
        assert!(!is_open(SYS_write, [1, 0, 100, 0], -EPIPE as i64));
        assert!(!is_open(SYS_sendto, [1, 0, 100, MSG_DONTWAIT.into()], 99));
        assert!(is_open(SYS_epoll_pwait, [3, 0, 1, 500], INTERRUPTED));
        assert!(!is_open(SYS_epoll_pwait, [3, 0, 1, -1], INTERRUPTED));
        assert!(is_open(SYS_io_uring_enter, [3, 2, 1, 1], 2));
        assert!(!is_open(SYS_io_uring_enter, [3, 2, 1, 1], 1));
        assert!(!is_open(SYS_close, [3, 0, 0, 0], INTERRUPTED));
    }
}
