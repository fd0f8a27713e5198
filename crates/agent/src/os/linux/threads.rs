//! Ids and time.

use super::arch::{self, syscall};
use super::{functions, memory};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub fn process_id() -> u32 {
    // SAFETY: the call has no effect.
    unsafe { syscall(libc::SYS_getpid, []) as u32 }
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no effect.
    unsafe { syscall(libc::SYS_gettid, []) as u32 }
}

pub fn thread_has_ended(process: u32, thread: u32) -> bool {
    // SAFETY: signal zero is not delivered.
    let result = unsafe { syscall(libc::SYS_tgkill, [process as usize, thread as usize, 0]) };
    // An id that was read from the ledger may be one that no thread can have.
    [libc::ESRCH, libc::EINVAL].contains(&(-result as i32))
}

/// Whether there is a thread's descriptor at `address`.
pub fn is_descriptor(address: usize) -> bool {
    let (mark, value) = arch::descriptor_mark(address);
    memory::read(mark) == Some(value)
}

static USES_KERNEL_CLOCK: AtomicBool = AtomicBool::new(false);

/// The C library's clock reads the processor's, which is fatal in a thread that has turned that
/// off.
pub fn use_kernel_clock() {
    USES_KERNEL_CLOCK.store(true, Relaxed);
}

fn nanoseconds(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The monotonic clock, by a system call.
pub fn kernel_time() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call only fills in the time.
    unsafe {
        syscall(
            libc::SYS_clock_gettime,
            [libc::CLOCK_MONOTONIC as usize, &raw mut time as usize],
        )
    };
    nanoseconds(time)
}

pub fn now() -> u64 {
    if USES_KERNEL_CLOCK.load(Relaxed) {
        return kernel_time();
    }
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    let clock_gettime = functions::CLOCK_GETTIME.load(Relaxed);
    // SAFETY: a tracker exists only once this is the C library's own `clock_gettime`, which
    // cannot fail with these arguments.
    unsafe {
        functions::call(
            clock_gettime,
            [libc::CLOCK_MONOTONIC as usize, &raw mut time as usize],
        )
    };
    nanoseconds(time)
}

/// Sleeps for a millisecond.
pub fn pause() {
    sleep(1_000_000);
}

/// `nanosleep` would make the kernel forget how to restart the call that a borrowed thread was in.
pub fn sleep(nanoseconds: i64) {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: nanoseconds,
    };
    // SAFETY: the call writes only to the time.
    unsafe { syscall(libc::SYS_ppoll, [0, 0, &raw mut time as usize]) };
}
