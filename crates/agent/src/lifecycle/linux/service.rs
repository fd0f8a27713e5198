//! Makes a ledger for a service that starts with no recorder at hand. One takes it over later.

use super::ledger_file::{self, Reserved};
use crate::os::linux::arch::syscall;
use crate::os::linux::limits::{self, soft_limit};
use crate::os::linux::{environment, threads};
use core::ffi::CStr;
use core::sync::atomic::Ordering::Release;
use ledger::Ledger;
use ledger::samples::FIRST_INTERVAL;
use libc::*;

/// Whether systemd started this very process. Its children inherit the variables too.
fn is_started_by_systemd() -> bool {
    let Some(text) = environment::get("SYSTEMD_EXEC_PID") else {
        // SAFETY: the call has no effect.
        let parent = unsafe { syscall(SYS_getppid, []) };
        return parent == 1;
    };
    let pid = text.to_str().ok().and_then(|pid| pid.parse().ok());
    pid == Some(threads::process_id())
}

fn reserve_new_file(len: usize) -> Option<Reserved> {
    let flags = (MFD_CLOEXEC | MFD_ALLOW_SEALING) as usize;
    // SAFETY: the name is a C string.
    let file = unsafe {
        syscall(
            SYS_memfd_create,
            [c"unbury-ledger".as_ptr() as usize, flags],
        )
    };
    if file < 0 {
        return None;
    }
    let mut reserved = None;
    // SAFETY: the descriptor is this function's own.
    if unsafe { syscall(SYS_ftruncate, [file as usize, len]) } == 0 {
        reserved = ledger_file::reserve(file);
    }
    // SAFETY: as above.
    unsafe { syscall(SYS_close, [file as usize]) };
    reserved
}

/// A new ledger, whose header is ready. `setting` is the value of the variable that asks for it.
pub fn own_ledger(setting: &CStr) -> Option<Reserved> {
    let address_space = soft_limit(RLIMIT_AS as usize);
    let file_size = soft_limit(RLIMIT_FSIZE as usize);
    let len = Ledger::len_within(address_space, file_size)?;
    if !is_started_by_systemd() {
        return None;
    }
    let reserved = reserve_new_file(len)?;
    let header = reserved.header()?;
    if let Ok(setting) = setting.to_str()
        && let Some((_, interval)) = setting.split_once(':')
    {
        header
            .interval_adapts
            .store((interval == "auto").into(), Release);
        header
            .interval
            .store(interval.parse().unwrap_or(FIRST_INTERVAL), Release);
    }
    limits::read_into(&header.limits);
    header.unattended.store(1, Release);
    header.magic.store(ledger::MAGIC, Release);
    Some(reserved)
}
