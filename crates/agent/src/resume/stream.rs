//! Moves the rest of a call's bytes through a pipe, a stream socket, a terminal or a device.
//!
//! It waits in `ppoll`, and not in the transfer itself. A transfer that has done nothing yet would
//! be restarted after a handler, and would take an error that the program's next call should get.

use super::descriptor::{Descriptor, Medium};
use super::wait::{Deadline, Polled, Unfinished};
use crate::os::linux::arch::syscall;
use crate::os::linux::threads::kernel_time;
use libc::*;

/// The kernel moves no more in one call.
pub const LONGEST_TRANSFER: u64 = 0x7fff_f000;
/// How long to rest when a socket is ready only with notices in its error queue, which stay there.
const REST_NANOSECONDS: u64 = 1_000_000;

/// One call's bytes.
pub struct Stream<'a> {
    call: Unfinished<'a>,
    descriptor: Descriptor,
    /// The buffers that the program gave to that call.
    pieces: &'a [iovec],
    /// How many bytes have been moved.
    done: u64,
}

impl<'a> Stream<'a> {
    /// # Safety
    /// The `pieces` must be the buffers that the program has given to the `call`.
    pub unsafe fn new(
        call: Unfinished<'a>,
        descriptor: Descriptor,
        pieces: &'a [iovec],
        done: u64,
    ) -> Self {
        Stream {
            call,
            descriptor,
            pieces,
            done,
        }
    }

    pub fn done(&self) -> u64 {
        self.done
    }

    pub fn total(&self) -> u64 {
        let sum = self
            .pieces
            .iter()
            .fold(0u64, |sum, piece| sum.saturating_add(piece.iov_len as u64));
        sum.min(LONGEST_TRANSFER)
    }

    /// The address and length of what is left of the first buffer that is not done.
    fn next_piece(&self) -> Option<[u64; 2]> {
        let room = LONGEST_TRANSFER
            .checked_sub(self.done)
            .filter(|room| *room > 0)?;
        let mut skipped = self.done;
        for piece in self.pieces {
            match (piece.iov_len as u64).checked_sub(skipped) {
                Some(left @ 1..) => return Some([piece.iov_base as u64 + skipped, left.min(room)]),
                _ => skipped -= piece.iov_len as u64,
            }
        }
        None
    }

    /// Moves what the call would have gone on to move. `message` is the header that `recvmsg` was
    /// given.
    ///
    /// # Safety
    /// The call must be one that sends, or else one that receives, as `is_sending` says. Any
    /// `message` must be the call's own.
    pub unsafe fn complete(&mut self, is_sending: bool, message: Option<&mut msghdr>) {
        if self.done >= self.total() {
            return;
        }
        match (self.descriptor.medium(), is_sending) {
            (Medium::Endless, _) => self.move_all(if is_sending { SYS_write } else { SYS_read }, 0),
            (Medium::File, _) => {}
            _ if !self.descriptor.is_blocking() => {}
            (Medium::Socket, _) if !self.descriptor.is_stream() => {}
            (Medium::Socket, true) => self.send(),
            // SAFETY: the caller vouches for the header.
            (Medium::Socket, false) => unsafe { self.receive(message) },
            (_, true) => self.move_all(SYS_write, POLLOUT),
            (Medium::OtherDevice, false) => self.read_terminal(),
            (_, false) => {}
        }
    }

    /// For a medium that takes or gives every byte before it returns. It is ready on `events`, if
    /// any.
    fn move_all(&mut self, number: c_long, events: i16) {
        let mut is_waiting = events != 0;
        while let Some([address, len]) = self.next_piece() {
            if is_waiting && self.call.poll(self.descriptor.0, events, None) == Polled::Interrupted
            {
                return;
            }
            let arguments = [self.descriptor.0 as u64, address, len, 0, 0, 0];
            // SAFETY: these bytes are part of the program's own call.
            let outcome = unsafe { self.call.block(number, &arguments, false) };
            self.done += outcome.result.max(0) as u64;
            let is_short = outcome.result != len as i64;
            if is_short && !outcome.may_be_cut_short() {
                return;
            }
            is_waiting = is_short && events != 0;
        }
    }

    /// Waits until a socket has one of `events`. `None` if the call would have ended first.
    fn await_socket(&self, events: i16, deadline: Option<Deadline>) -> Option<i16> {
        loop {
            let Polled::Ready(ready) = self.call.poll(self.descriptor.0, events, deadline) else {
                return None;
            };
            if ready != POLLERR {
                return Some(ready);
            }
            let is_late = deadline.is_some_and(|deadline| deadline.nanoseconds_left() == 0);
            let rest = Deadline::after(kernel_time(), REST_NANOSECONDS);
            if is_late || self.call.poll(-1, 0, Some(rest)) == Polled::Interrupted {
                return None;
            }
        }
    }

