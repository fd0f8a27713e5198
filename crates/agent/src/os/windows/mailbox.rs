//! Requests to the recorder, and its requests to hold threads still. Every wait ends if the recorder
//! dies or hangs.

use super::others::Others;
use super::threads::{keeping_last_error, now, thread_id};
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
pub fn connect(
    &Handover {
        ledger,
        doorbell,
        recorder,
        ..
    }: &Handover,
) {
    for (slot, handle) in [
        (&SECTION, ledger),
        (&DOORBELL, doorbell),
        (&RECORDER, recorder),
    ] {
        if let old @ 1.. = slot.swap(handle as usize, SeqCst) {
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

/// Waits until `is_done`. False if the recorder is gone. After that, no thread waits until it is back.
pub fn wait(header: &Header, mut is_done: impl FnMut() -> bool) -> bool {
    let (mut beat, mut since) = (header.mailbox.heartbeat.load(Relaxed), now());
    while !is_done() {
        if header.mailbox.absent.load(Relaxed) != 0 {
            return false;
        }
        let latest = header.mailbox.heartbeat.load(Relaxed);
        if latest != beat {
            (beat, since) = (latest, now());
        }
        // SAFETY: waiting changes no memory.
        let outcome =
            keeping_last_error(|| unsafe { WaitForSingleObject(RECORDER.load(Relaxed) as _, 1) });
        if outcome != WAIT_TIMEOUT || now() - since > PATIENCE_NANOSECONDS {
            header.mailbox.absent.store(1, Release);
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
    let (mailbox, me) = (&header.mailbox, thread_id());
    if mailbox.hold.load(Acquire) == me
        && let Some(others) = Others::suspend()
    {
        mailbox.held.store(me, Release);
        ring(mailbox);
        if !wait(header, || mailbox.hold.load(Acquire) != me) {
            mailbox.hold.store(0, Relaxed);
        }
        // First, so that a recorder that wakes up late knows that its scan is void.
        mailbox.held.store(0, SeqCst);
        drop(others);
    }
}

/// Takes the mailbox, lets `prepare` fill in the request, and says whether it was answered.
pub fn ask(header: &Header, request: Request, prepare: impl FnOnce()) -> bool {
    let mailbox = &header.mailbox;
    if !wait(header, || {
        mailbox
            .owner
            .compare_exchange(0, thread_id(), Acquire, Relaxed)
            .is_ok()
    }) {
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
