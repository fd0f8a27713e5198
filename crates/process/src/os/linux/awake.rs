//! Keeps unbury from being stopped while it holds a program's threads, which would stay held.

use super::signals::{self, Action};
use libc::{SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::time::Duration;

/// How often [`Awake::renew`] must be called.
pub const RENEWAL: Duration = Duration::from_millis(20);
/// How long `SIGSTOP` can last. If the alarm comes only because the machine is busy, it does no
/// harm.
const ALARM: Duration = Duration::from_millis(100);

/// How many of [`Awake`] there are.
static HOLDS: AtomicU32 = AtomicU32::new(0);
/// The signal that will stop unbury when there are none, or zero.
static POSTPONED: AtomicI32 = AtomicI32::new(0);

extern "C" fn postpone(signal: c_int, info: &libc::siginfo_t, _: usize) {
    match signal {
        SIGCONT if info.si_code == libc::SI_TIMER => {}
        SIGCONT => POSTPONED.store(0, SeqCst),
        _ => {
            POSTPONED.store(signal, SeqCst);
            stop_if_free();
        }
    }
}

fn stop_if_free() {
    if HOLDS.load(SeqCst) == 0
        && let signal @ 1.. = POSTPONED.swap(0, SeqCst)
    {
        signals::stop_by(signal);
    }
}

/// A timer that sends `SIGCONT`, and is not set yet.
fn continuing_timer() -> Option<c_int> {
    let mut timer: c_int = 0;
    // Before 2.34, glibc has its functions for timers in another library.
    // SAFETY: the call reads the event, for which zeros are valid, and writes the timer's id.
    let result = unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = SIGCONT;
        libc::syscall(
            libc::SYS_timer_create,
            libc::CLOCK_MONOTONIC,
            &raw const event,
            &raw mut timer,
        )
    };
    (result == 0).then_some(timer)
}

/// While this lives, Ctrl-Z waits. `SIGSTOP` cannot be caught, so a timer undoes it.
pub struct Awake {
    timer: Option<c_int>,
}

impl Awake {
    pub fn new() -> Self {
        // Under `run` these are caught for the program already, and do not stop unbury.
        for signal in [SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT] {
            if signals::is_default(signal) {
                Action::Call(postpone).set(signal);
            }
        }
        HOLDS.fetch_add(1, SeqCst);
        let awake = Awake {
            timer: continuing_timer(),
        };
        awake.renew();
        awake
    }

    /// Puts the alarm off.
    pub fn renew(&self) {
        let Some(timer) = self.timer else { return };
        let interval_and_value = [0, 0, 0, i64::from(ALARM.subsec_nanos())];
        // SAFETY: the call only reads two `timespec`s.
        unsafe {
            libc::syscall(
                libc::SYS_timer_settime,
                timer,
                0,
                &raw const interval_and_value,
                0usize,
            )
        };
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            // SAFETY: the timer is this value's own.
            unsafe { libc::syscall(libc::SYS_timer_delete, timer) };
        }
        HOLDS.fetch_sub(1, SeqCst);
        stop_if_free();
    }
}
