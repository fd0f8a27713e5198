//! Calls on descriptors. One that did nothing is made again once its socket is ready, and one that
//! did a part is completed.

use super::descriptor::{Descriptor, Medium};
use super::stream::{LONGEST_TRANSFER, Stream};
use super::wait::{Deadline, Outcome, Polled, Unfinished, all_handlers_restart};
use crate::os::linux::threads::kernel_time;
use core::slice;
use ledger::interrupted::{Buffer, INTERRUPTED};
use libc::*;

/// The kernel takes no more messages in one call.
const MOST_MESSAGES: u64 = 1024;

fn events(is_sending: bool) -> i16 {
    if is_sending { POLLOUT } else { POLLIN }
}

/// The call's first result that is not void. `expired` is the error that its timeout ends it with.
#[inline(never)]
fn first_result(
    call: Unfinished,
    descriptor: Descriptor,
    is_sending: bool,
    expired: c_int,
) -> Outcome {
    let mut outcome = Outcome {
        result: call.result,
        was_stopped: true,
    };
    if !outcome.is_void() {
        return outcome;
    }
    let ended = |result| Outcome {
        result,
        was_stopped: false,
    };
    let timeout = (descriptor.medium() == Medium::Socket)
        .then(|| descriptor.timeout(is_sending))
        .flatten();
    let deadline = timeout.map(|timeout| Deadline::after(call.began, timeout));
    while outcome.is_void() {
        let polled =
            deadline.map(|deadline| call.poll(descriptor.0, events(is_sending), Some(deadline)));
        match polled {
            Some(Polled::TimedOut) => return ended((-expired).into()),
            Some(Polled::Interrupted) => return ended(INTERRUPTED),
            _ => outcome = call.repeat(),
        }
        // A local socket always looks ready to connect, and its call then starts its timeout
        // afresh.
        if outcome.is_void() && deadline.is_some_and(|deadline| deadline.nanoseconds_left() == 0) {
            return ended((-expired).into());
        }
    }
    outcome
}

/// How much a call has done, if it may have more to do.
fn part_done(outcome: Outcome) -> Option<u64> {
    (outcome.was_stopped && outcome.result > 0).then_some(outcome.result as u64)
}

pub fn finish_connection(call: Unfinished, is_sending: bool) -> i64 {
    let socket = Descriptor(call.arguments[0] as i32);
    let expired = if is_sending && !socket.is_local() {
        EINPROGRESS
    } else {
        EAGAIN
    };
    first_result(call, socket, is_sending, expired).result
}

/// # Safety
/// The other parameters must be those of the call's [`Kind`](ledger::interrupted::Kind).
#[inline(never)]
pub unsafe fn finish(call: Unfinished, is_sending: bool, buffer: Buffer) -> i64 {
    let [descriptor, address, len, ..] = call.arguments;
    let descriptor = Descriptor(descriptor as i32);
    if call.result == INTERRUPTED
        && !is_sending
        && descriptor.medium() == Medium::OtherDevice
        && let Some((0, Some(timeout))) = descriptor.raw_terminal()
    {
        return finish_timed_terminal(call, descriptor, timeout);
    }
    let first = first_result(call, descriptor, is_sending, EAGAIN);
    let Some(done) = part_done(first) else {
        return first.result;
    };
    if call.flags() & MSG_PEEK != 0 {
        return finish_peek(call, first);
    }
    let whole = iovec {
        iov_base: address as *mut _,
        iov_len: len as usize,
    };
    // SAFETY: the call has read such structures at that address, and may write to them until it
    // returns.
    let (pieces, message) = unsafe {
        match buffer {
            Buffer::Plain => (slice::from_ref(&whole), None),
            Buffer::Vector => (
                slice::from_raw_parts(address as *const iovec, len as usize),
                None,
            ),
            Buffer::Message => {
                let message = address as *mut msghdr;
                (pieces_of(&*message), (!is_sending).then(|| &mut *message))
            }
            Buffer::Messages => {
                let count = u64::from(len as u32).min(MOST_MESSAGES) as usize;
                let messages = slice::from_raw_parts_mut(address as *mut mmsghdr, count);
                return finish_messages(call, is_sending, messages, done as usize) as i64;
            }
        }
    };
    // SAFETY: those are the call's own buffers.
    let mut stream = unsafe { Stream::new(call, descriptor, pieces, done) };
    // SAFETY: that is the call's own direction and header.
    unsafe { stream.complete(is_sending, message) };
    stream.done() as i64
}

/// # Safety
/// The header must be one that the kernel has accepted.
unsafe fn pieces_of<'a>(message: &msghdr) -> &'a [iovec] {
    #[allow(clippy::unnecessary_cast, reason = "with musl the length is an `int`")]
    match message.msg_iovlen as usize {
        0 => &[],
        // SAFETY: the caller vouches for the array.
        len => unsafe { slice::from_raw_parts(message.msg_iov, len) },
    }
}

/// A read that returns the first byte that comes, or nothing after `timeout`.
fn finish_timed_terminal(call: Unfinished, terminal: Descriptor, timeout: u64) -> i64 {
    match call.poll(
        terminal.0,
        POLLIN,
        Some(Deadline::after(call.began, timeout)),
    ) {
        Polled::TimedOut => return 0,
        Polled::Interrupted if !all_handlers_restart() => return INTERRUPTED,
        _ => {}
    }
    first_result(call, terminal, false, EAGAIN).result
}

