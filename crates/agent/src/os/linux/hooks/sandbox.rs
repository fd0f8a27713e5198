//! The hooks on the two ways to install a seccomp filter. The agent stops before one that would kill
//! the program for the agent's own system calls.

use super::super::real::forward;
use super::super::{memory, start};
use super::id;
use core::sync::atomic::Ordering::SeqCst;
use ledger::seccomp::{TRACKING, fatal_call};

type W = usize;

/// What `prctl` or `syscall` is called with to install one.
pub const fn first_argument(hook: W) -> i32 {
    if hook == id::prctl { libc::PR_SET_SECCOMP } else { libc::SYS_seccomp as i32 }
}

/// Whether the `sock_fprog` at `program` is fatal. Programs pass null to learn what the kernel supports.
fn is_fatal(program: W) -> Option<bool> {
    let (len, start) = (memory::read(program)? as u16 as W, memory::read(program + 8)?);
    let is_there = len > 0
        && start.is_multiple_of(4)
        && (0..len)
            .step_by(256)
            .chain([len - 1])
            .all(|step| memory::is_readable(start.wrapping_add(step * 8)));
    // SAFETY: the instructions are aligned, and were just found readable.
    let filter = is_there.then(|| unsafe { core::slice::from_raw_parts(start as *const _, len) })?;
    Some(fatal_call(filter, TRACKING).is_some())
}

pub extern "C" fn entered<const F: W>(first: W, mode: W, c: W, d: W, e: W) -> W {
    let (strict, filter, program) = match F {
        id::prctl => (libc::SECCOMP_MODE_STRICT, libc::SECCOMP_MODE_FILTER, c),
        _ => (libc::SECCOMP_SET_MODE_STRICT, libc::SECCOMP_SET_MODE_FILTER, d),
    };
    // Strict mode with flags is another way to ask what is supported.
    let is_strict = mode as u32 == strict && (F == id::prctl || c as u32 == 0);
    if let Some(tracker) = start::own_tracker()
        && (is_strict || mode as u32 == filter && is_fatal(program) == Some(true))
    {
        tracker.header().counts.sandboxed.store(1, SeqCst);
        tracker.retire();
        start::settle(None);
    }
    // SAFETY: these are the program's own arguments.
    unsafe { forward::<F, 5>([first, mode, c, d, e]) }
}
