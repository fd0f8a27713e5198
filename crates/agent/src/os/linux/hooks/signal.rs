//! The hooks on the ways to set a signal's action, which hide the agent's own.

use super::super::c_library::IS_GLIBC;
use super::super::real::forward;
use super::super::signals::{self, Action};

type W = usize;

pub extern "C" fn action_set<const F: W>(signal: W, new: W, old: W) -> i32 {
    // SAFETY: hooks pass on the arguments that the program gave to this same function.
    let status = unsafe { forward::<F, 3>([signal, new, old]) } as i32;
    if status == 0 && old != 0 {
        // SAFETY: the function has just filled that in.
        disguise(signal as i32, unsafe {
            &mut *(old as *mut libc::sigaction)
        });
    }
    if status == 0 && new != 0 {
        signals::renew(signal as i32);
    }
    status
}

fn disguise(signal: i32, action: &mut libc::sigaction) {
    let found = Action {
        handler: action.sa_sigaction,
        flags: action.sa_flags as W,
        ..Action::default()
    };
    let shown = signals::disguise(signal, found);
    action.sa_sigaction = shown.handler;
    action.sa_flags = shown.flags as i32;
    if shown.handler == libc::SIG_DFL && found.handler != libc::SIG_DFL {
        // SAFETY: the kernel's set of signals is the first word of the C library's. A restorer is a word too.
        unsafe {
            (&raw mut action.sa_mask).cast::<W>().write(shown.mask);
            if IS_GLIBC {
                (&raw mut action.sa_restorer)
                    .cast::<W>()
                    .write(shown.restorer);
            }
        }
    }
}

/// For the functions that return the earlier handler.
pub extern "C" fn handler_set<const F: W>(signal: W, handler: W) -> W {
    // SAFETY: as above.
    let handler = unsafe { forward::<F, 2>([signal, handler]) };
    let shown = signals::disguise(
        signal as i32,
        Action {
            handler,
            ..Action::default()
        },
    );
    signals::renew(signal as i32);
    shown.handler
}

/// Call it after the system call has succeeded.
///
/// # Safety
/// `old` must be null, or the action that the kernel has just filled in.
pub unsafe fn after_system_call(signal: W, new: W, old: W) {
    if old != 0 {
        let old = old as *mut Action;
        // SAFETY: the caller vouches for it.
        unsafe { old.write_unaligned(signals::disguise(signal as i32, old.read_unaligned())) };
    }
    if new != 0 {
        signals::renew(signal as i32);
    }
}
