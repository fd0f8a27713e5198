//! Reads the process's resource limits.

use super::arch::syscall;
use libc::{RLIMIT_AS, RLIMIT_DATA, SYS_prlimit64};

/// The soft limit on a resource.
pub fn soft_limit(resource: usize) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: the call only fills in the pair.
    unsafe {
        syscall(
            SYS_prlimit64,
            [0, resource, 0, limits.as_mut_ptr() as usize],
        )
    };
    let [soft, _hard] = limits;
    soft
}

/// Notes the process's limits in its ledger.
pub fn read_into(limits: &ledger::Limits) {
    let address_space = soft_limit(RLIMIT_AS as usize);
    let data_size = soft_limit(RLIMIT_DATA as usize);
    limits.set(address_space, data_size);
}
