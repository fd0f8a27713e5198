//! The hooks on the ways to set a signal's action, which hide the agent's own.

use super::real::forward;
use crate::lifecycle::linux::signals::{self, Action};
use crate::os::linux::c_library::IS_GLIBC;

/// `sigaction`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn action_set<const F: usize>(signal: usize, new: usize, old: usize) -> i32 {
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward::<F, 3>([signal, new, old]) } as i32;
    if status == 0 && old != 0 {
        // SAFETY: the function has just filled that in.
        let old = unsafe { &mut *(old as *mut libc::sigaction) };
        disguise(signal as i32, old);
    }
    if status == 0 && new != 0 {
        signals::renew(signal as i32);
    }
    status
}

fn disguise(signal: i32, action: &mut libc::sigaction) {
    let found = Action {
        handler: action.sa_sigaction,
        flags: action.sa_flags as usize,
        ..Action::default()
    };
    let shown = signals::disguise(signal, found);
    action.sa_sigaction = shown.handler;
    action.sa_flags = shown.flags as i32;
    let stood_in_for_default = shown.handler == libc::SIG_DFL && found.handler != libc::SIG_DFL;
    if !stood_in_for_default {
        return;
    }
    // SAFETY: the kernel's set of signals is the first word of the C library's.
    unsafe { (&raw mut action.sa_mask).cast::<usize>().write(shown.mask) };
    if IS_GLIBC {
        // SAFETY: a restorer is a word too.
        unsafe {
            (&raw mut action.sa_restorer)
                .cast::<usize>()
                .write(shown.restorer)
        };
    }
}

/// For the functions that return the earlier handler.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn handler_set<const F: usize>(signal: usize, handler: usize) -> usize {
    // SAFETY: the caller vouches for the call.
    let handler = unsafe { forward::<F, 2>([signal, handler]) };
    let found = Action {
        handler,
        ..Action::default()
    };
    let shown = signals::disguise(signal as i32, found);
    signals::renew(signal as i32);
    shown.handler
}

/// Call it after the system call has succeeded.
///
/// # Safety
/// `old` must be null, or the action that the kernel has just filled in.
pub unsafe fn after_system_call(signal: usize, new: usize, old: usize) {
    if old != 0 {
        let old = old as *mut Action;
        // SAFETY: the caller vouches for it.
        unsafe { old.write_unaligned(signals::disguise(signal as i32, old.read_unaligned())) };
    }
    if new != 0 {
        signals::renew(signal as i32);
    }
}
