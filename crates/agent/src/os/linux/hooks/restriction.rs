//! The hooks on the ways in which a program restricts itself: limits, locked memory, the processor's
//! clock and seccomp filters.

use super::super::real::forward;
use super::super::{limits, start, threads};
use super::{id, sandbox};
use libc::{PR_SET_SECCOMP, PR_SET_TSC, SYS_mlockall, SYS_prctl, SYS_prlimit64, SYS_seccomp, c_long};

type W = usize;

/// The `libc` crate does not name it for aarch64.
const SYS_SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") { 160 } else { 164 };

/// The first arguments for which `prctl` or `syscall` comes here. Any other call goes straight through.
pub const fn first_arguments(hook: W) -> [i32; 5] {
    match hook {
        id::prctl => [PR_SET_SECCOMP, PR_SET_TSC, PR_SET_TSC, PR_SET_TSC, PR_SET_TSC],
        _ => [
            SYS_seccomp as i32,
            SYS_prctl as i32,
            SYS_prlimit64 as i32,
            SYS_SETRLIMIT as i32,
            SYS_mlockall as i32,
        ],
    }
}

fn real<const F: W>(arguments: [W; 6]) -> W {
    start::start();
    // SAFETY: hooks pass on the arguments that the program gave to this same function.
    unsafe { forward::<F, 6>(arguments) }
}

fn before_prctl(option: W, mode: W, filter: W) {
    match option as i32 {
        PR_SET_SECCOMP => sandbox::before_prctl(mode, filter),
        PR_SET_TSC => threads::use_kernel_clock(),
        _ => {}
    }
}

pub extern "C" fn controlled<const F: W>(option: W, b: W, c: W, d: W, e: W) -> W {
    before_prctl(option, b, c);
    real::<F>([option, b, c, d, e, 0])
}

#[allow(non_upper_case_globals)]
pub extern "C" fn numbered<const F: W>(number: W, b: W, c: W, d: W, e: W, f: W) -> W {
    let arguments = [number, b, c, d, e, f];
    match c_long::from(number as i32) {
        SYS_seccomp => sandbox::before_seccomp(b, c, d),
        SYS_prctl => before_prctl(b, c, d),
        SYS_mlockall => return lock_all::<F>(b, arguments),
        SYS_prlimit64 if d == 0 => {}
        _ => return set_limit::<F>(arguments),
    }
    real::<F>(arguments)
}

fn set_limit<const F: W>(arguments: [W; 6]) -> W {
    let status = real::<F>(arguments);
    if status as i32 == 0 {
        limits::changed();
    }
    status
}

pub extern "C" fn limited<const F: W>(resource: W, new: W) -> W {
    set_limit::<F>([resource, new, 0, 0, 0, 0])
}

pub extern "C" fn limited_for<const F: W>(process: W, resource: W, new: W, old: W) -> W {
    let arguments = [process, resource, new, old, 0, 0];
    if new == 0 { real::<F>(arguments) } else { set_limit::<F>(arguments) }
}

fn lock_all<const F: W>(flags: W, arguments: [W; 6]) -> W {
    start::start();
    // SAFETY: `errno` is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    if !limits::lock_all(flags as i32, || real::<F>(arguments) as i32 == 0) {
        return W::MAX;
    }
    // SAFETY: as above. A first try that failed must leave no trace.
    unsafe { *libc::__errno_location() = errno };
    0
}

pub extern "C" fn locked<const F: W>(flags: W) -> W {
    lock_all::<F>(flags, [flags, 0, 0, 0, 0, 0])
}
