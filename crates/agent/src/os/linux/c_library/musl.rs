//! musl, from 1.2.2. Before that its loader calls `malloc` with a lock that the agent needs.

use super::super::environment::Strings;
use super::super::image::Image;
use super::super::{arch, exit, family, real};
use crate::call::Call;
use crate::thread::place;
use crate::unwind::Rule;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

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
pub fn first_environment() -> Strings {
    core::ptr::null()
}

/// musl has no unwind data, and neither have the smallest programs that are built for it.
pub fn infer_rule(image: Image, address: usize) -> Rule {
    let is_libc = image.span().contains(&real::EXIT.load(Relaxed));
    let segment = image
        .segments(libc::PT_LOAD)
        .map(|(range, _)| range)
        .find(|range| range.contains(&address));
    let infer = |start| arch::epilogue::infer(image.bytes_from(start)?, address - start, is_libc);
    segment
        .and_then(|segment| infer(segment.start))
        // A function that never returns has no epilogue.
        .or_else(|| {
            image
                .segments(libc::PT_GNU_EH_FRAME)
                .next()
                .is_none()
                .then(|| image.unindexed_rule(address))?
        })
        .unwrap_or(Rule::UNKNOWN)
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

/// musl runs these handlers before the destructors, and does not tell them the status. So this one
/// only makes `exit` end in the agent.
extern "C" fn at_exit() {
    if !exit::patch_last_step() {
        exit::scan(at_exit as *const () as usize, 0);
    }
}

pub fn register_handlers() {
    // What these allocate is not the program's.
    let call = Call::enter().inspect(|call| call.move_to(place::ALLOCATOR));
    // SAFETY: the handlers have the right types, and the agent is never unloaded.
    unsafe {
        libc::atexit(at_exit);
        libc::pthread_atfork(
            Some(family::before_fork),
            Some(family::in_parent),
            Some(family::in_child),
        );
    }
    call.inspect(|call| call.move_to(place::PROGRAM));
}
