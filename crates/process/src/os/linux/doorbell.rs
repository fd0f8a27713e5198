//! Wakes the recorder when any agent rings.
//!
//! A thread can sleep on one futex only, so each ledger has a thread that passes its bell on.

use super::shared::{SharedLedger, wake};
use nix::sys::signal::{SigSet, SigmaskHow};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

const STACK: usize = 64 << 10;

static BELL: AtomicU32 = AtomicU32::new(0);
static HEARTBEAT: AtomicU32 = AtomicU32::new(0);

/// Listens to a ledger until it is dropped.
pub struct Doorbell(SharedLedger, Arc<AtomicBool>);

impl Doorbell {
    /// From here on, this ledger's agent can end a [`sleep`].
    pub fn listen(shared: &SharedLedger) -> Self {
        let (own, is_over) = (shared.clone(), Arc::new(AtomicBool::new(false)));
        let doorbell = Doorbell(shared.clone(), is_over.clone());
        let relay = move || {
            let (mailbox, mut heard) = (&own.ledger().header().mailbox, 0);
            while !is_over.load(Acquire) {
                wait(&mailbox.doorbell, heard, Duration::from_secs(1));
                mailbox.heartbeat.store(HEARTBEAT.load(Relaxed), Relaxed);
                let rung = mailbox.doorbell.load(Acquire);
                mailbox.echo.store(rung, Relaxed);
                if std::mem::replace(&mut heard, rung) != rung {
                    BELL.fetch_add(1, Release);
                    wake(&BELL);
                }
            }
        };
        // Signals must go to the thread that they are meant to wake. Without a relay, requests only wait longer.
        if let Ok(mask) = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK) {
            let _ = std::thread::Builder::new().stack_size(STACK).spawn(relay);
            let _ = mask.thread_set_mask();
        }
        doorbell
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        let doorbell = &self.0.ledger().header().mailbox.doorbell;
        self.1.store(true, Release);
        doorbell.fetch_add(1, Release);
        wake(doorbell);
    }
}

/// Tells every agent that the recorder is at work, since any of them may be waiting for its turn.
pub fn beat() {
    HEARTBEAT.fetch_add(1, Relaxed);
}

/// How often agents have rung.
pub fn rings() -> u32 {
    beat();
    BELL.load(Acquire)
}

/// Sleeps until there have been more `rings`, a signal comes, or the time is up.
pub fn sleep(rings: u32, timeout: Duration) {
    wait(&BELL, rings, timeout);
}

fn wait(word: &AtomicU32, value: u32, timeout: Duration) {
    let timeout = nix::sys::time::TimeSpec::from(timeout);
    // SAFETY: both pointers are valid for the call, which changes no memory.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            libc::FUTEX_WAIT,
            value,
            std::ptr::from_ref(timeout.as_ref()),
        )
    };
}
