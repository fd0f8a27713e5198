//! Wakes the recorder when any agent rings.
//!
//! A thread can sleep on one futex only, so each ledger has a thread that passes its bell on.

use super::futex::{wait, wake};
use super::shared::SharedLedger;
use nix::sys::signal::{SigSet, SigmaskHow};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

/// A listening thread calls next to nothing, and there is one for each process.
const STACK_LEN: usize = 64 << 10;
/// How often it passes the heartbeat on if nobody rings.
const HEARTBEAT_TIME: Duration = Duration::from_secs(1);

static BELL: AtomicU32 = AtomicU32::new(0);
static HEARTBEAT: AtomicU32 = AtomicU32::new(0);

/// Listens to a ledger until it is dropped.
pub struct Doorbell {
    shared: SharedLedger,
    is_over: Arc<AtomicBool>,
}

impl Doorbell {
    /// From here on, this ledger's agent can end a [`sleep`].
    pub fn listen(shared: &SharedLedger) -> Self {
        let shared = shared.clone();
        let is_over = Arc::new(AtomicBool::new(false));
        let doorbell = Doorbell {
            shared: shared.clone(),
            is_over: is_over.clone(),
        };
        // Signals must go to the thread that they are meant to wake. Without a listening thread,
        // requests only wait longer.
        if let Ok(mask) = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK) {
            let thread = std::thread::Builder::new().stack_size(STACK_LEN);
            let _ = thread.spawn(move || pass_on_rings(&shared, &is_over));
            let _ = mask.thread_set_mask();
        }
        doorbell
    }
}

fn pass_on_rings(shared: &SharedLedger, is_over: &AtomicBool) {
    let mailbox = &shared.ledger().header().mailbox;
    let mut heard = 0;
    while !is_over.load(Acquire) {
        wait(&mailbox.doorbell, heard, HEARTBEAT_TIME);
        mailbox.heartbeat.store(HEARTBEAT.load(Relaxed), Relaxed);
        let rung = mailbox.doorbell.load(Acquire);
        mailbox.echo.store(rung, Relaxed);
        if rung != heard {
            heard = rung;
            BELL.fetch_add(1, Release);
            wake(&BELL);
        }
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        let doorbell = &self.shared.ledger().header().mailbox.doorbell;
        self.is_over.store(true, Release);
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
