//! Sleeping on a word until it changes, also between processes that share it.

use nix::sys::time::TimeSpec;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Ends an agent's wait for `word` to change.
pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid for the call, which changes no memory.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Sleeps if `word` has this `value`, until a [`wake`], a signal or the `timeout`.
pub fn wait(word: &AtomicU32, value: u32, timeout: Duration) {
    let timeout = TimeSpec::from(timeout);
    let timeout = std::ptr::from_ref::<libc::timespec>(timeout.as_ref());
    // SAFETY: both pointers are valid for the call, which changes no memory.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            libc::FUTEX_WAIT,
            value,
            timeout,
        )
    };
}
