//! Makes a ledger for a service that starts with no recorder at hand. One takes it over later.

use super::arch::syscall;
use super::limits::{self, soft_limit};
use super::{environment, memory, threads};
use core::ops::Range;
use core::sync::atomic::Ordering::Release;
use ledger::{Header, Ledger};
use libc::*;

/// Whether systemd started this very process. Its children inherit the variables too.
fn is_started_by_systemd() -> bool {
    match environment::get("SYSTEMD_EXEC_PID") {
        Some(pid) => {
            pid.to_str().ok().and_then(|pid| pid.parse().ok()) == Some(threads::process_id())
        }
        // SAFETY: the call has no effect.
        None => (unsafe { syscall(SYS_getppid, []) }) == 1,
    }
}

/// Reserves addresses for a new ledger, whose header is ready. `wish` is the variable that asks for it.
pub fn own_ledger(wish: &core::ffi::CStr) -> Option<Range<usize>> {
    let len = Ledger::len_within(
        soft_limit(RLIMIT_AS as usize),
        soft_limit(RLIMIT_FSIZE as usize),
    )
    .filter(|_| is_started_by_systemd())?;
    // SAFETY: the name is a C string, and the descriptor is this function's own.
    let range = unsafe {
        let flags = (MFD_CLOEXEC | MFD_ALLOW_SEALING) as usize;
        let file = Some(syscall(
            SYS_memfd_create,
            [c"unbury-ledger".as_ptr() as usize, flags],
        ))
        .filter(|file| *file >= 0)?;
        let range =
            (syscall(SYS_ftruncate, [file as usize, len]) == 0).then(|| memory::reserve(file));
        syscall(SYS_close, [file as usize]);
        range??
    };
    memory::commit(range.start..range.start + size_of::<Header>()).then_some(())?;
    // SAFETY: the header's pages were just made usable, and nothing else is read through this view.
    let header = unsafe { Ledger::new(range.start as *const u8, range.len()) }?.header();
    if let Some((_, rate)) = wish.to_str().ok().and_then(|wish| wish.split_once(':')) {
        header
            .interval_adapts
            .store((rate == "auto").into(), Release);
        header.interval.store(
            rate.parse().unwrap_or(ledger::samples::FIRST_INTERVAL),
            Release,
        );
    }
    limits::read_into(&header.limits);
    header.unattended.store(1, Release);
    header.magic.store(ledger::MAGIC, Release);
    Some(range)
}
