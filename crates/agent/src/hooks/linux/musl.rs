//! Has musl call the agent around a `fork`, and as late as possible in an exit.

use super::process::before_fork;
use crate::lifecycle::linux::{exit, fork};
use crate::tracking::{Call, place};

/// musl runs these handlers before the destructors, and does not tell them the status. So this one
/// only makes `exit` end in the agent.
extern "C" fn at_exit() {
    if !exit::patch_last_step() {
        exit::scan(at_exit as *const () as usize, 0);
    }
}

pub fn register() {
    // What these allocate is not the program's.
    let call = Call::enter();
    if let Some(call) = call {
        call.move_to(place::ALLOCATOR);
    }
    // SAFETY: the handlers have the right types, and the agent is never unloaded.
    unsafe {
        libc::atexit(at_exit);
        libc::pthread_atfork(
            Some(before_fork),
            Some(fork::in_parent),
            Some(fork::in_child),
        );
    }
    if let Some(call) = call {
        call.leave();
    }
}
