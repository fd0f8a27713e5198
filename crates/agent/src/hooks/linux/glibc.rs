//! Has glibc call the agent around a `fork`, and as late as possible in an exit.

use super::process::before_fork;
use crate::lifecycle::linux::{exit, fork};
use crate::os::linux::functions;
use core::sync::atomic::Ordering::Relaxed;

unsafe extern "C" {
    fn __cxa_atexit(handler: extern "C" fn(usize, i32), argument: usize, library: usize) -> i32;
    fn __register_atfork(
        prepare: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        library: usize,
    ) -> i32;
}

/// It is registered before the loader's own handler, so it runs after every destructor.
/// `__libc_freeres` is never called: it crashes whatever still runs.
extern "C" fn at_exit(_: usize, status: i32) {
    exit::scan(functions::EXIT.load(Relaxed), status);
}

pub fn register() {
    // SAFETY: the handlers have the right types, and the agent is never unloaded.
    unsafe {
        __cxa_atexit(at_exit, 0, 0);
        __register_atfork(before_fork, fork::in_parent, fork::in_child, 0);
    }
}
