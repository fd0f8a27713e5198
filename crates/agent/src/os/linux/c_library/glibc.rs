//! glibc, from 2.17.

use super::super::environment::Strings;
use super::super::image::Image;
use super::super::{exit, family, real, start};
use crate::unwind::Rule;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

pub const IS_GLIBC: bool = true;
pub const PACKS_BLOCKS: bool = false;
pub const MARK: &CStr = c"gnu_get_libc_version";
pub const SPAWN_STACK: usize = 0;

unsafe extern "C" {
    static __libc_stack_end: *const usize;
    fn __cxa_atexit(handler: extern "C" fn(usize, i32), argument: usize, library: usize) -> i32;
    fn __register_atfork(
        prepare: extern "C" fn(),
        parent: Option<extern "C" fn()>,
        child: extern "C" fn(),
        library: usize,
    ) -> i32;
}

pub fn loader() -> Option<Image> {
    start::definer(c"_r_debug")
}

pub fn first_environment() -> Strings {
    // SAFETY: the loader sets this to the address of `argc`, which the arguments and the environment follow.
    unsafe { __libc_stack_end.add(*__libc_stack_end + 2).cast() }
}

/// glibc and the programs that are built for it have unwind data.
pub fn infer_rule(_: Image, _address: usize) -> Rule {
    Rule::UNKNOWN
}

/// # Safety
/// Nothing is needed, because glibc gives the child enough stack.
pub unsafe fn on_spawn_stack(_start: Option<usize>, work: impl FnOnce() -> usize) -> usize {
    work()
}

/// It is registered before the loader's own handler, so it runs after every destructor.
/// `__libc_freeres` is never called: it crashes whatever still runs.
extern "C" fn at_exit(_: usize, status: i32) {
    exit::scan(real::EXIT.load(Relaxed), status);
}

pub fn register_handlers() {
    // SAFETY: the handlers have the right types, and the agent is never unloaded.
    unsafe {
        __cxa_atexit(at_exit, 0, 0);
        __register_atfork(family::before_fork, Some(family::in_parent), family::in_child, 0);
    }
}