    #[inline(never)]
    fn send(&mut self) {
        // These belong to the call's first bytes. And once some are sent, a closed socket raises no
        // signal.
        let first_only = MSG_FASTOPEN | MSG_ZEROCOPY;
        let flags = self.call.flags() & !first_only | MSG_DONTWAIT | MSG_NOSIGNAL;
        let timeout = self.descriptor.timeout(true);
        let mut began = self.call.began;
        let mut is_full = true;
        while let Some([address, len]) = self.next_piece() {
            let deadline = timeout.map(|timeout| Deadline::after(began, timeout));
            if is_full
                && self
                    .await_socket(POLLOUT, deadline)
                    .is_none_or(|ready| ready & POLLHUP != 0)
            {
                return;
            }
            let arguments = [
                self.descriptor.0 as usize,
                address as usize,
                len as usize,
                flags as usize,
            ];
            // SAFETY: these bytes are part of the program's own call.
            let sent = unsafe { syscall(SYS_sendto, arguments) };
            if sent <= 0 && sent != -EAGAIN as isize {
                return;
            }
            self.done += sent.max(0) as u64;
            is_full = sent != len as isize;
            // A local socket's timeout is for each packet, and any other's for the whole call.
            if timeout.is_some() && sent > 0 && self.descriptor.is_local() {
                began = kernel_time();
            }
        }
    }

    /// # Safety
    /// Any `message` must be the call's own.
    #[inline(never)]
    unsafe fn receive(&mut self, mut message: Option<&mut msghdr>) {
        let flags = self.call.flags();
        let wanted = match flags & MSG_WAITALL {
            0 => self.descriptor.low_water_mark().min(self.total()),
            _ => self.total(),
        };
        let deadline = self
            .descriptor
            .timeout(false)
            .map(|timeout| Deadline::after(self.call.began, timeout));
        while let Some(piece) = self.next_piece().filter(|_| self.done < wanted) {
            if message
                .as_deref()
                .is_some_and(|message| self.ends_at_control(message))
            {
                return;
            }
            let Some(ready) = self.await_socket(POLLIN, deadline) else {
                return;
            };
            if ready & POLLHUP != 0 && self.descriptor.queued() == 0 {
                return;
            }
            let flags = flags & !MSG_WAITALL | MSG_DONTWAIT;
            // SAFETY: the piece is part of the call's buffers, and the caller vouches for the
            // header.
            let received = unsafe { self.receive_once(piece, flags, message.as_deref_mut()) };
            if received <= 0 && received != -EAGAIN as isize {
                return;
            }
            self.done += received.max(0) as u64;
        }
    }

    /// Whether to read no further. Descriptors end a read. And where the room for them is not
    /// known, reading on could lose some.
    fn ends_at_control(&self, message: &msghdr) -> bool {
        if message.msg_control.is_null() || !self.descriptor.is_local() {
            return false;
        }
        // SAFETY: the kernel has filled in the control messages, and the macros keep within them.
        let has_descriptors = unsafe {
            let first = CMSG_FIRSTHDR(message).as_ref();
            core::iter::successors(first, |header| CMSG_NXTHDR(message, *header).as_ref())
                .any(|header| header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_RIGHTS)
        };
        has_descriptors || self.call.control_len == 0
    }

    /// # Safety
    /// The bytes must be part of the call's buffers, and any `message` must be the call's own.
    unsafe fn receive_once(
        &self,
        [address, len]: [u64; 2],
        flags: c_int,
        message: Option<&mut msghdr>,
    ) -> isize {
        let socket = self.descriptor.0 as usize;
        let Some(message) = message.filter(|_| self.call.control_len != 0) else {
            // SAFETY: these bytes are part of the program's own call.
            return unsafe {
                syscall(
                    SYS_recvfrom,
                    [socket, address as usize, len as usize, flags as usize],
                )
            };
        };
        let mut piece = iovec {
            iov_base: address as *mut _,
            iov_len: len as usize,
        };
        let mut own = *message;
        own.msg_name = core::ptr::null_mut();
        own.msg_iov = &raw mut piece;
        own.msg_iovlen = 1;
        own.msg_controllen = self.call.control_len as _;
        // SAFETY: as above, and the room for control messages is the program's too.
        let received =
            unsafe { syscall(SYS_recvmsg, [socket, &raw mut own as usize, flags as usize]) };
        if received > 0 {
            message.msg_controllen = own.msg_controllen;
            message.msg_flags |= own.msg_flags;
        }
        received
    }

    #[inline(never)]
    fn read_terminal(&mut self) {
        let Some((least, pause)) = self.descriptor.raw_terminal() else {
            return;
        };
        if self.done >= least {
            return;
        }
        let mut last_byte = self.call.began;
        while let Some([address, len]) = self.next_piece() {
            // A read returns once its buffer is full, so asking for no more than this heeds what is
            // done.
            let wanted = least
                .saturating_sub(self.done)
                .max(self.descriptor.queued())
                .min(len);
            let has_ended = |pause| {
                let deadline = Deadline::after(last_byte, pause);
                !matches!(
                    self.call.poll(self.descriptor.0, POLLIN, Some(deadline)),
                    Polled::Ready(_)
                )
            };
            if wanted == 0 || pause.is_some_and(has_ended) {
                return;
            }
            let arguments = [self.descriptor.0 as u64, address, wanted, 0, 0, 0];
            // SAFETY: these bytes are part of the program's own call.
            let outcome = unsafe { self.call.block(SYS_read, &arguments, false) };
            self.done += outcome.result.max(0) as u64;
            if outcome.result <= 0 || outcome.result < wanted as i64 && !outcome.was_stopped {
                return;
            }
            last_byte = kernel_time();
        }
    }
}
