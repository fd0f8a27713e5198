//! The hooks on the ways in which a process ends, forks, or loads a library.

use super::libraries;
use super::real::forward;
use super::start::start;
use crate::cpu;
use crate::lifecycle::linux::{exit, fork};

/// `_exit`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn exited<const F: usize>(status: usize) {
    start();
    exit::scan(exited::<F> as *const () as usize, status as i32);
    // SAFETY: the caller vouches for the call.
    unsafe { forward::<F, 1>([status]) };
    // Unreachable, and so keeps the calls above from becoming jumps that drop this frame.
    cpu::trap();
}

/// For the functions that end in the C library's own `_exit`. After an attach, that has no jump
/// until now.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn will_exit<const F: usize>(first: usize, second: usize) -> usize {
    exit::patch_last_step();
    // SAFETY: the caller vouches for the call.
    unsafe { forward::<F, 2>([first, second]) }
}

/// musl's loader calls no hook. But its `dlopen` does not care who calls it.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn loaded<const F: usize>(name: usize, flags: usize) -> usize {
    // SAFETY: the caller vouches for the call.
    let library = unsafe { forward::<F, 2>([name, flags]) };
    libraries::after_loading();
    library
}

pub extern "C" fn before_fork() {
    // A raw clone may come here before any hook.
    start();
    fork::before();
}
