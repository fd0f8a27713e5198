//! Requests to the recorder, one at a time.

use super::futex::{ring, wake_all};
use super::patience::{is_absent, is_in_other_namespace};
use super::waiting::{wait_for_zero, wait_for_zero_while};
use crate::os::{now, process_id, thread_has_ended, thread_id};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use ledger::{Header, Request};

/// How long a thread may have the mailbox without asking anything. It is then stopped, or is the
/// work of a wild write.
const IDLE_OWNER_NANOSECONDS: u64 = 10_000_000_000;

/// Takes the mailbox, lets `prepare` fill in the request, and lets `read` take the answer.
pub fn ask<T>(
    header: &Header,
    request: Request,
    prepare: impl FnOnce(),
    read: impl FnOnce() -> T,
) -> Option<T> {
    if header.unattended.load(Acquire) != 0 {
        return None;
    }
    let mut answer = None;
    if !is_absent(header) && lock(header) {
        answer = exchange(header, request, prepare, read);
        header.mailbox.owner.store(0, Release);
        wake_all(&header.mailbox.owner);
    }
    let leaves_a_gap = !matches!(request, Request::ExecFailed | Request::Libraries);
    if answer.is_none() && header.mailbox.absent.load(Relaxed) != 0 && leaves_a_gap {
        header.counts.unanswered.fetch_add(1, Relaxed);
    }
    answer
}

/// The same for a request that has neither an argument nor an answer.
pub fn tell(header: &Header, request: Request) {
    ask(header, request, || (), || ());
}

/// Frees the mailbox if the calling thread was using it when a fatal signal came.
pub fn abandon_own_request(header: &Header) {
    let mailbox = &header.mailbox;
    if mailbox.owner.load(Acquire) == thread_id() && !is_in_other_namespace(header) {
        // The thread may not have got as far as ringing.
        ring(mailbox);
        wait_for_zero(header, &mailbox.request);
        mailbox.owner.store(0, Release);
    }
}

/// Whether the thread that has the mailbox may still be there.
fn is_alive(header: &Header, owner: u32) -> bool {
    let process = header.pid.load(Relaxed);
    // The owner may be a child, which has the mailbox too.
    !thread_has_ended(process, owner)
        || !thread_has_ended(owner, owner)
        || is_in_other_namespace(header)
}

/// Makes the calling thread the mailbox's owner, unless the wait for that is in vain.
fn lock(header: &Header) -> bool {
    let mailbox = &header.mailbox;
    let this_thread = thread_id();
    while let Err(owner) = mailbox
        .owner
        .compare_exchange(0, this_thread, Acquire, Relaxed)
    {
        // A signal handler that exits while its own thread has the mailbox must not wait for it.
        if owner == this_thread && !is_in_other_namespace(header) {
            return false;
        }
        let mut idle_since = now();
        let is_at_work = |current| {
            if current != owner || mailbox.pending().is_some() {
                idle_since = now();
            }
            is_alive(header, current) && now() - idle_since < IDLE_OWNER_NANOSECONDS
        };
        let was_released = wait_for_zero_while(header, &mailbox.owner, is_at_work);
        if !was_released && is_alive(header, owner) {
            return false;
        }
        if !is_alive(header, owner) {
            // The recorder may still be working on what that thread asked.
            if !wait_for_zero(header, &mailbox.request) {
                return false;
            }
            let _ = mailbox.owner.compare_exchange(owner, 0, Relaxed, Relaxed);
        }
    }
    true
}

/// Makes a request, as the mailbox's owner.
fn exchange<T>(
    header: &Header,
    request: Request,
    prepare: impl FnOnce(),
    read: impl FnOnce() -> T,
) -> Option<T> {
    // The owner before this one may have given up on a request that the recorder is yet to finish.
    if is_absent(header) {
        return None;
    }
    let mailbox = &header.mailbox;
    prepare();
    mailbox.process.store(process_id(), Relaxed);
    mailbox.request.store(request as u32, Release);
    ring(mailbox);
    let answer = wait_for_zero(header, &mailbox.request).then(read);
    mailbox.finish(request);
    answer
}
