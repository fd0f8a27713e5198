//! Requests to the recorder. [`super::patience`] ends every wait if that is stopped, dies or hangs.

use super::arch::syscall;
use super::patience::{Patience, STEP_NANOSECONDS, is_absent};
use super::threads::{now, pause, process_id, thread_has_ended, thread_id};
use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use ledger::{Header, Mailbox, Request};

/// How long a thread may have the mailbox without asking anything. It is then stopped, or is the
/// work of a wild write.
const IDLE_OWNER_NANOSECONDS: u64 = 10_000_000_000;

fn wake(word: &AtomicU32) {
    // SAFETY: waking changes no memory.
    unsafe {
        syscall(
            libc::SYS_futex,
            [
                word.as_ptr() as usize,
                libc::FUTEX_WAKE as usize,
                i32::MAX as usize,
            ],
        )
    };
}

pub fn ring(mailbox: &Mailbox) {
    mailbox.doorbell.fetch_add(1, Release);
    wake(&mailbox.doorbell);
}

/// Whether this is a child in a PID namespace of its own, where the ledger's ids mean nothing. It
/// cannot see its parent then.
pub fn is_elsewhere(header: &Header) -> bool {
    let owner = header.pid.load(Relaxed);
    owner != process_id() && thread_has_ended(owner, owner)
}

/// Waits until `is_done`. False if the recorder is gone.
pub fn wait(header: &Header, mut is_done: impl FnMut() -> bool) -> bool {
    let mut patience = Patience::new(header);
    while !is_done() {
        if !patience.lasts() {
            return false;
        }
        pause();
    }
    true
}

/// Waits for `word` to become zero. False if the recorder is gone, or waiting on this value is not wanted.
fn wait_for_zero(header: &Header, word: &AtomicU32, is_wanted: impl Fn(u32) -> bool) -> bool {
    let mut patience = Patience::new(header);
    loop {
        let value = word.load(Acquire);
        if value == 0 {
            return true;
        }
        if !patience.lasts() || !is_wanted(value) {
            return false;
        }
        let timeout = libc::timespec {
            tv_sec: 0,
            tv_nsec: STEP_NANOSECONDS as i64,
        };
        let arguments = [
            word.as_ptr() as usize,
            libc::FUTEX_WAIT as usize,
            value as usize,
            &raw const timeout as usize,
        ];
        // SAFETY: waiting changes no memory.
        unsafe { syscall(libc::SYS_futex, arguments) };
    }
}

#[cold]
pub fn wait_at_gate(header: &Header) {
    if !wait_for_zero(header, &header.scan_gate, |_| true) {
        header.scan_gate.store(0, Relaxed);
    }
}

/// Takes the mailbox, lets `prepare` fill in the request, and passes the answer to `read`.
pub fn ask<T>(
    header: &Header,
    request: Request,
    prepare: impl FnOnce(),
    read: impl FnOnce() -> T,
) -> Option<T> {
    if header.unattended.load(Acquire) != 0 {
        return None;
    }
    let answer = (!is_absent(header))
        .then(|| exchange(header, request, prepare, read))
        .flatten();
    let leaves_a_gap = !matches!(request, Request::ExecFailed | Request::Libraries);
    if answer.is_none() && header.mailbox.absent.load(Relaxed) != 0 && leaves_a_gap {
        header.counts.unanswered.fetch_add(1, Relaxed);
    }
    answer
}

/// Frees the mailbox if the calling thread was using it when a fatal signal came.
pub fn abandon_own_request(header: &Header) {
    let mailbox = &header.mailbox;
    if mailbox.owner.load(Acquire) == thread_id() && !is_elsewhere(header) {
        // The thread may not have got as far as ringing.
        ring(mailbox);
        wait_for_zero(header, &mailbox.request, |_| true);
        mailbox.owner.store(0, Release);
    }
}

fn exchange<T>(
    header: &Header,
    request: Request,
    prepare: impl FnOnce(),
    read: impl FnOnce() -> T,
) -> Option<T> {
    let (mailbox, me) = (&header.mailbox, thread_id());
    // The owner may be a child, which has the mailbox too.
    let is_alive = |owner| {
        [header.pid.load(Relaxed), owner]
            .iter()
            .any(|process| !thread_has_ended(*process, owner))
            || is_elsewhere(header)
    };
    while let Err(owner) = mailbox.owner.compare_exchange(0, me, Acquire, Relaxed) {
        let since = Cell::new(now());
        let is_at_work = |current| {
            if current != owner || mailbox.pending().is_some() {
                since.set(now());
            }
            is_alive(current) && now() - since.get() < IDLE_OWNER_NANOSECONDS
        };
        // A signal handler that exits while its own thread has the mailbox must not wait for it.
        if owner == me && !is_elsewhere(header)
            || !wait_for_zero(header, &mailbox.owner, is_at_work) && is_alive(owner)
        {
            return None;
        }
        if !is_alive(owner) {
            wait_for_zero(header, &mailbox.request, |_| true).then_some(())?;
            let _ = mailbox.owner.compare_exchange(owner, 0, Relaxed, Relaxed);
        }
    }
    // The owner before this one may have given up on a request that the recorder is yet to finish.
    let mut answer = None;
    if !is_absent(header) {
        prepare();
        mailbox.process.store(process_id(), Relaxed);
        mailbox.request.store(request as u32, Release);
        ring(mailbox);
        answer = wait_for_zero(header, &mailbox.request, |_| true).then(read);
        mailbox.finish(request);
    }
    mailbox.owner.store(0, Release);
    wake(&mailbox.owner);
    answer
}
