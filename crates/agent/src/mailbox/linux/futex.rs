//! Sleeping on a word of the ledger, and waking those that do.

use crate::os::linux::arch::syscall;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Release;
use ledger::Mailbox;
use libc::{FUTEX_WAIT, FUTEX_WAKE, SYS_futex, timespec};

pub fn wake_all(word: &AtomicU32) {
    let arguments = [
        word.as_ptr() as usize,
        FUTEX_WAKE as usize,
        i32::MAX as usize,
    ];
    // SAFETY: waking changes no memory.
    unsafe { syscall(SYS_futex, arguments) };
}

/// Sleeps while `word` has this `value`, for less than a second.
pub fn sleep_while(word: &AtomicU32, value: u32, nanoseconds: u64) {
    let timeout = timespec {
        tv_sec: 0,
        tv_nsec: nanoseconds as i64,
    };
    let arguments = [
        word.as_ptr() as usize,
        FUTEX_WAIT as usize,
        value as usize,
        &raw const timeout as usize,
    ];
    // SAFETY: waiting changes no memory.
    unsafe { syscall(SYS_futex, arguments) };
}

pub fn ring(mailbox: &Mailbox) {
    mailbox.doorbell.fetch_add(1, Release);
    wake_all(&mailbox.doorbell);
}
