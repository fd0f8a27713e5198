//! The hooks on the ways in which a program restricts itself: limits, locked memory, the processor's
//! clock and seccomp filters. `syscall` is one, so its other calls that matter are sorted out here too.

use super::super::exit;
use super::super::real::forward;
use super::super::{limits, start, threads};
use super::{id, kernel, sandbox, signal};
use libc::{PR_SET_SECCOMP, PR_SET_TSC, c_long};
use libc::{SYS_exit_group, SYS_io_getevents, SYS_io_submit, SYS_rt_sigaction};
use libc::{SYS_mlockall, SYS_prctl, SYS_prlimit64, SYS_seccomp};

type W = usize;

/// The `libc` crate does not name it for aarch64.
const SYS_SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") {
    160
} else {
    164
};

/// The first arguments for which `prctl` or `syscall` comes here. Any other call goes straight through.
pub const fn first_arguments(hook: W) -> [i32; 9] {
    if hook == id::prctl {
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
        SYS_exit_group => exit::scan(numbered::<F> as *const () as W, b as i32),
        SYS_io_submit => return kernel::submit(c, d, || real::<F>(arguments)),
        SYS_io_getevents => {
            let count = real::<F>(arguments);
            kernel::completed(e, count);
            return count;
        }
        SYS_rt_sigaction => {
            let status = real::<F>(arguments);
            if status == 0 {
                // SAFETY: the kernel has just filled in the old action, if there is a place for it.
                unsafe { signal::after_system_call(b, c, d) };
            }
            return status;
        }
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
    if new == 0 {
        real::<F>(arguments)
    } else {
        set_limit::<F>(arguments)
    }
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
