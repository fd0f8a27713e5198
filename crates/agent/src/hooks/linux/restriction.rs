//! The hooks on the ways in which a program restricts itself: limits, locked memory, the
//! processor's clock and seccomp filters. `syscall` is one, so its other calls that matter are
//! sorted out here too.

use super::start::{forward_started, start};
use super::{kernel_pointers, signal};
use crate::lifecycle::linux::{exit, limits, sandbox};
use crate::os::linux::threads;
use libc::{PR_SET_SECCOMP, PR_SET_TSC, c_long};
use libc::{SYS_exit_group, SYS_io_getevents, SYS_io_submit, SYS_rt_sigaction};
use libc::{SYS_mlockall, SYS_prctl, SYS_prlimit64, SYS_seccomp};

/// The `libc` crate does not name it for aarch64.
const SYS_SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") {
    160
} else {
    164
};
/// What these functions return on an error, which is minus one.
const FAILED: usize = usize::MAX;

/// The first arguments for which `prctl`, or else `syscall`, comes here. Any other call goes
/// straight through. The entry stub compares with nine, so the shorter list repeats one.
pub const fn first_arguments(is_prctl: bool) -> [i32; 9] {
    if is_prctl {
        let mut options = [PR_SET_TSC; _];
        options[0] = PR_SET_SECCOMP;
        return options;
    }
    [
        SYS_seccomp as i32,
        SYS_prctl as i32,
        SYS_prlimit64 as i32,
        SYS_SETRLIMIT as i32,
        SYS_mlockall as i32,
        SYS_rt_sigaction as i32,
        SYS_exit_group as i32,
        SYS_io_submit as i32,
        SYS_io_getevents as i32,
    ]
}

fn before_prctl(option: usize, mode: usize, filter: usize) {
    match option as i32 {
        PR_SET_SECCOMP => sandbox::before_prctl(mode, filter),
        PR_SET_TSC => threads::use_kernel_clock(),
        _ => {}
    }
}

/// `prctl`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn controlled<const F: usize>(
    option: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> usize {
    before_prctl(option, b, c);
    // SAFETY: the caller vouches for the call.
    unsafe { forward_started::<F, 6>([option, b, c, d, e, 0]) }
}

/// `syscall`.
///
/// # Safety
/// It must be the program's own call of function `F`.
#[allow(non_upper_case_globals)]
pub unsafe extern "C" fn numbered<const F: usize>(
    number: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    let arguments = [number, b, c, d, e, f];
    // SAFETY: the caller vouches for the call.
    let real = || unsafe { forward_started::<F, 6>(arguments) };
    match c_long::from(number as i32) {
        SYS_seccomp => sandbox::before_seccomp(b, c, d),
        SYS_prctl => before_prctl(b, c, d),
        SYS_mlockall => return lock_all(b, real),
        SYS_exit_group => exit::scan(numbered::<F> as *const () as usize, b as i32),
        SYS_io_submit => return kernel_pointers::submit(c, d, real),
        SYS_io_getevents => {
            let count = real();
            kernel_pointers::completed(e, count);
            return count;
        }
        SYS_rt_sigaction => {
            let status = real();
            if status == 0 {
                // SAFETY: the kernel has just filled in the old action, if there is a place for it.
                unsafe { signal::after_system_call(b, c, d) };
            }
            return status;
        }
        // Without a new limit, it only asks.
        SYS_prlimit64 if d == 0 => {}
        _ => return after_setting_limit(real()),
    }
    real()
}

/// Returns the `status`.
fn after_setting_limit(status: usize) -> usize {
    if status as i32 == 0 {
        limits::changed();
    }
    status
}

/// `setrlimit`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn limited<const F: usize>(resource: usize, new: usize) -> usize {
    // SAFETY: the caller vouches for the call.
    after_setting_limit(unsafe { forward_started::<F, 2>([resource, new]) })
}

/// `prlimit`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn limited_for<const F: usize>(
    process: usize,
    resource: usize,
    new: usize,
    old: usize,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward_started::<F, 4>([process, resource, new, old]) };
    if new == 0 {
        return status;
    }
    after_setting_limit(status)
}

fn lock_all(flags: usize, real: impl Fn() -> usize) -> usize {
    start();
    // SAFETY: `errno` is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    if !limits::lock_all(flags as i32, || real() as i32 == 0) {
        return FAILED;
    }
    // SAFETY: as above. A first try that failed must leave no trace.
    unsafe { *libc::__errno_location() = errno };
    0
}

/// `mlockall`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn locked<const F: usize>(flags: usize) -> usize {
    // SAFETY: the caller vouches for the call.
    lock_all(flags, || unsafe { forward_started::<F, 1>([flags]) })
}
