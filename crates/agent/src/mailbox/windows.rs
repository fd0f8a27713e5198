//! Requests to the recorder, and its requests to hold threads still. Every wait ends if the
//! recorder dies or hangs.

use crate::os::windows::others::Others;
use crate::os::windows::threads::{keeping_last_error, now, thread_id};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use ledger::{Handover, Header, Mailbox, Request};
use windows_sys::Win32::Foundation::{CloseHandle, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::{SetEvent, WaitForSingleObject};

/// How long the recorder may show no sign of life.
const PATIENCE_NANOSECONDS: u64 = 10_000_000_000;

static DOORBELL: AtomicUsize = AtomicUsize::new(0);
static RECORDER: AtomicUsize = AtomicUsize::new(0);
/// If the recorder is killed, the next one gets the ledger through this handle.
#[cfg_attr(feature = "standalone", unsafe(export_name = "unbury_section"))]
static SECTION: AtomicUsize = AtomicUsize::new(0);

/// Takes over a recorder's handles, and closes those from before.
pub fn connect(handover: &Handover) {
    let handles = [
        (&SECTION, handover.ledger),
        (&DOORBELL, handover.doorbell),
        (&RECORDER, handover.recorder),
    ];
    for (slot, handle) in handles {
        let old = slot.swap(handle as usize, SeqCst);
        if old != 0 {
            // SAFETY: the handle was the agent's own.
            unsafe { CloseHandle(old as _) };
        }
    }
}

pub fn ring(mailbox: &Mailbox) {
    mailbox.doorbell.fetch_add(1, Release);
    // SAFETY: the handle is the agent's own, or null.
    keeping_last_error(|| unsafe { SetEvent(DOORBELL.load(Relaxed) as _) });
}

/// Waits until `is_done`. False if the recorder is gone. After that, no thread waits until it is
/// back.
pub fn wait(header: &Header, mut is_done: impl FnMut() -> bool) -> bool {
    let mailbox = &header.mailbox;
    let mut beat = mailbox.heartbeat.load(Relaxed);
    let mut beat_time = now();
    while !is_done() {
        if mailbox.absent.load(Relaxed) != 0 {
            return false;
        }
        let latest = mailbox.heartbeat.load(Relaxed);
        if latest != beat {
            beat = latest;
            beat_time = now();
        }
        // Waiting a millisecond for the recorder's end is also the pause between two looks.
        // SAFETY: waiting changes no memory.
        let outcome =
            keeping_last_error(|| unsafe { WaitForSingleObject(RECORDER.load(Relaxed) as _, 1) });
        let has_ended = outcome != WAIT_TIMEOUT;
        if has_ended || now() - beat_time > PATIENCE_NANOSECONDS {
            mailbox.absent.store(1, Release);
            return false;
        }
    }
    true
}

#[cold]
pub fn wait_at_gate(header: &Header) {
    if !wait(header, || header.scan_gate.load(Acquire) == 0) {
        header.scan_gate.store(0, Relaxed);
    }
}

/// Holds the other threads still for as long as the recorder asks that of this one.
pub fn hold_if_asked(header: &Header) {
    let mailbox = &header.mailbox;
    let this_thread = thread_id();
    let is_asked = || mailbox.hold.load(Acquire) == this_thread;
    if !is_asked() {
        return;
    }
    let Some(_suspended) = Others::suspend() else {
        return;
    };
    mailbox.held.store(this_thread, Release);
    ring(mailbox);
    if !wait(header, || !is_asked()) {
        mailbox.hold.store(0, Relaxed);
    }
    // Before the threads go on, so that a recorder that wakes up late knows that its scan is void.
    mailbox.held.store(0, SeqCst);
}

/// Takes the mailbox, lets `prepare` fill in the request, and says whether it was answered.
pub fn ask(header: &Header, request: Request, prepare: impl FnOnce()) -> bool {
    let mailbox = &header.mailbox;
    let try_lock = || {
        mailbox
            .owner
            .compare_exchange(0, thread_id(), Acquire, Relaxed)
            .is_ok()
    };
    if !wait(header, try_lock) {
        return false;
    }
    prepare();
    mailbox.request.store(request as u32, Release);
    ring(mailbox);
    let answered = wait(header, || {
        hold_if_asked(header);
        mailbox.request.load(Acquire) == 0
    });
    mailbox.request.store(0, Relaxed);
    mailbox.owner.store(0, Release);
    answered
}
