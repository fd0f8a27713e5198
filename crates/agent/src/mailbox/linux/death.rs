//! Whether the process is dying of a signal, which puts a limit on every wait for the recorder.

use crate::os::linux::threads;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The longest that a death waits for the scan. Docker sends `SIGKILL` after ten seconds.
const LONGEST_DELAY_NANOSECONDS: u64 = 8_000_000_000;
/// Another thread waits this long for that death, which is a little longer.
const GIVING_WAY_MILLISECONDS: u32 = 9000;

/// The process that is dying, and its thread that got the signal. A forked child has a copy of
/// these.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static THREAD: AtomicU32 = AtomicU32::new(0);
/// When it stops waiting.
static DEADLINE: AtomicU64 = AtomicU64::new(0);

/// Makes the calling thread the one that `process` dies on. False if another thread is.
pub fn claim(process: u32) -> bool {
    if PROCESS.swap(process, AcqRel) == process {
        return false;
    }
    DEADLINE.store(u64::MAX, Relaxed);
    THREAD.store(threads::thread_id(), Relaxed);
    true
}

pub fn start_countdown() {
    DEADLINE.store(threads::now() + LONGEST_DELAY_NANOSECONDS, Relaxed);
}

pub fn has_begun() -> bool {
    let process = PROCESS.load(Acquire);
    process != 0 && process == threads::process_id()
}

/// Whether the process is dying and may wait no longer.
pub fn is_overdue() -> bool {
    has_begun() && threads::now() > DEADLINE.load(Relaxed)
}

/// Call it before ending the process or running another program. Without unbury, the signal that
/// another thread is dying of would have come first.
pub fn give_way() {
    if has_begun() && THREAD.load(Relaxed) != threads::thread_id() {
        for _ in 0..GIVING_WAY_MILLISECONDS {
            threads::pause();
        }
    }
}
