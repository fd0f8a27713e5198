//! musl, from 1.2.2. Before that its loader calls `malloc` with a lock that the agent needs.

use crate::os::linux::arch;
use crate::os::linux::image::Image;
use core::ffi::{CStr, c_char};

pub const IS_GLIBC: bool = false;
pub const PACKS_BLOCKS: bool = true;
pub const MARK: &CStr = c"_dl_debug_addr";
/// musl's own has a kilobyte to spare when `PATH` is long. This is enough for a signal handler too.
pub const SPAWN_STACK: usize = 256 << 10;
pub const LAST_STEP: &CStr = c"_Exit";
pub const FIRST_FREE_SIGNAL: i32 = 35;

/// musl never unloads a library.
pub fn loader() -> Option<Image> {
    None
}

/// Its loader calls no hook.
pub fn may_be_loading() -> bool {
    false
}

/// The loader sets `environ` before any other code runs.
pub fn first_environment() -> *const *const c_char {
    core::ptr::null()
}

/// # Safety
/// The [`SPAWN_STACK`] bytes from `start` must be free for this call.
pub unsafe fn on_spawn_stack<F: FnOnce() -> usize>(start: Option<usize>, work: F) -> usize {
    #[inline(never)]
    extern "C" fn run<F: FnOnce() -> usize>(work: &mut Option<F>) -> usize {
        work.take().map_or(0, |work| work())
    }
    let mut work = Some(work);
    match start {
        // SAFETY: the caller vouches for the stack, and the function takes this argument.
        Some(start) => unsafe {
            arch::call_on(
                &raw mut work as usize,
                run::<F> as *const () as usize,
                start + SPAWN_STACK,
            )
        },
        None => run(&mut work),
    }
}