/// A peek takes nothing away, so it can begin again.
fn finish_peek(call: Unfinished, mut outcome: Outcome) -> i64 {
    while call.flags() & MSG_WAITALL != 0 && outcome.was_stopped {
        outcome = match call.repeat() {
            later if later.result > 0 => later,
            later => Outcome {
                was_stopped: later.is_void(),
                ..outcome
            },
        };
    }
    outcome.result
}

/// Returns how many of the `messages` are done in the end.
///
/// # Safety
/// They must be the call's own, and `is_sending` its direction.
#[inline(never)]
unsafe fn finish_messages(
    call: Unfinished,
    is_sending: bool,
    messages: &mut [mmsghdr],
    mut done: usize,
) -> usize {
    let [socket, _, _, flags, timeout, _] = call.arguments;
    let descriptor = Descriptor(socket as i32);
    // SAFETY: `recvmmsg` takes null or a time there, in which it has stored what is left.
    let is_late =
        || !is_sending && timeout != 0 && unsafe { *(timeout as *const [u64; 2]) } == [0, 0];
    let mut began = call.began;
    loop {
        let count = messages.len();
        let Some(last) = messages.get_mut(done - 1) else {
            return done;
        };
        // SAFETY: the kernel has accepted that header.
        let pieces = unsafe { pieces_of(&last.msg_hdr) };
        // SAFETY: those are the call's own buffers.
        let mut stream = unsafe { Stream::new(call, descriptor, pieces, last.msg_len.into()) };
        let is_over = call.flags() & MSG_WAITFORONE != 0 || !descriptor.is_blocking() || is_late();
        if !is_sending && !is_over && done < count {
            // `recvmmsg` has kept the interruption as an error for the next call.
            descriptor.clear_error();
        }
        // SAFETY: that is the call's own direction and header.
        unsafe { stream.complete(is_sending, (!is_sending).then_some(&mut last.msg_hdr)) };
        last.msg_len = stream.done() as u32;
        let was_cut_short = is_sending && stream.done() < stream.total();
        if is_over || done == count || was_cut_short {
            return done;
        }
        let deadline = descriptor
            .timeout(is_sending)
            .map(|timeout| Deadline::after(began, timeout));
        if !matches!(
            call.poll(descriptor.0, events(is_sending), deadline),
            Polled::Ready(_)
        ) {
            return done;
        }
        let rest = messages.as_mut_ptr().wrapping_add(done) as u64;
        let arguments = [socket, rest, (count - done) as u64, flags, timeout, 0];
        // SAFETY: this is the program's call, for the rest of its array.
        let outcome = unsafe { call.block(call.number as c_long, &arguments, false) };
        done += outcome.result.max(0) as usize;
        if !outcome.may_be_cut_short() {
            return done;
        }
        began = kernel_time();
    }
}

/// The three numbers are the places of arguments.
///
/// # Safety
/// The other parameters must be those of the call's [`Kind`](ledger::interrupted::Kind).
#[inline(never)]
pub unsafe fn finish_copy(call: Unfinished, from: usize, to: usize, len: usize) -> i64 {
    let mut arguments = call.arguments;
    let source = Descriptor(arguments[from] as i32);
    let target = Descriptor(arguments[to] as i32);
    let medium = target.medium();
    // A copy into a pipe waits only for its first byte, and may then do less than was asked.
    if medium == Medium::Pipe {
        return first_result(call, source, false, EAGAIN).result;
    }
    let first = first_result(call, target, true, EAGAIN);
    let Some(mut done) = part_done(first).filter(|_| target.is_blocking()) else {
        return first.result;
    };
    let total = arguments[len].min(LONGEST_TRANSFER);
    let timeout = (medium == Medium::Socket)
        .then(|| target.timeout(true))
        .flatten();
    let deadline = timeout.map(|timeout| Deadline::after(call.began, timeout));
    // A copy out of a pipe ends when that is empty.
    while done < total && (source.medium() != Medium::Pipe || source.queued() > 0) {
        let polled = call.poll(target.0, POLLOUT, deadline);
        let can_write = matches!(polled, Polled::Ready(ready) if ready & POLLHUP == 0);
        if !can_write {
            break;
        }
        arguments[len] = total - done;
        // SAFETY: this is the program's call for the bytes that are left. The kernel has moved its
        // offsets on.
        let outcome = unsafe { call.block(call.number as c_long, &arguments, false) };
        done += outcome.result.max(0) as u64;
        if !outcome.may_be_cut_short() {
            break;
        }
    }
    done as i64
}

/// # Safety
/// The call must be `getrandom`.
pub unsafe fn finish_random(call: Unfinished) -> i64 {
    let [address, len, flags, ..] = call.arguments;
    let total = len.min(LONGEST_TRANSFER);
    let mut done = call.result.max(0) as u64;
    loop {
        // SAFETY: this is the program's call, for the rest of its buffer.
        let outcome = unsafe {
            call.block(
                SYS_getrandom,
                &[address + done, total - done, flags, 0, 0, 0],
                false,
            )
        };
        done += outcome.result.max(0) as u64;
        if done == total || !outcome.may_be_cut_short() {
            return outcome.or_count(done);
        }
    }
}
